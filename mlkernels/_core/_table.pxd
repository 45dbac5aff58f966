# Mirrors csrc/table.h, which documents the fields.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libcpp cimport bool as cpp_bool


cdef extern from "table.h" namespace "mlk" nogil:
    ctypedef Py_ssize_t Size

    cdef struct Matrix:
        char* data
        Size rows, cols
        Size row_step, col_step
        bint is_double

    cdef struct Panels:
        const char* data
        Size panel_step

    cdef enum MetricKind:
        EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, INNER_PRODUCT, EXPANDED

    cdef struct Metric:
        MetricKind kind
        double p

    cdef struct Query:
        const double* values
        double square
        double limit

    cdef struct Codebook:
        const double* centre
        int levels, bias

    cdef struct Coding:
        float step, square, error
        int32_t sum

    cdef struct CodedRows:
        const char* panels
        const float* step
        const float* error
        const float* offset
        Size rows, words
        bint is_bytes

    cdef struct Gate:
        float error_weight, product_weight, limit
        int32_t start
        Size count, pause_at
        int64_t* rows
        float* products

    cdef struct CodedCentres:
        const char* codes
        const Coding* codings
        Size count, words
        bint is_bytes
        float slack, floor, worst_error, worst_share

    cdef struct RowPanel:
        float* words
        float* step
        float* square
        float* error

    cdef struct Rival:
        Size centre
        uint64_t lanes

    cdef struct Entry:
        int64_t row, group
        double weight

    cdef struct Totals:
        double weight, square, weight_moved, square_moved

    cdef struct BoxAxis:
        Size size, outer_step, inner_step

    cdef struct Box:
        char* outer
        char* inner
        BoxAxis[3] axes
        Size channels, channel_step
        bint is_double

    cdef struct Ending:
        const char* bias
        bint clamps
        double low, high

    cdef struct Lines:
        const char** next
        const char** end

    cdef struct Indirect:
        const char* a
        const Size* rows
        const Size* terms
        Size count, depth
        const char* b
        const char* ahead
        Size b_step, width
        char* out
        const Size* out_rows
        Lines* lines
        bint accumulates, is_double

    cdef struct Tiles:
        char* pixels
        const Size* offsets
        Size count, row_step, col_step, channels
        char* points
        Size tile_step, point_step
        int side
        bint is_planar, is_double

    cdef struct Extent:
        int rows, cols

    cdef struct Patch:
        char* data
        Size rows, cols, row_step, col_step, top, left

    cdef struct Depthwise:
        Patch x, y
        char* taps
        Size tap_rows, tap_cols, tap_step, row_stride, col_stride, channels
        bint is_double, fetches_ahead

    cdef enum Storage:
        NATIVE, FLOAT16, BFLOAT16, BOOLEAN

    cdef struct Stored:
        char* data
        Size rows, cols, row_step, col_step
        Storage storage

    cdef struct Scores:
        char* values
        const char* bias
        Size first_key, n_keys, n_queries, step
        const int32_t* starts
        const int32_t* ends
        const uint32_t* seeds
        int32_t least_draw
        char* tops
        char* totals
        bint is_double

    cdef enum KernelKind:
        LINEAR, POLYNOMIAL, RBF, SIGMOID, PRECOMPUTED, RBF_OF_DISTANCES

    cdef struct Kernel:
        KernelKind kind
        double gamma, coef0
        int64_t degree

    cdef struct Variables:
        double* slopes
        double* up_bars
        double* down_bars
        Size first, end

    cdef struct Extremes:
        double highest, lowest
        Size highest_at

    cdef enum LossKind:
        SQUARED, PINBALL, POISSON, GAMMA, LOGISTIC, SOFTMAX

    cdef struct Loss:
        LossKind kind
        double under, over

    cdef struct Predictions:
        const double* raw
        const double* targets
        const double* weights
        Size count, n_classes, step

    cdef struct Slopes:
        double gradient, hessian

    cdef struct Sums:
        int64_t gradient, tally

    cdef struct Judge:
        Sums total
        int count_bits, direction
        double unit_hessian, l2, least_count, least_hessian, low, high

    cdef struct Choice:
        double score
        Size at

    cdef struct Fork:
        double threshold
        float narrow_threshold
        uint64_t[4] subset
        int32_t feature, left, right
        bint missing_goes_right, is_categorical

    cdef struct Sweep:
        double* strips
        double* rates
        double* distances
        double* last
        double* next
        Size width
        MetricKind kind

    cdef struct Neighbourhood:
        const double* places
        Size step, winner
        double[3] periods
        double sigma, rate
        bint is_bubble

    cdef struct Shadow:
        float* values
        const double* anchor
        double scale
        Size width, pitch
        bint is_by_unit, is_manhattan

    cdef enum Activation:
        IDENTITY, RELU, LOGISTIC_CURVE, TANH, GELU, GELU_BY_TANH

    cdef enum Operation:
        ACTIVATE, ACTIVATION_GRADIENT, DROP_OUT, DESCEND, DESCEND_BY_SQUARES, ADAM,
        ADD_AND_ACTIVATE, RNN_CELL, RNN_GRADIENT, GRU_CELL, GRU_GRADIENT

    cdef struct Mapped:
        Operation operation
        Activation activation
        char* arrays[11]
        Size count
        double[9] settings
        uint64_t key
        bint is_double

    cdef struct Channels:
        const char* x
        const char* dy
        const char* factors
        Size first, end, length, n_channels
        bint are_adjacent, is_double

    cdef struct Normed:
        const char* x
        const char* dy
        const char* weight
        char* bias
        char* means
        char* scales
        char* out
        Size width
        double eps
        bint is_double

    cdef struct LogTotal:
        double top, rest

    cdef struct Windows:
        const char* x
        char* out
        int64_t* places
        Size count, step, rows, cols, row_step, col_step
        Size first_place, place_step, place_row_step, place_col_step
        double divisor
        bint is_double

    cdef enum:
        most_block_rows, box_fan, most_streamed_rows, most_band_features, rows_ahead, bin_pitch, strip_units

    cdef cppclass Table:
        const char* name
        int tile_rows, vector_bytes, panel_bytes, most_sorted
        int query_levels, reference_bias

        Panels pack(const Matrix& b, bint as_double, char* out) const
        void widen_row(const Matrix& x, Size row, double* out) const

        void multiply(const Matrix& a, const Panels& b, const Matrix& c, bint accumulate) const
        void multiply_streams(const Matrix& a, const Matrix& b, const Matrix& c) const
        void multiply_dots(const Matrix& a, const Matrix& b, const Matrix& c) const

        double largest_magnitude(const Matrix& x) const
        void row_ranges(const Matrix& x, double* out, Size out_step) const
        uint64_t bits_at_most(const double* values, Size count, double limit) const
        Size count_at_most(const Matrix& row, double limit) const
        float bound_kth(const float* values, Size count, Size k, float known) const
        void count_below(const int32_t* keys, Size count, int32_t* places) const
        void add_row(const Matrix& row, char* sums) const
        double total(const double* values, Size count) const

        void distances_to_panels(
            const Metric&, const Query* queries, const Panels& b, Size depth, const double* squares, bint were_floats,
            const Matrix& out
        ) const
        void distances_to_rows(
            const Metric&, const Query&, const Matrix& x, const double* squares, const int64_t* rows,
            Size count, double* out
        ) const
        uint64_t distances_to_columns(const Metric&, const Query&, const Matrix& columns, double* out) const
        void distances_to_boxes(
            const Metric&, const Query&, const double* boxes, Size depth, double* out
        ) const
        void add_products(double* sums, double factor, const double* values, Size count) const
        void finish_distances(
            const Metric&, const Query&, const double* squares, Size count, double* sums
        ) const
        void row_squares(const Matrix& x, double* out) const

        void insert_sorted(
            double* list_distances, int64_t* list_rows, Size k, const double* distances, const int64_t* rows,
            uint64_t chosen
        ) const
        int nearest_box(const double* distances, uint64_t open, double limit) const

        Coding encode(
            const Codebook&, const Matrix& x, Size row, double scale, float* centred, char* code
        ) const
        Size screen(
            const char* codes, Gate* gates, Size n_gates, const CodedRows&, Size first, Size last
        ) const

        void gather_codes(const Matrix& codes, const int64_t* rows, Size count, const RowPanel& out) const
        void gather_floats(
            const Matrix& x, const int64_t* rows, Size count, double scale, const double* row_scales,
            const double* centre, const RowPanel& out
        ) const
        Size find_rivals(
            const CodedCentres&, const RowPanel& x, Size count, float* reach, int32_t* winners, float* gaps,
            float* scores, Rival* rivals
        ) const
        void pair_sums(
            bint is_product, const Matrix& x, const int64_t* rows, const double* centres, const int32_t* numbers,
            Size count, bint in_order, double* out
        ) const
        void sparse_products(
            const double* values, const int64_t* columns, Size count, const Matrix& b, double* out
        ) const

        void add_deviations(
            const Matrix& x, const double* row_scales, const Entry* entries, Size count, const double* anchors,
            double* sums, Size step, Totals* totals
        ) const
        void mean_of_sums(
            const double* sums, Size count, Size step, double weight, const double* anchor, Size width, double* mean,
            double* shift_square, double* mean_square
        ) const
        double add_moments(
            const Matrix& block, const double* weights, double least, const double* anchor, double* first,
            const Matrix& second, double* scratch
        ) const

        void whiten(
            double* panels, Size count, Size d, const double* mean, const double* factor, double* scratch
        ) const
        void log_density(
            const double* panels, Size count, Size d, const double* mean, const double* factor, bint is_diagonal,
            double constant, double* scratch, double* out
        ) const
        void softmax_columns(const Matrix& logits, const double* weights, double* log_totals, int64_t* winners) const

        void gather_box(const Box&) const
        void scatter_box(const Box&) const
        void multiply_indirect(const Indirect&, const Ending&) const
        void multiply_past_zeros(const Indirect&) const
        void spread_tiles(const Tiles&) const
        bint collect_tiles(const Tiles&, const Extent* extents, const Ending&, cpp_bool* failed) const
        void depthwise(const Depthwise&, const Ending&) const
        void depthwise_gradient(const Depthwise&) const

        bint widen_rows(const Stored& x, bint as_double, char* out, Size pitch) const
        bint softmax_step(const Scores&, char* factors) const
        void softmax_gradient(const Scores&, char* slopes, const char* offsets, double scale, double boost) const
        void score_few(
            const char* queries, Size n_queries, const Matrix& keys, char* out, Lines* lines, Size lines_per_key
        ) const
        void scale_rows(const Matrix& x, const char* factors, bint by_row) const

        void apply_kernel(const Kernel&, double square, const double* squares, double* values, Size count) const
        void add_rows(double* sums, const double* const* rows, const double* factors, Size n_rows, Size count) const
        Extremes smo_update(const Variables&, const double* up_row, const double* down_row, double step) const
        Size smo_partner(
            const Variables&, const double* up_row, const double* diagonal, Size up, double least_curvature
        ) const

        double measure_loss(const Loss&, const Predictions&, bint wants_value, Slopes* out, Slopes* totals) const
        Sums fix_slopes(Slopes* slopes, Size count, Slopes units, int count_bits) const
        void count_bins(
            const uint8_t* bins, Size width, const Sums* of_rows, const uint16_t* rows, Size count, Sums* histogram
        ) const
        void accumulate_bins(Sums* counted, Size count, Sums* out, Sums* sibling) const
        Choice choose_cut(const Judge&, const Sums* running, Size count, Sums extra) const
        void descend(
            const Fork* forks, Size count, int32_t first_leaf, const char* panel, bint is_double, int32_t* leaves
        ) const

        void sweep_units(const Sweep&, Size first, Size end) const
        Size first_least(const double* values, Size count) const
        void spread_rate(const Neighbourhood&, Size first, Size end, double* rates) const

        float move_and_cast(
            const Shadow&, double* values, const double* towards, double rate, float* out, Size step
        ) const
        void score_shadows(const Shadow&, const float* x, Size first, Size end, float* scores) const
        Size list_least(const Shadow&, const float* scores, Size count, float floor, int64_t* out) const

        void map_values(const Mapped&) const
        void sum_channels(const Channels&, double* sums) const
        void scale_channels(const Channels&, char* out) const
        void normalise_row(const Normed&, Size row) const
        LogTotal softmax_row(const Matrix& x, Size row, double factor, char* out) const
        void pool_windows(const Windows&) const

        void deviations_by_column(const Matrix& x, const double* centre, const Matrix& out) const
        double measure_residuals(
            const Loss&, const Predictions&, const Matrix& scores, const double* intercepts, Slopes* room,
            double* totals
        ) const

    const Table* const* usable_tables()


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t)
    int count_bits "__builtin_popcountll"(uint64_t)
    void prefetch "__builtin_prefetch"(const void*)


# The table in use, fixed at import.
cdef const Table* table
