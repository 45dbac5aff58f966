# What low-precision codes prove about true distances.
#
# A row x is centred, scaled and coded as x~, with |x - x~| <= e(x). From the codes' product comes
# |q~ - x~|, and by the triangle inequality
#
#     | |q - x| - |q~ - x~| |  <=  e(q) + e(x).
#
# So x can be within reach R of q only if |q~ - x~| <= T + e(x), where T = R + e(q). Squared,
#
#     (|x~|^2 - e(x)^2)  -  2T e(x)  -  2 q~.x~  <=  T^2 - |q~|^2,
#
# which is the form of a `Gate`. Cosine distance is half the squared distance between unit rows.
# For inner products, with lengths L >= |.|, |q.x - q~.x~| <= L(q) e(x) + e(q) L(x), so that
#
#     -L(x)  -  L(q)/e(q) e(x)  -  q~.x~/e(q)  <=  R/e(q).
#
# All of this is evaluated in float32. A sum of d products errs by at most d 2^-24 of the sum of
# their magnitudes, and a test holds two such sums and a few roundings, so each term is moved the
# safe way by the share `slack` = (d + 16) 2^-23. A row with an infinite error passes every gate.
from libc.math cimport INFINITY, sqrt, sqrtf

from .._core._table cimport COSINE, EUCLIDEAN, INNER_PRODUCT, Coding, Gate, MetricKind


cdef struct Geometry:
    MetricKind kind
    double scale  # from the data's units to the codes'
    float slack, shrink, grow  # shrink = 1 - slack, grow = 1 + slack
    float floor  # the least error: covers underflow, and the rounding of the exact distance itself


cdef inline Geometry geometry_for(MetricKind kind, double scale, Py_ssize_t n_features) noexcept nogil:
    cdef double blur = sqrt((n_features + 8) * 2.0 ** -51) if kind == COSINE else 1e-150
    cdef double slack = (n_features + 16) * 2.0 ** -23
    return Geometry(kind, scale, slack, 1 - slack, 1 + slack, min(2.0 ** -40 + blur * scale, 2.0 ** 50))


cdef inline float proved_error(const Geometry* g, Coding coding) noexcept nogil:
    """e(x): the measured residual, and what was lost in rounding to float32 before and while measuring."""
    cdef float length = sqrtf(coding.square) + coding.error
    cdef float rounding = 4 * g.slack if g.kind == INNER_PRODUCT else 2.0 ** -20
    return coding.error * g.grow + rounding * length + g.floor


cdef inline float length_bound(const Geometry* g, Coding x) noexcept nogil:
    return (sqrtf(x.square) + x.error) * g.grow * g.grow


# From here on, a coding's error is the proved one.

cdef inline float gate_offset(const Geometry* g, Coding x) noexcept nogil:
    if g.kind == INNER_PRODUCT:
        return -length_bound(g, x)
    return x.square * g.shrink - x.error * x.error * g.grow


cdef inline float reach_of(const Geometry* g, double distance) noexcept nogil:
    """A distance in the codes' units. Errors are large enough to cover its rounding."""
    if g.kind == COSINE:
        return sqrt(2 * max(distance, 0)) * g.scale
    return distance * g.scale * (1 if g.kind == EUCLIDEAN else g.scale)


cdef inline void set_gate(const Geometry* g, Gate* gate, Coding q, float reach) noexcept nogil:
    cdef float t = reach + q.error
    if not t < 2.0 ** (100 if g.kind == INNER_PRODUCT else 50):
        gate.error_weight, gate.product_weight, gate.limit = -1, 0, INFINITY
    elif g.kind == INNER_PRODUCT:
        gate.error_weight = -length_bound(g, q) / q.error
        gate.product_weight, gate.limit = -q.step / q.error, reach / q.error
    else:
        gate.error_weight, gate.product_weight = -2 * t * g.grow, -2 * q.step
        gate.limit = t * t * g.grow - q.square * g.shrink


cdef struct Interval:
    float lower, upper


cdef inline Interval bound_distance(const Geometry* g, Coding q, Coding x, float product) noexcept nogil:
    """Where the true distance lies, in the codes' units, given the product that the tile reported."""
    cdef float dot = q.step * product, squares = q.square + x.square, margin
    if g.kind == INNER_PRODUCT:
        margin = length_bound(g, q) * x.error + q.error * length_bound(g, x)
        return Interval(-dot - margin, -dot + margin)
    margin = q.error + x.error  # at least the floor, so the clamp below cannot lift the bound above zero
    return Interval(
        sqrtf(max(g.floor * g.floor, squares * g.shrink - (dot + dot))) - margin,
        sqrtf(squares * g.grow - (dot + dot)) + margin,
    )
