# The answer to one query while it is being gathered. Rows may be offered in any order.
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t
from libcpp.atomic cimport atomic

from .._core._table cimport Size


cdef extern from * nogil:
    """
    struct Neighbor {
        double distance;
        int64_t row;
        bool operator<(const Neighbor& other) const {
            return distance < other.distance || (distance == other.distance && row < other.row);
        }
    };
    """
    cdef cppclass Neighbor:
        double distance
        int64_t row
        bint operator<(const Neighbor&)


cdef enum:
    MOST_KEPT_SORTED = 32  # beyond this k, selecting now and then beats inserting in order


cdef struct Best:
    int64_t query
    int64_t skipped_row  # or -1
    Size k  # or 0, to keep all within `limit`
    # Only a neighbour before (limit, last_row) can be part of the answer.
    double limit
    int64_t last_row
    Neighbor* items
    Size count, full_at
    atomic[Size]* bytes_left  # shared by the queries of a radius search; negative once memory has run out
    double* every_distance  # if not NULL, a row of a distance matrix that wants them all


cdef inline Size capacity_for(Size k) noexcept nogil:
    return k if k <= MOST_KEPT_SORTED else k + k // 2


cdef inline void start_nearest(Best* best, Size k, Neighbor* items) noexcept nogil:
    best.k, best.limit, best.last_row = k, INFINITY, INT64_MAX
    best.items, best.count, best.full_at = items, 0, k
    best.every_distance = NULL


cdef inline bint offer(Best* best, double distance, int64_t row) noexcept nogil:
    """Returns whether the row is, for now, part of the answer."""
    if not distance <= best.limit or row == best.skipped_row or (distance == best.limit and row > best.last_row):
        return False
    cdef Neighbor item
    item.distance, item.row = distance, row
    if 0 < best.k <= MOST_KEPT_SORTED:
        insert_in_order(best, item)
    elif best.count < best.full_at or make_room(best):
        best.items[best.count] = item
        best.count += 1
    return True


cdef inline void sink(Neighbor* items, Size at, Neighbor item) noexcept nogil:
    """Inserts the item among the sorted ones before `at`, which is overwritten."""
    while at and item < items[at - 1]:
        items[at] = items[at - 1]
        at -= 1
    items[at] = item


cdef inline void insert_in_order(Best* best, Neighbor item) noexcept nogil:
    cdef Neighbor* items = best.items
    best.count = min(best.count + 1, best.k)
    sink(items, best.count - 1, item)
    if best.count == best.k:
        best.limit, best.last_row = items[best.k - 1].distance, items[best.k - 1].row


cdef bint make_room(Best* best) noexcept nogil
cdef void tighten(Best* best) noexcept nogil
cdef void offer_run(Best* best, const double* distances, Size first_row, Size count) noexcept nogil
cdef void write_in_order(Best* best, double* distances, int64_t* rows) noexcept nogil
