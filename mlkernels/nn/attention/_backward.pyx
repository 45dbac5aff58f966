"""The backward pass, which computes the weights P again from each query's top and total.

    dP = dO V^T     dS = scale P (dP - rowsum(dO O))     dQ = dS K     dK = dS^T Q     dV = P^T dO

A head is divided into parts: each has every few panels of queries, and every few blocks of keys. In round r,
the queries of part p meet the keys of part p + r, so no two tasks ever add to the same gradient.
"""

from libc.string cimport memset

from ..._core._arrays cimport Tensor, float_at, set_float, tensor_of
from ..._core._jobs cimport Arena, Worker, ceil_div, measuring_arena, round_up, take
from ..._core._table cimport Indirect, Lines, Matrix, Size, table
from ._panels cimport BLOCK_KEYS, MOST_LANES, Operand, Panel, Panels, Segment, Workspace


cdef enum:
    MOST_TASKS = 64  # unless there are more heads
    PART_KEYS = 1024  # at least, since each round packs the queries again
    MOST_PANELS = 4


# What the backward pass keeps of a panel besides.
cdef struct Slopes:
    char* lanes  # dO as [column][lane]
    char* rows  # dO
    char* query_rows
    double[MOST_LANES] offsets  # rowsum(dO O)


cdef class Backward(Panels):
    cdef Tensor out, statistics, grad, dq, dk, dv
    cdef Size n_parts, round
    cdef Size[BLOCK_KEYS] dk_offsets, dv_offsets

    def compute(self, out, statistics, grad, dq, dk, dv, int threads):
        """The rows of `out`, `dk` and `dv` are contiguous, and so is all of `statistics`."""
        cdef Arena arena = measuring_arena()
        cdef Size i, n_heads = self.q.sizes[0] * self.n_kv_heads
        self.out, self.statistics, self.grad = tensor_of(out, 4), tensor_of(statistics, 4), tensor_of(grad, 4)
        self.dq, self.dk, self.dv = tensor_of(dq, 4), tensor_of(dk, 4), tensor_of(dv, 4)
        for i in range(BLOCK_KEYS):
            self.dk_offsets[i], self.dv_offsets[i] = i * self.dk.steps[2], i * self.dv.steps[2]
        self.stage_far_rows()
        self.list_offsets()
        cdef Size most_parts = max(self.n_keys // PART_KEYS, 2 if n_heads in (1, 3) and self.n_keys > BLOCK_KEYS else 1)
        self.n_parts = max(1, min(MOST_TASKS // n_heads, self.n_panels, most_parts) // 2 * 2)
        self.lay_out(&arena)
        take(&arena, BLOCK_KEYS * self.step, self.item_bytes)
        self.lay_out_panels(&arena, NULL, NULL)
        for i in range(self.n_parts):
            self.round = i
            self.run(n_heads * self.n_parts, threads, arena.used)

    cdef void lay_out_panels(self, Arena* arena, Panel* panels, Slopes* slopes) noexcept nogil:
        cdef Size i, lane_bytes = self.step * self.item_bytes
        cdef Panel panel
        cdef Slopes slope
        for i in range(min(MOST_PANELS, self.n_panels)):
            panel.queries = <char*>take(arena, self.width, lane_bytes)
            panel.sums = <char*>take(arena, self.width, lane_bytes)
            slope.lanes = <char*>take(arena, self.value_width, lane_bytes)
            slope.rows = <char*>take(arena, self.pitch_of(self.value_width), lane_bytes)
            slope.query_rows = <char*>take(arena, self.pitch_of(self.width), lane_bytes)
            if panels != NULL:
                panels[i].queries, panels[i].sums = panel.queries, panel.sums
                slopes[i].lanes, slopes[i].rows, slopes[i].query_rows = slope.lanes, slope.rows, slope.query_rows

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(&worker.scratch)
        cdef char* score_slopes = <char*>take(&worker.scratch, BLOCK_KEYS * self.step, self.item_bytes)
        cdef Panel[MOST_PANELS] panels
        cdef Slopes[MOST_PANELS] slopes
        cdef Size i, count, key, stop, start, end, head = index // self.n_parts, number = index % self.n_parts
        cdef Size first_key = (number + self.round) % self.n_parts * BLOCK_KEYS
        cdef Operand keys, values
        self.lay_out_panels(&worker.scratch, panels, slopes)
        if self.round == 0:
            self.clear(&self.dk, head, first_key)
            self.clear(&self.dv, head, first_key)
        while number < self.n_panels:
            count, start, end = 0, self.n_keys, 0
            while count < MOST_PANELS and number < self.n_panels:
                self.open(&panels[count], head, number)
                self.start(&panels[count], &slopes[count])
                start, end = min(start, panels[count].start), max(end, panels[count].end)
                count, number = count + 1, number + self.n_parts
            key = first_key
            while key < end and not self.stopped(worker):
                stop = min(end, key + BLOCK_KEYS)
                if stop > start:
                    self.want_next(head, key + self.n_parts * BLOCK_KEYS, end, number >= self.n_panels, &space)
                    keys = self.operand(False, head, key, stop - key, &space)
                    values = self.operand(True, head, key, stop - key, &space)
                    for i in range(count):
                        self.attend(&panels[i], &slopes[i], keys, values, key, stop, score_slopes, &space)
                key += self.n_parts * BLOCK_KEYS
            if self.stopped(worker):
                return
            for i in range(count):
                self.transpose(&self.dq, &panels[i], panels[i].sums, False)

    cdef void want_next(self, Size head, Size key, Size end, bint is_last, const Workspace* space) noexcept nogil:
        """The next block of keys and values, or after a head's last, what the next head starts with."""
        cdef Size n_rows = MOST_PANELS * self.panel_lanes
        space.lines[0] = Lines(space.line_room, space.line_room)
        if key >= end and is_last and self.n_parts == 1 and head + 1 < self.n_tasks:
            head, key, end = head + 1, 0, self.n_keys
            self.want_rows(&self.q, head, 0, n_rows, space)
            self.want_rows(&self.grad, head, 0, n_rows, space)
            self.want_rows(&self.out, head, 0, n_rows, space)
        if key < end:
            self.want_block(head, key, min(BLOCK_KEYS, end - key), space)
        self.seal(space)

    cdef inline char* key_row(self, const Tensor* x, Size item, Size kv_head, Size key) noexcept nogil:
        return x.data + (item * x.steps[0] + kv_head * x.steps[1] + key * x.steps[2]) * self.item_bytes

    cdef void clear(self, const Tensor* x, Size head, Size first_key) noexcept nogil:
        cdef Size key
        cdef char* rows = self.key_row(x, head // self.n_kv_heads, head % self.n_kv_heads, 0)
        while first_key < self.n_keys:
            for key in range(first_key, min(first_key + BLOCK_KEYS, self.n_keys)):
                memset(rows + key * x.steps[2] * self.item_bytes, 0, x.sizes[3] * self.item_bytes)
            first_key += self.n_parts * BLOCK_KEYS

    cdef void start(self, Panel* panel, Slopes* slopes) noexcept nogil:
        cdef Size lane, pitch = self.pitch_of(self.value_width)
        cdef double top, total
        cdef const char* pairs = self.run_of(&self.statistics, panel, 0).data
        self.load_queries(panel)
        self.copy_rows(&self.q, panel, slopes.query_rows, self.pitch_of(self.width))
        self.copy_rows(&self.grad, panel, slopes.rows, pitch)
        self.transpose(&self.grad, panel, slopes.lanes, True)
        if self.round:
            self.transpose(&self.dq, panel, panel.sums, True)
        else:
            memset(panel.sums, 0, self.width * self.step * self.item_bytes)
        for lane in range(round_up(panel.count, self.lanes)):
            top, total = 0, 1
            if lane < panel.count:
                top, total = float_at(pairs, 2 * lane, self.is_double), float_at(pairs, 2 * lane + 1, self.is_double)
            set_float(panel.tops, lane, top, self.is_double)
            set_float(panel.totals, lane, total, self.is_double)
            set_float(slopes.offsets, lane, 0, self.is_double)
        for lane in range(panel.count):
            table.multiply_dots(
                Matrix(slopes.rows + lane * pitch * self.item_bytes, 1, self.value_width, 1, 1, self.is_double),
                Matrix(self.run_of(&self.out, panel, lane).data, self.value_width, 1, 1, 1, self.is_double),
                Matrix(<char*>slopes.offsets + lane * self.item_bytes, 1, 1, 1, 1, self.is_double),
            )

    cdef void attend(
        self, Panel* panel, const Slopes* slopes, Operand keys, Operand values, Size key, Size end, char* score_slopes,
        const Workspace* space,
    ) noexcept nogil:
        cdef Segment segment
        while key < end:
            segment = self.segment_at(panel, key, end)
            key += segment.n_keys
            if self.read_mask(panel, segment, space):
                self.score(keys, self.width, panel.queries, segment, space.scores, space)
                self.score(values, self.value_width, slopes.lanes, segment, score_slopes, space)
                table.softmax_gradient(
                    self.scores_of(panel, segment, space), score_slopes,
                    <char*>slopes.offsets + segment.lane * self.item_bytes, self.scale, self.boost,
                )
                self.weigh(keys, self.width, score_slopes, segment, panel.sums, space)
                self.add_to_keys(&self.dk, self.dk_offsets, panel, segment, score_slopes, slopes.query_rows, space)
                self.add_to_keys(&self.dv, self.dv_offsets, panel, segment, space.scores, slopes.rows, space)

    cdef void add_to_keys(
        self, const Tensor* out, const Size* out_rows, const Panel* panel, Segment segment, const char* weights,
        char* rows, const Workspace* space,
    ) noexcept nogil:
        """out[key] += the rows of the segment's queries, times that key's weights."""
        cdef Size i, pitch = self.pitch_of(out.sizes[3])
        cdef char* first = self.key_row(out, panel.item, panel.kv_head, segment.key)
        cdef Indirect product = Indirect(
            weights, self.score_offsets, self.counting, segment.n_keys, segment.n_lanes, NULL, weights, pitch, 0, NULL,
            out_rows, space.lines, True, self.is_double,
        )
        for i in range(ceil_div(out.sizes[3], self.panel_lanes)):
            product.b = rows + segment.lane * pitch * self.item_bytes + i * table.panel_bytes
            product.out = first + i * table.panel_bytes
            product.width = min(self.panel_lanes, out.sizes[3] - i * self.panel_lanes)
            self.multiply(
                product, Matrix(<char*>product.b, segment.n_lanes, product.width, pitch, 1, self.is_double), segment
            )
