"""Max and average pooling, on contiguous planes x rows x columns x channels. With channels first, a plane has one."""

from cython cimport final, floating
from libc.stdint cimport int64_t
from libc.string cimport memset

from .._core._arrays cimport address_of
from .._core._jobs cimport Job, Worker, ceil_div, threads_for
from .._core._table cimport Size, Windows, table


cdef struct Axis:
    Size size, out_size, taps, stride, padding, dilation


# The taps of one window that lie inside the image.
cdef struct Span:
    Size first, count


cdef inline Span span_at(Axis axis, Size place) noexcept nogil:
    cdef Span span = Span(place * axis.stride - axis.padding, axis.taps)
    cdef Size skipped
    if span.first < 0:
        skipped = ceil_div(-span.first, axis.dilation)
        span = Span(span.first + skipped * axis.dilation, span.count - skipped)
    if span.first + (span.count - 1) * axis.dilation >= axis.size:
        span.count = ceil_div(axis.size - span.first, axis.dilation)
    return span


@final
cdef class Pooling(Job):
    cdef Axis down, across
    cdef char* x
    cdef char* y
    cdef int64_t* places  # or NULL for averages
    cdef Size n_lines, task_lines, channels, item
    cdef bint is_backward, counts_padding, has_wild_places

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size line, x_plane = self.down.size * self.across.size * self.channels
        cdef Size y_plane = self.down.out_size * self.across.out_size * self.channels
        for line in range(index * self.task_lines, min((index + 1) * self.task_lines, self.n_lines)):
            if not self.is_backward:
                self.pool_row(line // self.down.out_size, line % self.down.out_size)
            elif self.item == 8:
                spread(self, line, <double*>self.y + line * y_plane, <double*>self.x + line * x_plane)
            else:
                spread(self, line, <float*>self.y + line * y_plane, <float*>self.x + line * x_plane)

    cdef inline double divisor(self, Span rows, Span cols) noexcept nogil:
        return self.down.taps * self.across.taps if self.counts_padding else rows.count * cols.count

    cdef void pool_row(self, Size plane, Size row) noexcept nogil:
        cdef Axis across = self.across
        cdef Span cols, rows = span_at(self.down, row)
        cdef Size at, n_windows, col = 0, channels = self.channels
        cdef Size reach = (across.taps - 1) * across.dilation + 1
        cdef Size whole_end = (across.size + across.padding - reach) // across.stride + 1
        cdef Windows w
        w.place_row_step, w.place_col_step = self.down.dilation * across.size, across.dilation
        w.row_step, w.col_step, w.is_double = w.place_row_step * channels, w.place_col_step * channels, self.item == 8
        w.step, w.place_step = across.stride if channels == 1 else 1, across.stride * (channels == 1)
        w.places = NULL
        while col < across.out_size:
            cols = span_at(across, col)
            n_windows = min(whole_end, across.out_size) - col if channels == 1 and cols.count == across.taps else 1
            at = ((plane * self.down.out_size + row) * across.out_size + col) * channels
            w.rows, w.cols, w.count, w.divisor = rows.count, cols.count, n_windows * channels, self.divisor(rows, cols)
            w.first_place, w.out = rows.first * across.size + cols.first, self.y + at * self.item
            w.x = self.x + (plane * self.down.size * across.size + w.first_place) * channels * self.item
            if self.places != NULL:
                w.places = self.places + at
            table.pool_windows(w)
            col += n_windows


cdef void spread(Pooling self, Size plane, const floating* dy, floating* dx) noexcept nogil:
    cdef Size i, r, c, channel, place, channels = self.channels, width = self.across.size
    cdef Size n_pixels = self.down.size * width, n_windows = self.down.out_size * self.across.out_size
    cdef Span rows, cols
    cdef floating share
    memset(dx, 0, n_pixels * channels * sizeof(floating))
    cdef const int64_t* places = self.places
    if places != NULL:
        places += plane * n_windows * channels
        channel = 0
        for i in range(n_windows * channels):
            if <size_t>places[i] < <size_t>n_pixels:
                dx[places[i] * channels + channel] += dy[i]
            else:
                self.has_wild_places = True
            channel = channel + 1 if channel + 1 < channels else 0
        return
    for i in range(n_windows):
        rows, cols = span_at(self.down, i // self.across.out_size), span_at(self.across, i % self.across.out_size)
        share = 1 / self.divisor(rows, cols)
        for r in range(rows.first, rows.first + rows.count):
            for c in range(cols.first, cols.first + cols.count):
                place = (r * width + c) * channels
                for channel in range(channels):
                    dx[place + channel] += share * dy[i * channels + channel]


def pool(x, y, places, window, bint counts_padding, bint is_backward, n_jobs):
    """Fills y and any places from x; or, backward, x's gradient from y's. `window` has a pair for each of `Axis`."""
    cdef Pooling job = Pooling.__new__(Pooling)
    taps, stride, padding, dilation = window
    job.down = Axis(x.shape[1], y.shape[1], taps[0], stride[0], padding[0], dilation[0])
    job.across = Axis(x.shape[2], y.shape[2], taps[1], stride[1], padding[1], dilation[1])
    job.x, job.y, job.places = <char*>address_of(x), <char*>address_of(y), <int64_t*>address_of(places)
    job.channels, job.item, job.is_backward, job.counts_padding = x.shape[3], x.itemsize, is_backward, counts_padding
    job.n_lines = len(x) * (1 if is_backward else job.down.out_size)
    job.task_lines = max(1, 16384 * job.n_lines // x.size)
    job.run(ceil_div(job.n_lines, job.task_lines), threads_for(0.5 * x.size, n_jobs))
    if job.has_wild_places:
        raise ValueError(f"indices must lie within an image of {x.shape[1]}x{x.shape[2]}")
