"""Keeps the k nearest of the rows that are offered, or all within a radius."""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX
from libc.stdlib cimport realloc
from libc.string cimport memset
from libcpp.algorithm cimport nth_element, sort

from .._core._table cimport count_bits, lowest_bit


cdef enum:
    MOST_BUCKETS = 4096


cdef void start_nearest(Best* best, Size k, Neighbor* room) noexcept nogil:
    """`room` holds capacity_for(k) neighbours."""
    cdef Size i, capacity = capacity_for(k)
    best.k, best.limit, best.last_row = k, INFINITY, INT64_MAX
    best.items, best.count, best.full_at = room, 0, k
    best.sorted_distances = NULL
    best.sink = NULL
    if 0 < k <= table.most_sorted:
        best.sorted_distances, best.sorted_rows = <double*>room, <int64_t*>room + capacity
        for i in range(capacity):
            best.sorted_distances[i], best.sorted_rows[i] = INFINITY, INT64_MAX


cdef void offer_chosen(Best* best, const double* distances, const int64_t* rows, uint64_t chosen) noexcept nogil:
    """Offers rows[i] for each bit i of `chosen`. Their distances were within the limit a moment ago."""
    cdef uint64_t bits = chosen
    cdef Size i
    if best.skipped_row >= 0:
        while bits:
            i = lowest_bit(bits)
            chosen ^= <uint64_t>(rows[i] == best.skipped_row) << i
            bits &= bits - 1
    if best.sorted_distances != NULL:
        table.insert_sorted(best.sorted_distances, best.sorted_rows, best.k, distances, rows, chosen)
        best.limit, best.last_row = best.sorted_distances[best.k - 1], best.sorted_rows[best.k - 1]
        return
    while chosen and (best.count < best.full_at or make_room(best)):
        i = lowest_bit(chosen)
        best.items[best.count].distance, best.items[best.count].row = distances[i], rows[i]
        best.count += 1
        chosen &= chosen - 1


cdef Size offer_rows(Best* best, const double* distances, const int64_t* rows, Size count) noexcept nogil:
    """Returns how many were within the limit."""
    cdef Size start = 0, within = 0
    cdef uint64_t chosen
    while start < count:
        chosen = table.bits_at_most(distances + start, min(64, count - start), best.limit)
        offer_chosen(best, distances + start, rows + start, chosen)
        within += count_bits(chosen)
        start += 64
    return within


cdef void offer_run(Best* best, const double* distances, Size first_row, Size count) noexcept nogil:
    """Offers consecutive rows."""
    cdef int64_t[64] rows
    cdef Size start = 0
    cdef uint64_t chosen, bits
    if best.sink != NULL:
        best.sink(best.sink_state, distances, first_row, count)
        return
    while start < count:
        bits = chosen = table.bits_at_most(distances + start, min(64, count - start), best.limit)
        if chosen:
            while bits:
                rows[lowest_bit(bits)] = first_row + start + lowest_bit(bits)
                bits &= bits - 1
            offer_chosen(best, distances + start, rows, chosen)
        start += 64


cdef bint make_room(Best* best) noexcept nogil:
    cdef Size size = max(32, 2 * best.full_at)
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
    """Thins a pile out to the k nearest, and lowers the limit to the last of them."""
    if 0 < best.k <= best.count:
        nth_element(best.items, best.items + best.k - 1, best.items + best.count)
        best.count, best.full_at = best.k, capacity_for(best.k)
        best.limit, best.last_row = best.items[best.k - 1].distance, best.items[best.k - 1].row


cdef void write_in_order(Best* best, double* distances, int64_t* rows) noexcept nogil:
    """Writes the answer, nearest first. If there are fewer than k, it ends with (infinity, -1)."""
    cdef Size i
    if best.sorted_distances != NULL:
        for i in range(best.k):
            distances[i] = best.sorted_distances[i]
            rows[i] = -1 if best.sorted_rows[i] == INT64_MAX else best.sorted_rows[i]
        return
    if best.count > best.k:
        tighten(best)
    sort_by_buckets(best.items, best.count, distances, rows)
    for i in range(best.count):
        distances[i], rows[i] = best.items[i].distance, best.items[i].row
    for i in range(best.count, best.k):
        distances[i], rows[i] = INFINITY, -1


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
    insertion_sort(items, count)


cdef void insertion_sort(Neighbor* items, Size count) noexcept nogil:
    cdef Size i, at
    cdef Neighbor item
    for i in range(1, count):
        item, at = items[i], i
        while at and item < items[at - 1]:
            items[at] = items[at - 1]
            at -= 1
        items[at] = item
