// All that Cython sees of csrc/: a few plain structs and one table of loops per instruction set.
// The loops are single-threaded and allocate nothing. mlkernels/_core/_table.pxd mirrors this file.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace mlk {

using Size = ptrdiff_t;

// A view of float32 or float64 values. Steps count elements, and may be zero or negative.
struct Matrix {
    char* data;
    Size rows, cols;
    Size row_step, col_step;
    bool is_double;
};

// The right-hand side of a tile, packed into panels whose rows are `Table::panel_bytes` long.
struct Panels {
    const char* data;
    Size panel_step;  // in elements
};

enum MetricKind { EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, INNER_PRODUCT };

struct Metric {
    MetricKind kind;
    double p;  // Minkowski's exponent
};

// One side of an exact distance. A distance above `limit` may be reported as infinity.
struct Query {
    const double* values;
    double square;  // |values|^2, which only cosine reads
    double limit;
};

// How rows become codes: y = x * scale - centre, rounded to `levels` steps on each side of zero
// and stored as bytes with `bias` added, or rounded to float32 if `levels` is 0.
struct Codebook {
    const double* centre;
    int levels, bias;
};

// What a row's code leaves out: y is within `error` of step * code, whose squared length is `square`.
struct Coding {
    float step, square, error;
    int32_t sum;  // of the codes, without the bias
};

// Coded reference rows in panels, and three terms per row, all padded to whole panels.
struct CodedRows {
    const char* panels;
    const float *step, *error, *offset;
    Size rows, words;  // a word is one float32 or four bytes
    bool is_bytes;
};

// One query's screen. With product = step * (code . code), a reference row passes if
//     offset + error_weight * error + product_weight * product <= limit
// and is then appended to `rows` and `products`, which have room for a panel beyond `pause_at`.
struct Gate {
    float error_weight, product_weight, limit;
    int32_t start;  // of the integer sum; cancels the bias of the reference codes
    Size count, pause_at;
    int64_t* rows;
    float* products;
};

enum {
    box_fan = 16,  // the children of a kd-tree node, whose boxes are measured together
    most_streamed_rows = 12,
};

struct Table {
    const char* name;
    int tile_rows, panel_bytes, most_sorted;
    int query_levels, reference_bias;  // of byte codes; 0 levels where there is no byte product

    // pack.h
    Panels (*pack)(const Matrix& b, bool as_double, char* out);
    void (*widen_row)(const Matrix& x, Size row, double* out);

    // gemm.h
    void (*multiply)(const Matrix& a, const Panels& b, const Matrix& c, bool accumulate);
    void (*multiply_streams)(const Matrix& a, const Matrix& b, const Matrix& c);
    void (*multiply_dots)(const Matrix& a, const Matrix& b, const Matrix& c);

    // scan.h
    double (*largest_magnitude)(const Matrix& x);
    void (*row_ranges)(const Matrix& x, double* out, Size out_step);
    uint64_t (*bits_at_most)(const double* values, Size count, double limit);
    Size (*count_at_most)(const Matrix& row, double limit);
    float (*bound_kth)(const float* values, Size count, Size k, float known);

    // distance.h; `squares` holds |row|^2 for cosine and is otherwise unread
    void (*distances_to_panels)(const Metric&, const Query* queries, const Panels& b, Size depth,
                                const double* squares, const Matrix& out);
    void (*distances_to_rows)(const Metric&, const Query&, const Matrix& x, const double* squares,
                              const int64_t* rows, Size count, double* out);
    uint64_t (*distances_to_columns)(const Metric&, const Query&, const Matrix& columns, double* out);
    void (*distances_to_boxes)(const Metric&, const Query&, const double* boxes, Size depth, double* out);
    void (*add_products)(double* sums, double factor, const double* values, Size count);
    void (*finish_distances)(const Metric&, const Query&, const double* squares, Size count, double* sums);
    void (*row_squares)(const Matrix& x, double* out);

    // nearest.h
    void (*insert_sorted)(double* list_distances, int64_t* list_rows, Size k, const double* distances,
                          const int64_t* rows, uint64_t chosen);
    int (*nearest_box)(const double* distances, uint64_t open, double limit);

    // screen.h
    Coding (*encode)(const Codebook&, const Matrix& x, Size row, double scale, float* centred, char* code);
    Size (*screen)(const char* codes, Gate* gates, Size n_gates, const CodedRows&, Size first, Size last);
};

// The tables that this CPU can run, best first, and then a null pointer.
const Table* const* usable_tables();

}  // namespace mlk
