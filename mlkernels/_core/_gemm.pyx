"""The GEMM driver: cuts C = A B into tasks, and each task into blocks that stay in cache.

A task packs a block of B into panels that fill half of L2, and streams rows of A past it. Tasks
share nothing, so there are no barriers. The route and the order of every sum depend on shapes and
strides alone; threads only change how the output is divided.
"""

import numpy as np

from cython cimport floating

from ._arrays cimport block_of, item_bytes, matrix_of, rows_of, transposed
from ._jobs cimport Arena, Job, Worker, ceil_div, measuring_arena, round_up, take, threads_for
from ._table cimport Matrix, Panels, Size, table


cdef enum Route:
    PACKED  # the general case
    STREAMED  # few rows, B row-major: packing would cost more than the product, so B is read in place
    DOTS  # few rows, B column-major: likewise


cdef enum:
    MOST_AXES = 64  # NumPy's limit
    BLOCK_DEPTH = 512
    BLOCK_BYTES = 1 << 19
    STREAMS = 8  # rows of B in flight: few enough for the hardware prefetcher
    TASK_ROWS = 3072  # enough to make packing negligible
    TASK_NANOSECONDS = 20_000
    SLICE_DEPTH = 4096
    MOST_SLICES = 64
    SLICE_BYTES = 1 << 24  # of all slices' outputs together


cdef struct Product:
    Matrix a, b, c
    Size diagonal  # if C is symmetric, the row of this block at which its first column meets the diagonal


cdef struct Workspace:
    char* b_panels
    char* a_panel


cdef inline Size panel_width(Matrix x) noexcept nogil:
    return table.panel_bytes // item_bytes(x)


cdef inline Size even_share(Size total, Size most, Size multiple) noexcept nogil:
    """The size of the fewest equal pieces, of about `most` or less, that cover `total`."""
    return round_up(ceil_div(total, ceil_div(total, most)), multiple)


cdef class Gemm(Job):
    """A stack of products. The slices of one long sum are a stack too, added up afterwards."""

    cdef Product whole
    cdef Route route
    cdef bint symmetric
    cdef Size n_axes, n_items, n_slices
    cdef Size[MOST_AXES] stack_shape, a_strides, b_strides
    cdef Size task_items, task_rows, task_cols, slice_depth, block_depth
    cdef Size n_row_blocks, n_col_blocks

    cdef int read_stack(self, a, b, out) except -1:
        self.n_axes = out.ndim - 2
        for axis in range(self.n_axes):
            self.stack_shape[axis] = out.shape[axis]
            self.n_items *= self.stack_shape[axis]
            self.a_strides[axis] = broadcast_stride(a, axis - out.ndim)
            self.b_strides[axis] = broadcast_stride(b, axis - out.ndim)
        return 0

    cdef void choose_route(self) noexcept:
        cdef Product p = self.whole
        cdef Size depth = p.a.cols
        cdef bint along_sum = p.a.col_step == 1 and p.b.row_step == 1 and depth * item_bytes(p.a) >= 64
        if p.c.cols == 1 and (along_sum or p.a.row_step == 1):  # one column is one row, transposed
            p = self.whole = Product(transposed(p.b), transposed(p.a), transposed(p.c), 0)
        if along_sum and p.c.rows <= (12 if depth >= 256 else 2):
            self.route = DOTS
        elif p.b.col_step == 1 and p.c.rows <= 2 * table.tile_rows:
            self.route = STREAMED
        else:
            self.route = PACKED
            self.symmetric = (
                self.n_items == 1 and depth >= 64 and p.c.rows == p.c.cols > panel_width(p.c)
                and p.a.data == p.b.data and p.a.row_step == p.b.col_step and p.a.col_step == p.b.row_step
            )

    cdef void divide(self, int threads, double item_nanoseconds) noexcept:
        cdef Matrix c = self.whole.c
        cdef Size depth = self.whole.a.cols, size = item_bytes(c)
        self.n_slices = 1
        if self.n_items == 1:
            self.n_slices = max(1, min(MOST_SLICES, depth // SLICE_DEPTH, SLICE_BYTES // (c.rows * c.cols * size)))
        self.slice_depth = ceil_div(depth, self.n_slices)
        self.block_depth = even_share(self.slice_depth, BLOCK_DEPTH, 1)

        self.task_items = 1 if self.n_items == 1 else max(1, <Size>(TASK_NANOSECONDS / item_nanoseconds))
        self.n_items *= self.n_slices
        if self.route == PACKED:
            self.cut(even_share(c.rows, TASK_ROWS, table.tile_rows), BLOCK_BYTES // (self.block_depth * size))
        else:  # the rows of C stay in L1
            self.cut(c.rows, 32768 // (c.rows * size))
        if threads > 1 and self.n_items * self.n_row_blocks * self.n_col_blocks < 8 * threads:
            self.balance(threads)

    cdef void cut(self, Size rows, Size most_cols) noexcept:
        cdef Matrix c = self.whole.c
        self.task_rows, self.task_cols = rows, even_share(c.cols, most_cols, panel_width(c))
        self.n_row_blocks, self.n_col_blocks = ceil_div(c.rows, rows), ceil_div(c.cols, self.task_cols)

    cdef void balance(self, int threads) noexcept:
        """Cuts finer where that shortens the busiest thread's share, packing included."""
        cdef Matrix c = self.whole.c
        cdef Size more_rows, more_cols, rows, cols, rounds, best_rows = c.rows, best_cols = c.cols
        cdef double time, best_time = 1e300
        for more_cols in range(threads):
            cols = round_up(ceil_div(c.cols, self.n_col_blocks + more_cols), panel_width(c))
            for more_rows in range(threads if self.route == PACKED else 1):
                rows = round_up(ceil_div(c.rows, self.n_row_blocks + more_rows), table.tile_rows)
                rounds = ceil_div(self.n_items * ceil_div(c.rows, rows) * ceil_div(c.cols, cols), threads)
                time = rounds * (rows + 24.0) * (min(cols, c.cols) + 8.0)
                if time < best_time:
                    best_time, best_rows, best_cols = time, rows, cols
        if self.symmetric:  # tasks then differ in size, so there must be several each
            best_cols = min(best_cols, ceil_div(c.cols * self.n_items, 4 * threads))
        self.cut(best_rows, best_cols)

    cdef Workspace lay_out(self, Arena* arena) noexcept nogil:
        cdef Size panels = self.task_cols // panel_width(self.whole.c) if self.route == PACKED else 1
        cdef Workspace space
        space.b_panels = <char*>take(arena, panels * self.block_depth, table.panel_bytes)
        space.a_panel = <char*>take(arena, self.block_depth, table.panel_bytes)
        return space

    cdef Product item(self, Size index) noexcept nogil:
        cdef Product p = self.whole
        cdef Size axis
        p.c.data += index * p.c.rows * p.c.cols * item_bytes(p.c)
        if self.n_slices > 1:
            p.a = block_of(p.a, 0, index * self.slice_depth, p.a.rows, self.slice_depth)
            p.b = rows_of(p.b, index * self.slice_depth, self.slice_depth)
            return p
        for axis in reversed(range(self.n_axes)):
            p.a.data += index % self.stack_shape[axis] * self.a_strides[axis]
            p.b.data += index % self.stack_shape[axis] * self.b_strides[axis]
            index //= self.stack_shape[axis]
        return p

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(&worker.scratch)
        cdef Size col = index % self.n_col_blocks, row = index // self.n_col_blocks % self.n_row_blocks
        cdef Size item, first_item = index // (self.n_col_blocks * self.n_row_blocks) * self.task_items
        cdef Product p
        if self.symmetric:  # the tallest first
            col = self.n_col_blocks - 1 - col
        row, col = row * self.task_rows, col * self.task_cols
        for item in range(first_item, min(first_item + self.task_items, self.n_items)):
            p = self.item(item)
            p.a = rows_of(p.a, row, self.task_rows)
            p.b = block_of(p.b, 0, col, p.b.rows, self.task_cols)
            p.c = block_of(p.c, row, col, self.task_rows, self.task_cols)
            p.diagonal = col - row
            if self.route == DOTS:
                table.multiply_dots(p.a, p.b, p.c)
            elif self.route == STREAMED:
                self.multiply_streamed(p, space, worker)
            else:
                self.multiply_packed(p, space, worker)

    cdef void multiply_packed(self, Product p, Workspace space, Worker* worker) noexcept nogil:
        cdef Size k = 0
        cdef Matrix a
        cdef Panels b
        if self.symmetric:
            p.a.rows = p.c.rows = min(p.c.rows, p.diagonal + p.c.cols)
        while k < p.a.cols and p.c.rows > 0 and not (k and self.stopped(worker)):
            a = block_of(p.a, 0, k, p.a.rows, self.block_depth)
            b = table.pack(rows_of(p.b, k, self.block_depth), a.is_double, space.b_panels)
            if self.symmetric or not is_read_in_place(a):
                self.multiply_by_bands(Product(a, p.b, p.c, p.diagonal), b, space.a_panel, k > 0)
            else:
                table.multiply(a, b, p.c, k > 0)
            k += self.block_depth

    cdef void multiply_by_bands(self, Product p, Panels b, char* a_panel, bint accumulate) noexcept nogil:
        """Takes a panel's width of rows at a time, to pack them or to skip what is below the diagonal."""
        cdef Size band, row, skipped = 0, width = panel_width(p.c)
        cdef Matrix a
        for band in range(ceil_div(p.a.rows, width)):
            row = band * width
            a = rows_of(p.a, row, width)
            if not is_read_in_place(a):
                table.pack(transposed(a), a.is_double, a_panel)
                a = Matrix(a_panel, a.rows, a.cols, 1, width, a.is_double)
            if self.symmetric:
                skipped = max(0, row - p.diagonal) // width
            table.multiply(
                a, Panels(b.data + skipped * b.panel_step * item_bytes(a), b.row_step, b.panel_step),
                block_of(p.c, row, skipped * width, width, p.c.cols), accumulate,
            )

    cdef void multiply_streamed(self, Product p, Workspace space, Worker* worker) noexcept nogil:
        cdef Size k, width = panel_width(p.c), lanes = min(width, 64 // item_bytes(p.c))
        cdef Size whole_cols = p.c.cols // lanes * lanes
        # A narrow B is one stream, however many rows are in flight.
        cdef Size depth = STREAMS if p.b.row_step > 2 * width else self.block_depth
        for k in range(ceil_div(p.a.cols, depth) if whole_cols else 0):
            table.multiply(
                block_of(p.a, 0, k * depth, p.a.rows, depth),
                Panels(rows_of(p.b, k * depth, depth).data, p.b.row_step, width),
                block_of(p.c, 0, 0, p.c.rows, whole_cols), k > 0,
            )
        if whole_cols < p.c.cols:  # reading the last columns in whole vectors would run past B
            p.b = block_of(p.b, 0, whole_cols, p.b.rows, lanes)
            p.c = block_of(p.c, 0, whole_cols, p.c.rows, lanes)
            self.multiply_packed(p, space, worker)


cdef inline bint is_read_in_place(Matrix a) noexcept nogil:
    """Not if each step of the sum would touch another page."""
    return -64 <= a.col_step <= 64


cdef class Mirror(Job):
    """Copies the upper triangle to the lower, a band of rows per task."""

    cdef Matrix c

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        if self.c.is_double:
            mirror_band(<double*>self.c.data, self.c.rows, index * 8)
        else:
            mirror_band(<float*>self.c.data, self.c.rows, index * 8)


cdef void mirror_band(floating* c, Size n, Size first) noexcept nogil:
    cdef Size i, j, last = min(n, first + 8)
    for j in range(last):
        for i in range(max(first, j + 1), last):
            c[i * n + j] = c[j * n + i]


cdef Size broadcast_stride(array, Size axis_from_end) except? -1:
    cdef Size axis = array.ndim + axis_from_end
    return array.strides[axis] if axis >= 0 and array.shape[axis] > 1 else 0


cdef double nanoseconds_for(Product p) noexcept:
    cdef double m = p.c.rows, n = p.c.cols, k = p.a.cols
    return 30 + item_bytes(p.c) * (m * n * k / 500 + (m * k + k * n + m * n) / 100)


def gemm(a, b, out, n_jobs):
    """Fills the C-contiguous `out` with a @ b. All three have one dtype and no empty axis."""
    cdef Gemm job = Gemm.__new__(Gemm)
    cdef Arena arena = measuring_arena()
    cdef Mirror mirror
    job.whole = Product(matrix_of(a), matrix_of(b), matrix_of(out), 0)
    job.n_items = 1
    job.read_stack(a, b, out)
    cdef double item_nanoseconds = nanoseconds_for(job.whole)
    cdef int threads = threads_for(job.n_items * item_nanoseconds, n_jobs)
    job.choose_route()
    job.divide(threads, item_nanoseconds)
    if job.n_slices > 1:
        slices = np.zeros((job.n_slices, *out.shape), out.dtype)
        job.whole.c.data = matrix_of(slices).data

    job.lay_out(&arena)
    job.run(ceil_div(job.n_items, job.task_items) * job.n_row_blocks * job.n_col_blocks, threads, arena.used)
    if job.n_slices > 1:
        with np.errstate(all="ignore"):
            slices.sum(axis=0, out=out)
    if job.symmetric:
        mirror = Mirror.__new__(Mirror)
        mirror.c = matrix_of(out)
        mirror.run(ceil_div(mirror.c.rows, 8), threads_for(0.3 * out.size, n_jobs))
