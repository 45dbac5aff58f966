# Lists of cache lines, which a product fetches one by one while it computes.
from .._core._table cimport Box, BoxAxis, Size


cdef inline const char** list_lines(Box box, Size item_bytes, const char** out, const char** end) noexcept nogil:
    """Appends those of a box with two axes, if its channels or its rows are contiguous. Returns the new end."""
    cdef Size i, j
    cdef BoxAxis slow = box.axes[1], middle = box.axes[2], run = BoxAxis(box.channels, box.channel_step, 0)
    cdef const char* line
    cdef const char* last
    if run.outer_step != 1:
        slow, middle, run = run, slow, middle
    if middle.outer_step == run.size * run.outer_step:
        run.size, middle.size = run.size * middle.size, 1
    for i in range(slow.size if 0 < run.outer_step <= 4 else 0):
        for j in range(middle.size):
            line = box.outer + (i * slow.outer_step + j * middle.outer_step) * item_bytes
            last = line + min(run.size * run.outer_step * item_bytes, (end - out - 1) * 64)
            line -= <size_t>line % 64
            while line < last and out < end:
                out[0] = line
                out, line = out + 1, line + 64
    return out
