"""The GEMM driver: cuts C = A B into tasks, and each task into blocks that stay in cache.

A task packs a block of B into panels that fill half of L2, and streams rows of A past it. Tasks
share nothing, so there are no barriers. The route and the order of every sum depend on shapes and
strides alone; threads only change how the output is divided.
"""

import numpy as np

from .machine import require_memory

from cython cimport final

from ._arrays cimport (
    address_of, block_of, contiguous_matrix, item_bytes, matrix_of, rows_of, set_float, transposed, value_at,
)
from ._jobs cimport Arena, Job, Worker, ceil_div, even_share, measuring_arena, round_up, take, threads_for
from ._table cimport (
    ADD_AND_ACTIVATE, Activation, Box, BoxAxis, Mapped, Matrix, Panels, Size, most_streamed_rows, table,
)


cdef enum Route:
    PACKED  # the general case
    STREAMED  # few rows, B row-major: packing would cost more than the product, so B is read in place
    DOTS  # few rows, B column-major: likewise


cdef enum:
    MOST_AXES = 64  # NumPy's limit
    BLOCK_DEPTH = 512
    BLOCK_BYTES = 1 << 19
    TASK_ROWS = 3072  # enough to make packing negligible
    FINISHED_ROWS = 48  # get their bias while they are in cache
    MIRRORED_ROWS = 32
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


@final
cdef class Gemm(Job):
    """A stack of products. The slices of one long sum are a stack too, added up afterwards."""

    cdef Product whole
    cdef const char* bias  # for each column, or NULL
    cdef Activation activation
    cdef Route route
    cdef bint symmetric
    cdef Size n_axes, n_items, n_slices
    cdef Size[MOST_AXES] stack_shape, a_strides, b_strides
    cdef Size task_items, task_rows, task_cols, slice_depth, block_depth
    cdef Size n_row_blocks, n_col_blocks

    cdef tuple read_stack(self, a, b):
        """Broadcasts the leading axes, and returns their shape."""
        try:
            shape = a.shape[:-2] if a.shape[:-2] == b.shape[:-2] else np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        except ValueError:
            raise ValueError(f"a and b must broadcast, but their shapes are {a.shape} and {b.shape}") from None
        self.n_axes = len(shape)
        for axis in range(self.n_axes):
            self.stack_shape[axis] = shape[axis]
            self.n_items *= self.stack_shape[axis]
            self.a_strides[axis] = broadcast_stride(a, axis - self.n_axes - 2)
            self.b_strides[axis] = broadcast_stride(b, axis - self.n_axes - 2)
        return shape

    cdef int multiply(self, n_jobs) except -1:
        cdef Arena arena = measuring_arena()
        cdef double item_nanoseconds = nanoseconds_for(self.whole)
        cdef int threads = threads_for(self.n_items * item_nanoseconds, n_jobs)
        self.choose_route()
        self.divide(threads, item_nanoseconds)
        cdef Matrix out = self.whole.c
        if self.n_slices > 1:
            # A symmetric product leaves parts unwritten, and they are summed too.
            allocate = np.zeros if self.symmetric else np.empty
            slices = allocate((self.n_slices, out.rows * out.cols), f"f{item_bytes(out)}")
            self.whole.c.data = <char*>address_of(slices)
        self.lay_out(&arena)
        self.run(ceil_div(self.n_items, self.task_items) * self.n_row_blocks * self.n_col_blocks, threads, arena.used)
        if self.n_slices > 1:
            sum_rows(matrix_of(slices), out.data, n_jobs)
            self.finish(out, 0)
        if self.symmetric:
            mirror(out, n_jobs)
        return 0

    cdef void choose_route(self) noexcept:
        cdef Product p = self.whole
        cdef Size depth = p.a.cols
        cdef bint along_sum = p.a.col_step == 1 and p.b.row_step == 1 and depth * item_bytes(p.a) >= 64
        if p.c.cols == 1 and self.bias == NULL and (along_sum or p.a.row_step == 1):  # one row, transposed
            p = self.whole = Product(transposed(p.b), transposed(p.a), transposed(p.c), 0)
        if along_sum and p.c.rows <= (12 if depth >= 256 else 2):
            self.route = DOTS
        elif p.b.col_step == 1 and p.c.rows <= most_streamed_rows:
            self.route = STREAMED
        else:
            self.route = PACKED
            self.symmetric = (
                self.n_items == 1 and self.bias == NULL and depth >= 64 and p.c.rows == p.c.cols > panel_width(p.c)
                and p.a.data == p.b.data and p.a.row_step == p.b.col_step and p.a.col_step == p.b.row_step
            )

    cdef void divide(self, int threads, double item_nanoseconds) noexcept:
        cdef Matrix c = self.whole.c
        cdef Size depth = self.whole.a.cols, size = item_bytes(c)
        # Slices of a streamed B are contiguous, which makes them the better way to share it among threads.
        cdef Size slice_depth = SLICE_DEPTH
        if self.route == STREAMED:
            slice_depth = min(slice_depth, max(64 * c.rows, BLOCK_BYTES // (c.cols * size)))
        self.n_slices = 1
        if self.n_items == 1 and depth >= 2 * slice_depth:
            self.n_slices = min(MOST_SLICES, depth // slice_depth, SLICE_BYTES // (c.rows * c.cols * size))
            self.n_slices = max(1, self.n_slices // 2 * 2)
        self.slice_depth = ceil_div(depth, self.n_slices)
        self.n_slices = ceil_div(depth, self.slice_depth)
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
        cdef Size depth = self.block_depth if self.route == PACKED else 0
        cdef Workspace space
        space.b_panels = <char*>take(arena, depth * self.task_cols, item_bytes(self.whole.c))
        space.a_panel = <char*>take(arena, depth, table.panel_bytes)
        return space

    cdef inline Product item(self, Size index) noexcept nogil:
        cdef Product p = self.whole
        cdef Size axis, place
        p.c.data += index * p.c.rows * p.c.cols * item_bytes(p.c)
        if self.n_slices > 1:
            p.a = block_of(p.a, 0, index * self.slice_depth, p.a.rows, self.slice_depth)
            p.b = rows_of(p.b, index * self.slice_depth, self.slice_depth)
            return p
        for axis in reversed(range(self.n_axes)):
            place = index
            if axis:
                index, place = index // self.stack_shape[axis], index % self.stack_shape[axis]
            p.a.data += place * self.a_strides[axis]
            p.b.data += place * self.b_strides[axis]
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
                table.multiply_streams(p.a, p.b, p.c)
            else:
                self.multiply_packed(p, col, space, worker)
            if self.route != PACKED and self.n_slices == 1:
                self.finish(p.c, col)

    cdef void finish(self, Matrix c, Size col) noexcept nogil:
        """Adds any bias to finished sums, which start at this column, and applies the activation."""
        cdef Mapped m
        cdef Size row
        m.operation, m.activation, m.count, m.is_double = ADD_AND_ACTIVATE, self.activation, c.cols, c.is_double
        for row in range(0 if self.bias == NULL else c.rows):
            m.arrays[0], m.arrays[1] = <char*>self.bias + col * item_bytes(c), rows_of(c, row, 1).data
            table.map_values(m)

    cdef void multiply_packed(self, Product p, Size col, Workspace space, Worker* worker) noexcept nogil:
        cdef Size band, rows, k = 0
        cdef bint finishes
        cdef Product part
        cdef Matrix a
        cdef Panels b
        if self.symmetric:
            p.a.rows = p.c.rows = min(p.c.rows, p.diagonal + p.c.cols)
        while k < p.a.cols and p.c.rows > 0 and not (k and self.stopped(worker)):
            a = block_of(p.a, 0, k, p.a.rows, self.block_depth)
            b = table.pack(rows_of(p.b, k, self.block_depth), a.is_double, space.b_panels)
            finishes = self.bias != NULL and self.n_slices == 1 and k + self.block_depth >= p.a.cols
            rows = FINISHED_ROWS if finishes else a.rows
            for band in range(ceil_div(a.rows, rows)):
                part = Product(rows_of(a, band * rows, rows), p.b, rows_of(p.c, band * rows, rows), p.diagonal)
                if self.symmetric or not is_read_in_place(a):
                    self.multiply_by_bands(part, b, space.a_panel, k > 0)
                else:
                    table.multiply(part.a, b, part.c, k > 0)
                if finishes:
                    self.finish(part.c, col)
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
                a, Panels(b.data + skipped * b.panel_step * item_bytes(a), b.panel_step),
                block_of(p.c, row, skipped * width, width, p.c.cols), accumulate,
            )


cdef inline bint is_read_in_place(Matrix a) noexcept nogil:
    """Not if each step of the sum would touch another page."""
    return -64 <= a.col_step <= 64


cdef class Mirror(Job):
    """Copies the upper triangle to the lower, a band of rows per task."""

    cdef Matrix c

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size i, j, n = self.c.rows, first = index * MIRRORED_ROWS, last = min(n, first + MIRRORED_ROWS)
        cdef Box box
        box.outer, box.inner = block_of(self.c, 0, first, 0, 0).data, rows_of(self.c, first, 0).data
        box.axes[0] = box.axes[1] = BoxAxis(1, 0, 0)
        box.axes[2] = BoxAxis(last - first, 1, n)
        box.channels, box.channel_step, box.is_double = first, n, self.c.is_double
        if first:
            table.gather_box(box)
        for i in range(first, last):
            for j in range(first, i):
                set_float(self.c.data, i * n + j, value_at(&self.c, j, i), self.c.is_double)


cdef int mirror(Matrix c, n_jobs) except -1:
    cdef Mirror job = Mirror.__new__(Mirror)
    job.c = c
    return job.run(ceil_div(c.rows, MIRRORED_ROWS), threads_for(0.3 * c.rows * c.cols, n_jobs))


def mirror_upper(square, n_jobs):
    mirror(matrix_of(square), n_jobs)


cdef Size broadcast_stride(array, Size axis_from_end) except? -1:
    cdef Size axis = array.ndim + axis_from_end
    return array.strides[axis] if axis >= 0 and array.shape[axis] > 1 else 0


cdef double nanoseconds_for(Product p) noexcept:
    cdef double m = p.c.rows, n = p.c.cols, k = p.a.cols
    return 30 + item_bytes(p.c) * (m * n * k / 250 + (m * k + k * n + m * n) / 100)


cdef Gemm gemm_of(Matrix a, Matrix b, Matrix c):
    cdef Gemm job = Gemm.__new__(Gemm)
    job.whole, job.n_items = Product(a, b, c, 0), 1
    return job


cdef int sum_rows(Matrix x, char* out, n_jobs) except -1:
    cdef double wide_one = 1
    cdef float narrow_one = 1
    cdef void* one = <void*>&wide_one if x.is_double else <void*>&narrow_one
    cdef Matrix ones = Matrix(<char*>one, 1, x.rows, 0, 0, x.is_double)
    return gemm_of(ones, x, contiguous_matrix(out, 1, x.cols, x.is_double)).multiply(n_jobs)


def gemm(a, b, n_jobs, out=None, bias=None, Activation activation=<Activation>0):
    """a @ b, for aligned arrays of one float type, with two axes or more and a matching inner one.

    Any `out` and `bias` are contiguous. An activation needs a bias, and a bias an inner axis that is not empty.
    """
    cdef Matrix left = matrix_of(a), right = matrix_of(b)
    cdef Gemm job = gemm_of(left, right, contiguous_matrix(NULL, left.rows, right.cols, left.is_double))
    shape = left.rows, right.cols
    if a.ndim > 2 or b.ndim > 2:
        shape = job.read_stack(a, b) + shape
    cdef double n_bytes = <double>job.n_items * left.rows * right.cols * item_bytes(left)
    if n_bytes > 1e6:
        require_memory(n_bytes, "the product")
    if out is None:
        out = np.empty(shape, a.dtype)
    job.bias, job.activation = <char*>address_of(bias), activation
    if n_bytes and left.cols:
        job.whole.c.data = <char*>address_of(out)
        job.multiply(n_jobs)
    else:
        out.fill(0)
    return out
