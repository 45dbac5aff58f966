// What each metric is: a term per feature, how terms fold into a sum, and how the sum becomes a distance.
//
// Every loop folds the terms of a pair in float64, in order of the features, and fuses no multiply-add that
// would round otherwise. A distance therefore has the bits of the textbook loop, whichever search found it.
#pragma once

#include "elementary.h"

namespace mlk {
namespace {

// A cutoff is a sum beyond which the distance surely exceeds the limit, so finishing can be skipped.
struct PlainSum {
    MLK_INLINE Doubles fold(Doubles sum, Doubles term) const { return sum + term; }
    MLK_INLINE double cutoff(double) const { return infinity; }
    MLK_INLINE Doubles finish(Doubles sum, double, Doubles) const { return sum; }
    static constexpr bool reads_squares = false;
    static constexpr double surely = 1;  // smaller terms give at most distance / surely
};

struct Euclidean : PlainSum {
    MLK_INLINE Doubles term(Doubles a, Doubles b) const { return (a - b) * (a - b); }
    MLK_INLINE double cutoff(double limit) const { return limit * limit * (1 + 0x1p-50) + 0x1p-1020; }
    MLK_INLINE Doubles finish(Doubles sum, double, Doubles) const { return square_root(sum); }
};

struct Manhattan : PlainSum {
    MLK_INLINE Doubles term(Doubles a, Doubles b) const { return abs(a - b); }
};

struct Chebyshev : Manhattan {
    MLK_INLINE Doubles fold(Doubles sum, Doubles term) const { return max(sum, term); }
};

struct Minkowski : PlainSum {
    double p;
    int whole_p;  // p if it is a small integer, else 0
    static constexpr double surely = 1 - 0x1p-36;  // exp and log are not quite monotonic

    // Not inlined: a tile would hold two dozen copies.
    __attribute__((noinline)) Doubles term(Doubles a, Doubles b) const {
        Doubles base = abs(a - b), power = broadcast(1.0);
        if (!whole_p) return base < 0x1p-1022 ? Doubles{} : exp(p * log(base));
        for (int bits = whole_p; bits > 1; bits /= 2, base *= base)
            if (bits & 1) power *= base;
        return power * base;
    }
    MLK_INLINE double cutoff(double limit) const { return __builtin_pow(limit * (1 + 0x1p-40), p) + 0x1p-1020; }
    __attribute__((noinline)) Doubles finish(Doubles sum, double, Doubles) const {
        for (int i = 0; i < lanes<double>; ++i) sum[i] = __builtin_pow(sum[i], 1 / p);
        return sum;
    }
};

struct InnerProduct : PlainSum {
    MLK_INLINE Doubles term(Doubles a, Doubles b) const { return a * b; }
    MLK_INLINE Doubles finish(Doubles sum, double, Doubles) const { return 0.0 - sum; }
};

struct Cosine : InnerProduct {
    MLK_INLINE Doubles finish(Doubles sum, double square, Doubles squares) const {
        // One root makes a row's distance to itself exactly 0; two serve where the product leaves the range.
        const Doubles product = square * squares;
        Doubles lengths = square_root(product);
        if (at_most(product, broadcast(0x1p-1000)) | at_most(broadcast(0x1p1000), product)) {
            const Doubles apart = squares == square ? squares : __builtin_sqrt(square) * square_root(squares);
            lengths = ((product <= 0x1p-1000) | (product >= 0x1p1000)) ? apart : lengths;
        }
        const Doubles cosine = lengths == 0 ? Doubles{} : sum / lengths;
        return min(broadcast(2.0), max(Doubles{}, 1 - cosine));
    }
    static constexpr bool reads_squares = true;
};

// Euclidean distance as |a|^2 + |b|^2 - 2 a.b, in half the time. It is NaN where that cancels 16 bits or more.
struct Expanded : InnerProduct {
    MLK_INLINE Doubles finish(Doubles sum, double square, Doubles squares) const {
        const Doubles size = square + squares, rest = size - 2 * sum;
        return square_root(rest > 0x1p-16 * size ? rest : broadcast(-1.0));
    }
    static constexpr bool reads_squares = true;
};

template <class Body>
MLK_INLINE auto with_metric(const Metric& metric, Body body) {
    switch (metric.kind) {
        case EUCLIDEAN: return body(Euclidean{});
        case MANHATTAN: return body(Manhattan{});
        case CHEBYSHEV: return body(Chebyshev{});
        case COSINE: return body(Cosine{});
        case INNER_PRODUCT: return body(InnerProduct{});
        case EXPANDED: return body(Expanded{});
        default: return body(Minkowski{{}, metric.p, metric.p <= 64 && metric.p == int(metric.p) ? int(metric.p) : 0});
    }
}

}  // namespace
}  // namespace mlk
