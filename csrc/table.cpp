// Compiled once per instruction set, with -DMLK_ISA=<name of a header in simd/>.
//
// The table is the object's only external symbol. All else sits in anonymous namespaces, or the
// linker would merge the copies and baseline code could end up calling AVX-512.
#include "attention.h"
#include "depthwise.h"
#include "descent.h"
#include "distance.h"
#include "elementwise.h"
#include "gaussian.h"
#include "gemm.h"
#include "histogram.h"
#include "indirect.h"
#include "losses.h"
#include "moments.h"
#include "nearest.h"
#include "norms.h"
#include "online.h"
#include "pack.h"
#include "pooling.h"
#include "relayout.h"
#include "scan.h"
#include "screen.h"
#include "shadow.h"
#include "svm.h"
#include "widen.h"
#include "winners.h"
#include "winograd.h"

#define MLK_JOIN(a, b) a##b
#define MLK_TABLE(isa) MLK_JOIN(isa, _table)

namespace mlk {

extern constexpr Table MLK_TABLE(MLK_ISA) = {
    MLK_QUOTE(MLK_ISA),
    tile_rows,
    MLK_VECTOR_BYTES,
    panel_bytes,
    most_sorted,
    query_levels,
    reference_bias,
    pack,
    widen_row,
    multiply,
    multiply_streams,
    multiply_dots,
    largest_magnitude,
    row_ranges,
    bits_at_most,
    count_at_most,
    bound_kth,
    count_below,
    add_row,
    total,
    distances_to_panels,
    distances_to_rows,
    distances_to_columns,
    distances_to_boxes,
    add_products,
    finish_distances,
    row_squares,
    insert_sorted,
    nearest_box,
    encode,
    screen,
    gather_codes,
    gather_floats,
    find_rivals,
    pair_sums,
    sparse_products,
    add_deviations,
    mean_of_sums,
    add_moments,
    whiten,
    log_density,
    softmax_columns,
    gather_box,
    scatter_box,
    multiply_indirect,
    multiply_past_zeros,
    spread_tiles,
    collect_tiles,
    depthwise,
    depthwise_gradient,
    widen_rows,
    softmax_step,
    softmax_gradient,
    score_few,
    scale_rows,
    apply_kernel,
    add_rows,
    smo_update,
    smo_partner,
    measure_loss,
    fix_slopes,
    count_bins,
    accumulate_bins,
    choose_cut,
    descend,
    sweep_units,
    first_least,
    spread_rate,
    move_and_cast,
    score_shadows,
    list_least,
    map_values,
    sum_channels,
    scale_channels,
    normalise_row,
    softmax_row,
    pool_windows,
    deviations_by_column,
    measure_residuals,
};

}  // namespace mlk
