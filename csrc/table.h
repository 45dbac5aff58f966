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

enum MetricKind { EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, INNER_PRODUCT, EXPANDED };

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

// Centres as codes end to end, with what bounds their errors; see winners.h.
struct CodedCentres {
    const char* codes;
    const Coding* codings;
    Size count, words;
    bool is_bytes;
    float slack, floor, worst_error, worst_share;
};

// One panel of coded rows, and the terms of its lanes. Only byte codes have a step.
struct RowPanel {
    float *words, *step, *square, *error;
};

// A centre, and a bit for each row of a panel that it may be nearest to.
struct Rival {
    Size centre;
    uint64_t lanes;
};

// A row that joins a group or, with a negative weight, leaves it.
struct Entry {
    int64_t row, group;
    double weight;
};

// A group's sums of weight and of weight * |deviation|^2, and the same with no entry negative.
struct Totals {
    double weight, square, weight_moved, square_moved;
};

// Three axes of pixels, as they lie in an array (outer) and in scratch (inner), where channels are adjacent.
struct BoxAxis {
    Size size, outer_step, inner_step;
};

struct Box {
    char *outer, *inner;
    BoxAxis axes[3];
    Size channels, channel_step;
    bool is_double;
};

// What is done to a finished sum. The bias, one per channel, may be null.
struct Ending {
    const char* bias;
    bool clamps;
    double low, high;
};

// Cache lines to fetch while a product runs. There are `depth` more entries after the end.
struct Lines {
    const char **next, **end;
};

// See indirect.h. Offsets count elements. With no `out_rows`, the rows of the output are `b_step` apart.
struct Indirect {
    const char* a;
    const Size *rows, *terms;
    Size count, depth;
    const char *b, *ahead;  // one panel, and the one that will be wanted next
    Size b_step, width;
    char* out;
    const Size* out_rows;
    Lines* lines;
    bool accumulates, is_double;
};

// Squares of side x side pixels, or single rows if not planar, and their 36 or 6 Winograd points.
struct Tiles {
    char* pixels;
    const Size* offsets;
    Size count, row_step, col_step, channels;
    char* points;
    Size tile_step, point_step;
    int side;
    bool is_planar, is_double;
};

struct Extent {
    int rows, cols;
};

// The part of a window that lies inside its image, which starts `top` rows and `left` columns in.
struct Patch {
    char* data;
    Size rows, cols, row_step, col_step, top, left;
};

struct Depthwise {
    Patch x, y;
    char* taps;
    Size tap_rows, tap_cols, tap_step, row_stride, col_stride, channels;
    bool is_double, fetches_ahead;
};

// NATIVE is the type of the arithmetic, whichever that is.
enum Storage { NATIVE, FLOAT16, BFLOAT16, BOOLEAN };

struct Stored {
    char* data;
    Size rows, cols, row_step, col_step;
    Storage storage;
};

// A block of scores, [key][query] with keys `step` apart, and what is known of its queries, a lane each.
struct Scores {
    char* values;
    const char* bias;  // laid out like the values, or null
    Size first_key, n_keys, n_queries, step;
    const int32_t *starts, *ends;  // of the keys that each query may look at; null for all of the block's
    const uint32_t* seeds;         // null for no dropout
    int32_t least_draw;            // of 2^31, for a pair to be kept
    char *tops, *totals;
    bool is_double;
};

enum KernelKind { LINEAR, POLYNOMIAL, RBF, SIGMOID, PRECOMPUTED, RBF_OF_DISTANCES };

struct Kernel {
    KernelKind kind;
    double gamma, coef0;
    int64_t degree;
};

// A run of whole vectors of SMO's variables. A bar is infinite where a variable cannot move that way, and else 0.
struct Variables {
    double *slopes, *up_bars, *down_bars;
    Size first, end;
};

struct Extremes {
    double highest, lowest;
    Size highest_at;
};

enum LossKind { SQUARED, PINBALL, POISSON, GAMMA, LOGISTIC, SOFTMAX };

struct Loss {
    LossKind kind;
    double under, over;  // the pinball's slopes
};

// Some rows' raw predictions, with classes `step` apart, and their targets. The weights may be null.
struct Predictions {
    const double *raw, *targets, *weights;
    Size count, n_classes, step;
};

struct Slopes {
    double gradient, hessian;
};

// Slopes in fixed point, added up. The low bits of the tally count rows, and the others hold the hessian.
struct Sums {
    int64_t gradient, tally;
};

// What the cuts of a node are scored by, in the units of its sums. A direction of 1 or -1 orders the two values.
struct Judge {
    Sums total;
    int count_bits, direction;
    double unit_hessian, l2, least_count, least_hessian, low, high;
};

struct Choice {
    double score;
    Size at;
};

// A split of a small tree. Each subtree goes by the number of its leftmost leaf.
struct Fork {
    double threshold;
    float narrow_threshold;  // rounded down, so that it parts float32 values alike
    uint64_t subset[4];  // of the categories that go right
    int32_t feature, left, right;
    bool missing_goes_right, is_categorical;
};

// Units in strips, [strip][feature][unit], with a rate and a distance each; and the two rows of a step.
struct Sweep {
    double *strips, *rates, *distances, *last, *next;
    Size width;
    MetricKind kind;
};

// Three coordinates of each unit, `step` apart. A period is infinite unless the map is a torus.
struct Neighbourhood {
    const double* places;
    Size step, winner;
    double periods[3], sigma, rate;
    bool is_bubble;
};

// Units as (w - anchor) * scale, either unit by unit or feature by feature, padded with zeros to 16 each way.
struct Shadow {
    float* values;
    const double* anchor;
    double scale;
    Size width, pitch;
    bool is_by_unit, is_manhattan;
};

enum Activation { IDENTITY, RELU, LOGISTIC_CURVE, TANH, GELU, GELU_BY_TANH };

enum Operation {
    ACTIVATE, ACTIVATION_GRADIENT, DROP_OUT, DESCEND, DESCEND_BY_SQUARES, ADAM,
    ADD_AND_ACTIVATE, RNN_CELL, RNN_GRADIENT, GRU_CELL, GRU_GRADIENT
};

// elementwise.h says what each operation's arrays and settings are.
struct Mapped {
    Operation operation;
    Activation activation;
    char* arrays[11];
    Size count;
    double settings[9];
    uint64_t key;
    bool is_double;
};

// Some lines of a batch. A line holds one value of each channel if those are adjacent, and otherwise one channel's.
struct Channels {
    const char *x, *dy, *factors;
    Size first, end, length, n_channels;
    bool are_adjacent, is_double;
};

// The rows of a layer norm. A scale is one over a standard deviation.
struct Normed {
    const char *x, *dy, *weight;
    char *bias, *means, *scales, *out;
    Size width;
    double eps;
    bool is_double;
};

// A logarithm in two parts, the first of which is exact.
struct LogTotal {
    double top, rest;
};

// Windows `step` apart, of rows x cols taps. A place is a pixel's number in its image.
struct Windows {
    const char* x;
    char* out;
    int64_t* places;
    Size count, step, rows, cols, row_step, col_step;
    Size first_place, place_step, place_row_step, place_col_step;
    double divisor;
    bool is_double;
};

enum {
    most_block_rows = 256,  // in add_moments
    box_fan = 16,  // the children of a kd-tree node, whose boxes are measured together
    most_streamed_rows = 12,
    strip_units = 8,
    most_band_features = 16, rows_ahead = 16,  // in count_bins
    bin_pitch = 276,  // sums between its features; at 256 their first bins would compete for the same sets of L1
};

struct Table {
    const char* name;
    int tile_rows, vector_bytes, panel_bytes, most_sorted;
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
    void (*count_below)(const int32_t* keys, Size count, int32_t* places);
    void (*add_row)(const Matrix& row, char* sums);
    double (*total)(const double* values, Size count);

    // distance.h; `squares` holds |row|^2 for cosine and is otherwise unread
    void (*distances_to_panels)(const Metric&, const Query* queries, const Panels& b, Size depth,
                                const double* squares, bool were_floats, const Matrix& out);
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

    // winners.h
    void (*gather_codes)(const Matrix& codes, const int64_t* rows, Size count, const RowPanel& out);
    void (*gather_floats)(const Matrix& x, const int64_t* rows, Size count, double scale, const double* row_scales,
                          const double* centre, const RowPanel& out);
    Size (*find_rivals)(const CodedCentres&, const RowPanel& x, Size count, float* reach, int32_t* winners,
                        float* gaps, float* scores, Rival* rivals);
    void (*pair_sums)(bool is_product, const Matrix& x, const int64_t* rows, const double* centres,
                      const int32_t* numbers, Size count, bool in_order, double* out);
    void (*sparse_products)(const double* values, const int64_t* columns, Size count, const Matrix& b, double* out);

    // moments.h
    void (*add_deviations)(const Matrix& x, const double* row_scales, const Entry* entries, Size count,
                           const double* anchors, double* sums, Size step, Totals* totals);
    void (*mean_of_sums)(const double* sums, Size count, Size step, double weight, const double* anchor, Size width,
                         double* mean, double* shift_square, double* mean_square);
    double (*add_moments)(const Matrix& block, const double* weights, double least, const double* anchor,
                          double* first, const Matrix& second, double* scratch);

    // gaussian.h
    void (*whiten)(double* panels, Size count, Size d, const double* mean, const double* factor, double* scratch);
    void (*log_density)(const double* panels, Size count, Size d, const double* mean, const double* factor,
                        bool is_diagonal, double constant, double* scratch, double* out);
    void (*softmax_columns)(const Matrix& logits, const double* weights, double* log_totals, int64_t* winners);

    // relayout.h, indirect.h, winograd.h, depthwise.h
    void (*gather_box)(const Box&);
    void (*scatter_box)(const Box&);
    void (*multiply_indirect)(const Indirect&, const Ending&);
    void (*multiply_past_zeros)(const Indirect&);
    void (*spread_tiles)(const Tiles&);
    bool (*collect_tiles)(const Tiles&, const Extent* extents, const Ending&, bool* failed);
    void (*depthwise)(const Depthwise&, const Ending&);
    void (*depthwise_gradient)(const Depthwise&);

    // widen.h, attention.h
    bool (*widen_rows)(const Stored& x, bool as_double, char* out, Size pitch);
    bool (*softmax_step)(const Scores&, char* factors);
    void (*softmax_gradient)(const Scores&, char* slopes, const char* offsets, double scale, double boost);
    void (*score_few)(const char* queries, Size n_queries, const Matrix& keys, char* out, Lines* lines,
                      Size lines_per_key);
    void (*scale_rows)(const Matrix& x, const char* factors, bool by_row);

    // svm.h
    void (*apply_kernel)(const Kernel&, double square, const double* squares, double* values, Size count);
    void (*add_rows)(double* sums, const double* const* rows, const double* factors, Size n_rows, Size count);
    Extremes (*smo_update)(const Variables&, const double* up_row, const double* down_row, double step);
    Size (*smo_partner)(const Variables&, const double* up_row, const double* diagonal, Size up,
                        double least_curvature);

    // losses.h, histogram.h, descent.h
    double (*measure_loss)(const Loss&, const Predictions&, bool wants_value, Slopes* out, Slopes* totals);
    Sums (*fix_slopes)(Slopes* slopes, Size count, Slopes units, int count_bits);
    void (*count_bins)(const uint8_t* bins, Size width, const Sums* of_rows, const uint16_t* rows, Size count,
                       Sums* histogram);
    void (*accumulate_bins)(Sums* counted, Size count, Sums* out, Sums* sibling);
    Choice (*choose_cut)(const Judge&, const Sums* running, Size count, Sums extra);
    void (*descend)(const Fork* forks, Size count, int32_t first_leaf, const char* panel, bool is_double,
                    int32_t* leaves);

    // online.h
    void (*sweep_units)(const Sweep&, Size first, Size end);
    Size (*first_least)(const double* values, Size count);
    void (*spread_rate)(const Neighbourhood&, Size first, Size end, double* rates);

    // shadow.h
    float (*move_and_cast)(const Shadow&, double* values, const double* towards, double rate, float* out, Size step);
    void (*score_shadows)(const Shadow&, const float* x, Size first, Size end, float* scores);
    Size (*list_least)(const Shadow&, const float* scores, Size count, float floor, int64_t* out);

    // elementwise.h, norms.h, pooling.h
    void (*map_values)(const Mapped&);
    void (*sum_channels)(const Channels&, double* sums);
    void (*scale_channels)(const Channels&, char* out);
    void (*normalise_row)(const Normed&, Size row);
    LogTotal (*softmax_row)(const Matrix& x, Size row, double factor, char* out);
    void (*pool_windows)(const Windows&);

    // Linear models
    void (*deviations_by_column)(const Matrix& x, const double* centre, const Matrix& out);
    double (*measure_residuals)(const Loss&, const Predictions&, const Matrix& scores, const double* intercepts,
                                Slopes* room, double* totals);
};

// The tables that this CPU can run, best first, and then a null pointer.
const Table* const* usable_tables();

}  // namespace mlk
