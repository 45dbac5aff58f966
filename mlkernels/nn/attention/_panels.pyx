"""What both passes of attention share: panels of queries, the keys that each looks at, and the two products.

With queries in the lanes, keys and values are the left factor of each product, and are read where they lie:

    scores[key, query]  = sum over c    of k[key, c] q[c, query]
    sums[c, query]     += sum over keys of v[key, c] weights[key, query]

Causality, a window and a plain mask all come down to a range of keys for each query. A panel has a few
*units* of lanes, and each unit is computed only for the keys that one of its queries looks at.
"""

from libc.math cimport isfinite, rint
from libc.string cimport memset

from ..._core._arrays cimport set_float, tensor_of
from ..._core._jobs cimport ceil_div, round_up, take
from ..._core._random cimport random_at
from ..._core._table cimport BOOLEAN, NATIVE, Box, BoxAxis, Ending, table
from .._lines cimport list_lines
from ._spans cimport Span


cdef inline Tensor broadcasting(Tensor x, int n_axes) noexcept:
    cdef int axis
    for axis in range(n_axes):
        x.steps[axis] *= x.sizes[axis] > 1
    return x


cdef class Panels(Job):
    def __init__(self, problem):
        """The problem has queries and keys."""
        cdef double dropout
        cdef Size lane
        q, k, v, self.k_storage, self.v_storage, mask, spans = problem[:7]
        self.before, self.after, self.scale, dropout, self.seed = problem[7:]
        self.held, self.q, self.k, self.v = problem, tensor_of(q, 4), tensor_of(k, 4), tensor_of(v, 4)
        self.has_mask = mask is not None
        if self.has_mask:
            self.mask, self.spans = broadcasting(tensor_of(mask, 4), 3), broadcasting(tensor_of(spans, 4), 3)
            self.mask_storage = BOOLEAN if self.mask.item_bytes == 1 else NATIVE
        self.least_draw = <int32_t>min(rint(dropout * 2.0**31), 2.0**31 - 1)
        self.boost = 1 / (1 - dropout) if dropout < 1 else 0
        self.item_bytes, self.is_double = self.q.item_bytes, self.q.item_bytes == 8
        self.lanes, self.panel_lanes = table.vector_bytes // self.item_bytes, table.panel_bytes // self.item_bytes
        self.unit_lanes = 2 * self.lanes  # a narrower tile would wait on its loads
        for lane in range(self.panel_lanes):
            set_float(self.scales, lane, self.scale, self.is_double)
        self.n_kv_heads, self.n_keys, self.width = self.k.sizes[1], self.k.sizes[2], self.k.sizes[3]
        self.group, self.n_queries = self.q.sizes[1] // self.n_kv_heads, self.q.sizes[2]
        self.value_width = self.v.sizes[3]
        self.n_rows = self.group * self.n_queries
        self.n_panels = ceil_div(self.n_rows, self.panel_lanes)
        self.step = min(self.panel_lanes, round_up(self.n_rows, self.lanes))
        self.stages_keys = self.k_storage != NATIVE or self.k.steps[3] != 1
        self.stages_values = self.v_storage != NATIVE or self.v.steps[3] != 1

    cdef void stage_far_rows(self) noexcept:
        """Rows that lie far apart fall into a few sets of the cache."""
        self.stages_keys |= self.k.steps[2] * self.item_bytes % 1024 == 0
        self.stages_values |= self.v.steps[2] * self.item_bytes % 1024 == 0

    cdef int list_offsets(self) except -1:
        """Once it is settled what is staged."""
        self.longest = max(min(BLOCK_KEYS, self.n_keys), self.step, self.width, self.value_width)
        self.offsets.resize(4 * self.longest)
        cdef Size* out = self.offsets.data()
        cdef Size i, n = self.longest
        for i in range(n):
            out[i], out[n + i] = i, i * self.step
            out[2 * n + i] = i * (self.pitch_of(self.width) if self.stages_keys else self.k.steps[2])
            out[3 * n + i] = i * (self.pitch_of(self.value_width) if self.stages_values else self.v.steps[2])
        self.counting, self.score_offsets, self.key_offsets, self.value_offsets = out, out + n, out + 2 * n, out + 3 * n
        return 0

    cdef Size pitch_of(self, Size width) noexcept nogil:
        """Of staged rows: an odd number of cache lines, so that a column is spread over the cache."""
        return (ceil_div(width * self.item_bytes, 64) | 1) * (64 // self.item_bytes)

    cdef Workspace lay_out(self, Arena* arena) noexcept nogil:
        cdef Workspace space
        space.scores = <char*>take(arena, BLOCK_KEYS * self.step, self.item_bytes)
        space.bias = <char*>take(arena, self.has_mask * BLOCK_KEYS * self.step, self.item_bytes)
        space.mask_rows = <char*>take(arena, self.has_mask * BLOCK_KEYS * self.step, self.item_bytes)
        space.keys = <char*>take(arena, self.stages_keys * BLOCK_KEYS * self.pitch_of(self.width), self.item_bytes)
        space.values = <char*>take(
            arena, self.stages_values * BLOCK_KEYS * self.pitch_of(self.value_width), self.item_bytes
        )
        space.lines = <Lines*>take(arena, 1, sizeof(Lines))
        space.line_room = <const char**>take(arena, MOST_LINES + self.longest, sizeof(char*))
        return space

    cdef void open(self, Panel* panel, Size head, Size number) noexcept nogil:
        """Finds the ranges of a panel's queries. `head` counts K/V heads through the batch."""
        cdef Size lane, unit, start, end
        cdef const Span* span
        panel.item, panel.kv_head = head // self.n_kv_heads, head % self.n_kv_heads
        panel.first_row = number * self.panel_lanes
        panel.count = min(self.panel_lanes, self.n_rows - panel.first_row)
        panel.start, panel.end, panel.reads_mask = self.n_keys, 0, False
        cdef Size query = panel.first_row % self.n_queries
        cdef Size query_head = panel.kv_head * self.group + panel.first_row // self.n_queries
        cdef const int32_t* spans = <int32_t*>self.spans.data + panel.item * self.spans.steps[0]
        for lane in range(panel.count):
            start, end = max(0, query + self.before), min(self.n_keys, query + self.after)
            if self.has_mask:
                span = <Span*>(spans + query_head * self.spans.steps[1] + query * self.spans.steps[2])
                if span.is_soft and max(start, span.start) >= min(end, span.end):
                    panel.reads_mask = True
                else:
                    start, end = max(start, span.start), min(end, span.end)
                    panel.reads_mask |= not span.is_plain
            if start >= end:
                start, end = self.n_keys, 0
            panel.starts[lane], panel.ends[lane] = start, end
            if self.boost != 1:
                panel.seeds[lane] = random_at(self.seed, head * self.n_rows + panel.first_row + lane)
            query += 1
            if query == self.n_queries:
                query, query_head = 0, query_head + 1
        for lane in range(panel.count, round_up(panel.count, self.lanes)):
            start = min(lane & (self.step - 1) if self.step < self.lanes else lane, panel.count - 1)
            panel.starts[lane], panel.ends[lane] = panel.starts[start], panel.ends[start]
            panel.seeds[lane] = panel.seeds[start]
        for unit in range(ceil_div(panel.count, self.unit_lanes)):
            start, end = self.n_keys, 0
            for lane in range(unit * self.unit_lanes, min((unit + 1) * self.unit_lanes, panel.count)):
                start, end = min(start, panel.starts[lane]), max(end, panel.ends[lane])
            panel.unit_starts[unit], panel.unit_ends[unit] = start, end
            panel.start, panel.end = min(panel.start, start), max(panel.end, end)

    cdef Stored run_of(self, const Tensor* x, const Panel* panel, Size lane) noexcept nogil:
        """Of an array with a row per query: the rows of the lanes from this one, as far as they are evenly spaced."""
        cdef Size row = panel.first_row + lane, query = row % self.n_queries
        cdef Size head = panel.kv_head * self.group + row // self.n_queries, count = panel.count - lane
        cdef char* data = x.data + (panel.item * x.steps[0] + head * x.steps[1] + query * x.steps[2]) * x.item_bytes
        if self.n_queries == 1:
            return Stored(data, count, x.sizes[3], x.steps[1], x.steps[3], NATIVE)
        return Stored(data, min(count, self.n_queries - query), x.sizes[3], x.steps[2], x.steps[3], NATIVE)

    cdef void transpose(self, const Tensor* x, const Panel* panel, char* lanes, bint gathers) noexcept nogil:
        """Between a panel's rows of an array and [column][lane]. Spare lanes are gathered as zeros."""
        cdef Size lane = 0
        cdef Stored run
        if gathers and panel.count % self.lanes:
            memset(lanes, 0, x.sizes[3] * self.step * self.item_bytes)
        while lane < panel.count:
            run = self.run_of(x, panel, lane)
            if gathers:
                table.gather_box(transposing(run, lanes + lane * self.item_bytes, self.step, self.is_double))
            else:
                table.scatter_box(transposing(run, lanes + lane * self.item_bytes, self.step, self.is_double))
            lane += run.rows

    cdef void copy_rows(self, const Tensor* x, const Panel* panel, char* out, Size pitch) noexcept nogil:
        cdef Size lane = 0
        cdef Stored run
        while lane < panel.count:
            run = self.run_of(x, panel, lane)
            table.widen_rows(run, self.is_double, out + lane * pitch * self.item_bytes, pitch)
            lane += run.rows

    cdef void load_queries(self, Panel* panel) noexcept nogil:
        """Times the scale."""
        self.transpose(&self.q, panel, panel.queries, True)
        table.scale_rows(
            Matrix(panel.queries, self.width, panel.count, self.step, 1, self.is_double), <char*>self.scales, False
        )

    cdef Stored block_of(self, bint is_values, Size head, Size key, Size count) noexcept nogil:
        cdef const Tensor* x = &self.v if is_values else &self.k
        cdef Size first = head // self.n_kv_heads * x.steps[0] + head % self.n_kv_heads * x.steps[1] + key * x.steps[2]
        return Stored(
            x.data + first * x.item_bytes, count, x.sizes[3], x.steps[2], x.steps[3],
            self.v_storage if is_values else self.k_storage,
        )

    cdef Operand operand(self, bint is_values, Size head, Size key, Size count, const Workspace* space) noexcept nogil:
        """At most a block of keys or values, which is staged if it has to be."""
        cdef Stored block = self.block_of(is_values, head, key, count)
        cdef Operand rows = Operand(block.data, block.row_step, self.key_offsets)
        if is_values:
            rows.offsets = self.value_offsets
        if self.stages_values if is_values else self.stages_keys:
            rows.data, rows.step = space.values if is_values else space.keys, self.pitch_of(block.cols)
            table.widen_rows(block, self.is_double, rows.data, rows.step)
        rows.data -= key * rows.step * self.item_bytes
        return rows

    cdef Segment segment_at(self, const Panel* panel, Size key, Size end) noexcept nogil:
        """From this key for as long as the same units look. It may have no lanes."""
        cdef Size unit, lane, first = panel.count, last = 0
        cdef bint hides_pairs = panel.reads_mask
        for unit in range(ceil_div(panel.count, self.unit_lanes)):
            if key < panel.unit_starts[unit]:
                end = min(end, panel.unit_starts[unit])
            elif key < panel.unit_ends[unit]:
                first, last = min(first, unit * self.unit_lanes), min((unit + 1) * self.unit_lanes, panel.count)
                end = min(end, panel.unit_ends[unit])
        for lane in range(first, last):
            hides_pairs |= (panel.starts[lane] > key) | (panel.ends[lane] < end)
        return Segment(key, end - key, first, max(0, last - first), hides_pairs)

    cdef bint read_mask(self, const Panel* panel, Segment segment, const Workspace* space) noexcept nogil:
        """Lays out the bias of a segment, and returns whether it has any pair to compute."""
        cdef Size lane = segment.lane, end = segment.lane + segment.n_lanes
        cdef bint shows_any = False
        cdef Stored run
        if not (panel.reads_mask and segment.n_lanes):
            return segment.n_lanes > 0
        while lane < end:
            run = self.run_of(&self.mask, panel, lane)
            run.data += segment.key * run.col_step * self.mask.item_bytes
            run.rows, run.cols, run.storage = min(run.rows, end - lane), segment.n_keys, self.mask_storage
            shows_any |= table.widen_rows(
                run, self.is_double, space.mask_rows + (lane - segment.lane) * BLOCK_KEYS * self.item_bytes, BLOCK_KEYS
            )
            lane += run.rows
        if shows_any:
            if segment.n_lanes % self.lanes:
                memset(space.bias, 0, BLOCK_KEYS * self.step * self.item_bytes)
            run = Stored(space.mask_rows, segment.n_lanes, segment.n_keys, BLOCK_KEYS, 1, NATIVE)
            table.gather_box(transposing(run, space.bias, self.step, self.is_double))
        return shows_any

    cdef Scores scores_of(self, Panel* panel, Segment segment, const Workspace* space) noexcept nogil:
        cdef Size lane = segment.lane
        cdef Scores scores = Scores(
            space.scores, NULL, segment.key, segment.n_keys, segment.n_lanes, self.step, NULL, &panel.ends[lane], NULL,
            self.least_draw, <char*>panel.tops + lane * self.item_bytes, <char*>panel.totals + lane * self.item_bytes,
            self.is_double,
        )
        if panel.reads_mask:
            scores.bias = space.bias
        if segment.hides_pairs or segment.n_keys * self.step % self.lanes:
            scores.starts = &panel.starts[lane]
        if self.boost != 1:
            scores.seeds = &panel.seeds[lane]
        return scores

    cdef void score(
        self, Operand rows, Size width, const char* lanes, Segment segment, char* out, const Workspace* space
    ) noexcept nogil:
        """out[key, lane] = a row's product with a lane's column."""
        lanes += segment.lane * self.item_bytes
        cdef Indirect product = Indirect(
            rows.data + segment.key * rows.step * self.item_bytes, rows.offsets, self.counting, segment.n_keys, width,
            lanes, lanes, self.step, round_up(segment.n_lanes, self.lanes), out, NULL, space.lines, False,
            self.is_double,
        )
        table.multiply_indirect(product, Ending(NULL, False, 0, 0))

    cdef void weigh(
        self, Operand rows, Size width, const char* weights, Segment segment, char* sums, const Workspace* space
    ) noexcept nogil:
        """sums[column, lane] += the rows, times each lane's weights."""
        cdef char* first = rows.data + segment.key * rows.step * self.item_bytes
        cdef Indirect product = Indirect(
            first, self.counting, rows.offsets, width, segment.n_keys, weights, weights, self.step,
            round_up(segment.n_lanes, self.lanes), sums + segment.lane * self.item_bytes, NULL, space.lines, True,
            self.is_double,
        )
        self.multiply(product, Matrix(first, segment.n_keys, width, rows.step, 1, self.is_double), segment)

    cdef void multiply(self, Indirect product, Matrix suspect, Segment segment) noexcept nogil:
        """A hidden pair has the weight zero, which must hide even a NaN in the other factor."""
        if segment.hides_pairs and not isfinite(table.largest_magnitude(suspect)):
            table.multiply_past_zeros(product)
        else:
            table.multiply_indirect(product, Ending(NULL, False, 0, 0))

    cdef void want(self, Stored rows, Size item_bytes, const Workspace* space) noexcept nogil:
        cdef Box box
        box.outer, box.channels, box.channel_step = rows.data, rows.cols, rows.col_step
        box.axes[1], box.axes[2] = BoxAxis(1, 0, 0), BoxAxis(rows.rows, rows.row_step, 0)
        space.lines.end = list_lines(box, item_bytes, space.lines.end, space.line_room + MOST_LINES)

    cdef void want_block(self, Size head, Size key, Size count, const Workspace* space) noexcept nogil:
        self.want(self.block_of(False, head, key, count), self.k.item_bytes, space)
        self.want(self.block_of(True, head, key, count), self.v.item_bytes, space)

    cdef void want_rows(
        self, const Tensor* x, Size head, Size first_row, Size count, const Workspace* space
    ) noexcept nogil:
        """Up to `count` rows of an array with a row per query, as far as they are evenly spaced."""
        cdef Panel rows
        rows.item, rows.kv_head = head // self.n_kv_heads, head % self.n_kv_heads
        rows.first_row, rows.count = first_row, min(count, self.n_rows - first_row)
        self.want(self.run_of(x, &rows, 0), self.item_bytes, space)

    cdef void seal(self, const Workspace* space) noexcept nogil:
        cdef Size i
        for i in range(self.longest):
            space.lines.end[i] = space.scores


cdef inline Box transposing(Stored rows, char* lanes, Size step, bint is_double) noexcept nogil:
    cdef Box box
    box.outer, box.inner, box.is_double = rows.data, lanes, is_double
    box.channels, box.channel_step = rows.rows, rows.row_step
    box.axes[0] = box.axes[1] = BoxAxis(1, 0, 0)
    box.axes[2] = BoxAxis(rows.cols, rows.col_step, step)
    return box
