"""The slower halves of the operations on `Best`."""

from libc.stdint cimport int32_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport nth_element, sort

from .._core._table cimport table


cdef enum:
    RUN_PIECE = 256
    MOST_BUCKETS = 4096


cdef bint make_room(Best* best) noexcept nogil:
    cdef Size size = max(16, 2 * best.full_at)
    cdef Size more_bytes = (size - best.full_at) * sizeof(Neighbor)
    cdef void* grown = NULL
    if best.k:
        tighten(best)
        return True
    if best.bytes_left.fetch_sub(more_bytes) >= more_bytes:
        grown = realloc(best.items, size * sizeof(Neighbor))
    if grown == NULL:
        best.bytes_left.store(-1)
        return False
    best.items, best.full_at = <Neighbor*>grown, size
    return True


cdef void tighten(Best* best) noexcept nogil:
    """Keeps only the k nearest, and lowers the limit to the last of them."""
    if best.k <= MOST_KEPT_SORTED or best.count < best.k:
        return
    nth_element(best.items, best.items + best.k - 1, best.items + best.count)
    best.count, best.full_at = best.k, capacity_for(best.k)
    best.limit, best.last_row = best.items[best.k - 1].distance, best.items[best.k - 1].row


cdef void offer_run(Best* best, const double* distances, Size first_row, Size count) noexcept nogil:
    """Offers consecutive rows."""
    cdef int32_t[RUN_PIECE] passed
    cdef Size i, start = 0
    if best.every_distance != NULL:
        memcpy(best.every_distance + first_row, distances, count * sizeof(double))
        return
    while start < count:
        for i in range(table.select_at_most(distances + start, min(RUN_PIECE, count - start), best.limit, passed)):
            offer(best, distances[start + passed[i]], first_row + start + passed[i])
        start += RUN_PIECE


cdef void write_in_order(Best* best, double* distances, int64_t* rows) noexcept nogil:
    """Writes the answer, nearest first. The outputs have room for min(count, k) each."""
    cdef Size i
    if not 0 < best.k <= MOST_KEPT_SORTED:
        if best.count > best.k:
            tighten(best)
        sort_by_buckets(best.items, best.count, distances, rows)
    for i in range(best.count):
        distances[i], rows[i] = best.items[i].distance, best.items[i].row


cdef void sort_by_buckets(Neighbor* items, Size count, double* distances, int64_t* rows) noexcept nogil:
    """Spreads the items over buckets of equal width, which spares most of a sort's mispredicted branches.

    `distances` and `rows` are scratch.
    """
    cdef Size[MOST_BUCKETS + 1] ends
    cdef Size i, bucket, start = 0, n_buckets = min(count, MOST_BUCKETS)
    cdef double low = INFINITY, high = -INFINITY, scale
    for i in range(count):
        distances[i], rows[i] = items[i].distance, items[i].row
        low, high = min(low, distances[i]), max(high, distances[i])
    scale = (n_buckets - 1) / (high - low)
    if count <= 16 or not 0 < scale < INFINITY:
        sort(items, items + count)
        return

    memset(ends, 0, (n_buckets + 1) * sizeof(Size))
    for i in range(count):
        ends[<Size>((distances[i] - low) * scale) + 1] += 1
    for bucket in range(n_buckets):
        ends[bucket + 1] += ends[bucket]
    for i in range(count):
        bucket = <Size>((distances[i] - low) * scale)
        items[ends[bucket]].distance, items[ends[bucket]].row = distances[i], rows[i]
        ends[bucket] += 1
    # Short buckets are nearly in order together, so many are finished by one insertion sort.
    for bucket in range(n_buckets):
        if ends[bucket] - start > 16:
            sort(items + start, items + ends[bucket])
        start = ends[bucket]
    for i in range(1, count):
        sink(items, i, items[i])
