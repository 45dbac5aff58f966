"""A 64-bit hash of arrays, at the rate of memory. It tells whether they have been changed, and is no secret."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from cython cimport final
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from ._jobs cimport Job, Worker, ceil_div, threads_for
from ._random cimport random_at
from ._table cimport Size


cdef enum:
    PIECE_BYTES = 1 << 18
    CHAINS = 4  # hide the latency of a multiplication


cdef struct Piece:
    const char* data
    Size n_bytes


cdef inline uint64_t mixed(uint64_t state, const char* data, Size n_bytes) noexcept nogil:
    """One to one in both the state and the word, so that a change to a single word always shows."""
    cdef uint64_t word = 0
    memcpy(&word, data, n_bytes)
    state = (state ^ word) * 0x9e3779b97f4a7c15ULL
    return state << 29 | state >> 35


cdef uint64_t hash_of(Piece piece, uint64_t seed) noexcept nogil:
    cdef uint64_t a = 1, b = 2, c = 3, d = 4
    cdef const char* data = piece.data
    cdef const char* end = data + piece.n_bytes
    while end - data >= 8 * CHAINS:
        a, b, c, d = mixed(a, data, 8), mixed(b, data + 8, 8), mixed(c, data + 16, 8), mixed(d, data + 24, 8)
        data += 8 * CHAINS
    while data < end:
        a, data = mixed(a, data, min(8, end - data)), data + min(8, end - data)
    return random_at(random_at(random_at(random_at(random_at(seed, piece.n_bytes), a), b), c), d)


@final
cdef class Hashing(Job):
    cdef vector[Piece] pieces
    cdef atomic[uint64_t] total

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        self.total.fetch_add(hash_of(self.pieces[index], random_at(0, index)))


def fingerprint(list arrays, n_jobs):
    cdef Hashing job = Hashing.__new__(Hashing)
    cdef Py_buffer view
    cdef Size i, n_bytes = 0
    cdef list left = arrays[::-1], held = []
    while left:
        held.append(left.pop())
        PyObject_GetBuffer(held[-1], &view, PyBUF_STRIDES)
        try:
            if not PyBuffer_IsContiguous(&view, b"A"):
                left.append(held[-1].copy())
                continue
            for i in range(ceil_div(view.len, PIECE_BYTES)):
                job.pieces.push_back(
                    Piece(<char*>view.buf + i * PIECE_BYTES, min(PIECE_BYTES, view.len - i * PIECE_BYTES))
                )
            n_bytes += view.len
        finally:
            PyBuffer_Release(&view)
    job.run(job.pieces.size(), threads_for(0.04 * n_bytes, n_jobs))
    return job.total.load()
