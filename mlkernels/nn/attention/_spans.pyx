"""Reads a mask once, for the span of keys that each of its rows shows.

Padding, causal and window masks show all of their span and add nothing to it. Such a row is *plain*,
and the mask is not read again.
"""

import numpy as np

from cython cimport final, floating
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t

from ..._core._arrays cimport Tensor, address_of, tensor_of
from ..._core._jobs cimport Job, Worker, ceil_div, threads_for
from ..._core._table cimport Size


ctypedef fused Entry:
    uint8_t
    float
    double


cdef inline bint shows(Entry entry, double floor) noexcept nogil:
    if Entry is uint8_t:
        return entry != 0
    else:
        return not entry <= floor


cdef Span span_above(const Entry* row, Size step, Size n_keys, double floor) noexcept nogil:
    cdef Size start = 0, end = n_keys, key, band
    cdef bint is_plain = True
    while start < end and not shows(row[start * step], floor):
        start += 1
    while start < end and not shows(row[(end - 1) * step], floor):
        end -= 1
    for band in range(ceil_div(end - start, 64)):
        for key in range(start + 64 * band, min(start + 64 * band + 64, end)):
            is_plain &= (row[key * step] != 0) == (sizeof(Entry) == 1)
        if not is_plain:
            break
    return Span(start, end, is_plain, False)


cdef Span additive_span(const floating* row, Size step, Size n_keys) noexcept nogil:
    """The lowest finite number hides a key as well as minus infinity does, as long as any other key shows."""
    cdef Span span = span_above(row, step, n_keys, -0.99 * (FLT_MAX if sizeof(floating) == 4 else DBL_MAX))
    if span.is_plain:
        span.is_soft = True
        return span
    return span_above(row, step, n_keys, -INFINITY)


@final
cdef class Spans(Job):
    cdef Tensor mask
    cdef Span* out
    cdef Size n_rows, task_rows

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef const Size* sizes = self.mask.sizes
        cdef const Size* steps = self.mask.steps
        cdef Size i, at
        for i in range(index * self.task_rows, min((index + 1) * self.task_rows, self.n_rows)):
            at = i // (sizes[1] * sizes[2]) * steps[0] + i // sizes[2] % sizes[1] * steps[1] + i % sizes[2] * steps[2]
            if self.mask.item_bytes == 1:
                self.out[i] = span_above(<uint8_t*>self.mask.data + at, steps[3], sizes[3], 0)
            elif self.mask.item_bytes == 4:
                self.out[i] = additive_span(<float*>self.mask.data + at, steps[3], sizes[3])
            else:
                self.out[i] = additive_span(<double*>self.mask.data + at, steps[3], sizes[3])


def spans_of(mask, n_jobs):
    """For a boolean or float mask with four axes, the last as long as the keys: a `Span` in place of each row."""
    cdef Spans job = Spans.__new__(Spans)
    out = np.empty((*mask.shape[:3], sizeof(Span) // sizeof(int32_t)), np.int32)
    job.mask, job.out, job.n_rows = tensor_of(mask, 4), <Span*>address_of(out), mask.size // mask.shape[3]
    job.task_rows = ceil_div(1 << 14, job.mask.sizes[3])
    job.run(ceil_div(job.n_rows, job.task_rows), threads_for(0.6 * mask.size, n_jobs))
    return out
