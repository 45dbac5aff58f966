"""The forward pass. Each query keeps the top score so far, the total of exp(score - top), and the sum of values
with those weights; when the top rises, the other two shrink to match (Milakov and Gimelshein's online softmax).
"""

from libc.float cimport DBL_MAX, FLT_MAX
from libc.string cimport memcpy, memset

from ..._core._arrays cimport Tensor, float_at, set_float, tensor_of
from ..._core._jobs cimport Arena, Worker, ceil_div, even_share, measuring_arena, round_up, take
from ..._core._table cimport Indirect, Lines, Matrix, Size, table
from ._panels cimport BLOCK_KEYS, MOST_LANES, Operand, Panel, Panels, Segment, Workspace


cdef enum:
    MOST_PANELS = 8  # of a task, which share each block of keys while it is in cache
    CACHED_BYTES = 1 << 22  # fewer keys and values are not worth fetching ahead
    TASK_BYTES = 1 << 18  # of their queries and sums


cdef class Forward(Panels):
    cdef Tensor out, statistics
    cdef bint keeps_statistics, fetches_ahead
    cdef Size task_panels, n_groups, n_splits, block_keys

    def compute(self, out, statistics, Size n_splits, int threads):
        """Each split gets an equal share of the keys. Both arrays have one batch after another, for each split."""
        cdef Arena arena = measuring_arena()
        self.out, self.keeps_statistics, self.n_splits = tensor_of(out, 4), statistics is not None, n_splits
        if self.keeps_statistics:
            self.statistics = tensor_of(statistics, 4)
        cdef Size n_heads = self.q.sizes[0] * self.n_kv_heads
        self.fetches_ahead = n_heads * self.n_keys * (self.width + self.value_width) * self.item_bytes > CACHED_BYTES
        self.choose_layout()
        self.list_offsets()
        cdef Size most = min(MOST_PANELS, TASK_BYTES // ((self.width + self.value_width) * table.panel_bytes))
        if threads > 1:
            most = min(most, n_heads * self.n_splits * self.n_panels // (8 * threads))
        self.task_panels = even_share(self.n_panels, max(1, most), 1)
        self.n_groups = ceil_div(self.n_panels, self.task_panels)
        self.lay_out(&arena)
        self.lay_out_panels(&arena, NULL)
        self.run(n_heads * self.n_splits * self.n_groups, threads, arena.used)

    cdef void choose_layout(self) noexcept:
        self.block_keys = BLOCK_KEYS
        if self.n_panels > 1:  # which can share one copy
            self.stage_far_rows()

    cdef void lay_out_panels(self, Arena* arena, Panel* panels) noexcept nogil:
        cdef Size i
        cdef void* queries
        cdef void* sums
        for i in range(self.task_panels):
            queries = take(arena, round_up(self.width, self.lanes) * self.step, self.item_bytes)
            sums = take(arena, round_up(self.value_width, self.lanes) * self.step, self.item_bytes)
            if panels != NULL:
                panels[i].queries, panels[i].sums = <char*>queries, <char*>sums

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(&worker.scratch)
        cdef Panel[MOST_PANELS] panels
        cdef Size head = index // (self.n_groups * self.n_splits), split = index // self.n_groups % self.n_splits
        cdef Size i, stop, key = self.n_keys, end = 0, first = index % self.n_groups * self.task_panels
        cdef Size count = min(self.task_panels, self.n_panels - first), share = ceil_div(self.n_keys, self.n_splits)
        cdef Operand keys, values
        cdef Tensor out = self.part_of(self.out, split)
        self.lay_out_panels(&worker.scratch, panels)
        space.lines[0] = Lines(space.line_room, space.line_room)
        self.seal(&space)
        for i in range(count):
            self.open(&panels[i], head, first + i)
            self.start(&panels[i])
            key, end = min(key, panels[i].start), max(end, panels[i].end)
        key, end = max(key, split * share), min(end, (split + 1) * share)
        while key < end and not self.stopped(worker):
            stop = min(end, (key // self.block_keys + 1) * self.block_keys)
            if self.fetches_ahead:
                self.want_next(index, stop, end, &space)
                if stop == end:
                    self.want_rows_of_task(&out, index, &space)
                    self.want_rows_of_task(&self.q, index + 1, &space)
                self.seal(&space)
            keys = self.operand(False, head, key, stop - key, &space)
            values = self.operand(True, head, key, stop - key, &space)
            for i in range(count):
                self.attend(&panels[i], keys, values, max(key, panels[i].start), min(stop, panels[i].end), &space)
            key = stop
        for i in range(count):
            self.finish(&panels[i], split)

    cdef void want_next(self, Size index, Size stop, Size end, const Workspace* space) noexcept nogil:
        """The next block of keys and values, or after the last, the first of the next task."""
        cdef Size head = (index + (stop == end)) // (self.n_groups * self.n_splits)
        space.lines[0] = Lines(space.line_room, space.line_room)
        if stop == end:
            stop, end = 0, self.n_keys if index + 1 < self.n_tasks and self.n_splits == 1 else 0
        if stop < end:
            self.want_block(head, stop, min(self.block_keys, end - stop), space)

    cdef void want_rows_of_task(self, const Tensor* x, Size index, const Workspace* space) noexcept nogil:
        cdef Size head = index // (self.n_groups * self.n_splits), n_rows = self.task_panels * self.panel_lanes
        if index < self.n_tasks:
            self.want_rows(x, head, index % self.n_groups * n_rows, n_rows, space)

    cdef void start(self, Panel* panel) noexcept nogil:
        cdef Size lane
        self.load_queries(panel)
        memset(panel.sums, 0, round_up(self.value_width, self.lanes) * self.step * self.item_bytes)
        memset(panel.totals, 0, self.panel_lanes * self.item_bytes)
        for lane in range(max(self.step, self.lanes)):
            set_float(panel.tops, lane, -DBL_MAX if self.is_double else -FLT_MAX, self.is_double)

    cdef void attend(
        self, Panel* panel, Operand keys, Operand values, Size key, Size end, const Workspace* space
    ) noexcept nogil:
        cdef double[MOST_LANES] factors
        cdef Segment segment
        cdef bint has_risen
        while key < end:
            segment = self.segment_at(panel, key, end)
            key += segment.n_keys
            if self.read_mask(panel, segment, space):
                self.score(keys, self.width, panel.queries, segment, space.scores, space)
                has_risen = table.softmax_step(self.scores_of(panel, segment, space), <char*>factors)
                if has_risen and segment.key > panel.start:
                    self.scale_sums(panel, segment.lane, segment.n_lanes, <char*>factors)
                self.weigh(values, self.value_width, space.scores, segment, panel.sums, space)

    cdef void scale_sums(self, Panel* panel, Size lane, Size n_lanes, const char* factors) noexcept nogil:
        cdef char* sums = panel.sums + lane * self.item_bytes
        table.scale_rows(Matrix(sums, self.value_width, n_lanes, self.step, 1, self.is_double), factors, False)

    cdef void finish(self, Panel* panel, Size split) noexcept nogil:
        cdef double[MOST_LANES] factors
        cdef Size lane
        cdef double total
        cdef Tensor out = self.part_of(self.out, split), statistics = self.part_of(self.statistics, split)
        cdef char* pair
        for lane in range(round_up(panel.count, self.lanes)):
            total = float_at(panel.totals, lane, self.is_double)
            set_float(factors, lane, self.boost / total if total else 0, self.is_double)
        self.scale_sums(panel, 0, panel.count, <char*>factors)
        self.write(&out, panel)
        if self.keeps_statistics:  # which are contiguous
            pair = self.run_of(&statistics, panel, 0).data
            for lane in range(panel.count):
                set_float(pair, 2 * lane, float_at(panel.tops, lane, self.is_double), self.is_double)
                set_float(pair, 2 * lane + 1, float_at(panel.totals, lane, self.is_double), self.is_double)

    cdef void write(self, const Tensor* out, const Panel* panel) noexcept nogil:
        self.transpose(out, panel, panel.sums, False)

    cdef inline Tensor part_of(self, Tensor x, Size split) noexcept nogil:
        x.data += split * self.q.sizes[0] * x.steps[0] * x.item_bytes
        return x


cdef class Decoding(Forward):
    """Too few queries to fill a vector. Queries and sums are rows, and the lanes run along them."""

    cdef void choose_layout(self) noexcept:
        self.step, self.block_keys = 1, 32 if self.width * self.item_bytes > 256 else BLOCK_KEYS
        while self.step < self.n_rows:
            self.step *= 2
        self.stages_keys |= self.width % self.lanes != 0
        self.stages_values |= self.value_width % self.lanes != 0

    cdef void load_queries(self, Panel* panel) noexcept nogil:
        cdef Size pitch = round_up(self.width, self.lanes)
        memset(panel.queries, 0, self.step * pitch * self.item_bytes)
        self.copy_rows(&self.q, panel, panel.queries, pitch)
        table.scale_rows(Matrix(panel.queries, panel.count, pitch, pitch, 1, self.is_double), <char*>self.scales, True)

    cdef void score(
        self, Operand rows, Size width, const char* queries, Segment segment, char* out, const Workspace* space
    ) noexcept nogil:
        cdef char* first = rows.data + segment.key * rows.step * self.item_bytes
        cdef Matrix keys = Matrix(first, segment.n_keys, round_up(width, self.lanes), rows.step, 1, self.is_double)
        # `weigh` fetches a line for each key and panel of columns, and the rest are fetched here.
        cdef Size per_key = ceil_div(space.lines.end - space.lines.next, segment.n_keys)
        table.score_few(
            queries, self.step, keys, out, space.lines, max(0, per_key - ceil_div(self.value_width, self.panel_lanes))
        )

    cdef void weigh(
        self, Operand rows, Size width, const char* weights, Segment segment, char* sums, const Workspace* space
    ) noexcept nogil:
        cdef char* first = rows.data + segment.key * rows.step * self.item_bytes
        cdef Size[MOST_LANES] out_rows
        cdef Size i, pitch = round_up(width, self.lanes)
        cdef Indirect product = Indirect(
            weights, self.counting, self.score_offsets, self.n_rows, segment.n_keys, NULL, weights, rows.step, 0, NULL,
            &out_rows[0], space.lines, True, self.is_double,
        )
        for i in range(self.n_rows):
            out_rows[i] = i * pitch
        for i in range(ceil_div(width, self.panel_lanes)):
            product.b, product.out = first + i * table.panel_bytes, sums + i * table.panel_bytes
            product.width = min(self.panel_lanes, pitch - i * self.panel_lanes)
            self.multiply(
                product, Matrix(<char*>product.b, segment.n_keys, product.width, rows.step, 1, self.is_double), segment
            )

    cdef void scale_sums(self, Panel* panel, Size lane, Size n_lanes, const char* factors) noexcept nogil:
        cdef Size pitch = round_up(self.value_width, self.lanes)
        table.scale_rows(Matrix(panel.sums, n_lanes, pitch, pitch, 1, self.is_double), factors, True)

    cdef void finish(self, Panel* panel, Size split) noexcept nogil:
        """A query's total is spread over the lanes that it had."""
        cdef Size lane, own
        cdef double total
        for lane in range(self.step, self.lanes):
            own = lane & (self.step - 1)
            total = float_at(panel.totals, own, self.is_double) + float_at(panel.totals, lane, self.is_double)
            set_float(panel.totals, own, total, self.is_double)
        Forward.finish(self, panel, split)

    cdef void write(self, const Tensor* out, const Panel* panel) noexcept nogil:
        cdef Size row, row_bytes = round_up(self.value_width, self.lanes) * self.item_bytes
        for row in range(panel.count):
            memcpy(self.run_of(out, panel, row).data, panel.sums + row * row_bytes, self.value_width * self.item_bytes)
