# The answer to one query while it is being gathered. Rows may be offered in any order.
from libc.stdint cimport int64_t, uint64_t
from libcpp.atomic cimport atomic

from .._core._table cimport Size, table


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


ctypedef void (*Sink)(void* state, const double* distances, Size first_row, Size count) noexcept nogil


cdef struct Best:
    int64_t query
    int64_t skipped_row  # or -1
    Size k  # or 0, to keep all within `limit`
    # Only a neighbour before (limit, last_row) can be part of the answer.
    double limit
    int64_t last_row
    # A small k is kept sorted, in two lists. Otherwise `items` pile up, and are thinned out now and then.
    double* sorted_distances
    int64_t* sorted_rows
    Neighbor* items
    Size count, full_at
    atomic[Size]* bytes_left  # shared by the queries of a radius search; negative once memory has run out
    # If not NULL, this wants every distance, in order of the rows, and nothing is kept here.
    Sink sink
    void* sink_state


cdef inline Size capacity_for(Size k) noexcept nogil:
    """In neighbours."""
    return (k + 7) // 8 * 8 if k <= table.most_sorted else k + k // 2


cdef void start_nearest(Best* best, Size k, Neighbor* room) noexcept nogil
cdef void offer_chosen(Best* best, const double* distances, const int64_t* rows, uint64_t chosen) noexcept nogil
cdef Size offer_rows(Best* best, const double* distances, const int64_t* rows, Size count) noexcept nogil
cdef void offer_run(Best* best, const double* distances, Size first_row, Size count) noexcept nogil
cdef void tighten(Best* best) noexcept nogil
cdef void write_in_order(Best* best, double* distances, int64_t* rows) noexcept nogil
