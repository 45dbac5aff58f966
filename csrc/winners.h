// Which of many centres is nearest to each row, with one row per lane.
//
// A centre's score is |c~|^2 - 2 x~.c~, which is a^2 - L^2 for a = |x~ - c~| and L = |x~|. Codes and
// their errors e are as in mlkernels/neighbors/_bounds.pxd: the true distance is within e(x) + e(c)
// of a. Since |c~| <= L + a, two bounds need nothing of the centre itself, and so keep its order:
//     rounding moves a^2 by at most slack (5 L^2 + 4 a^2),
//     e(c) <= min(worst_error, worst_share (L + a)).
#pragma once

#include "distance.h"

namespace mlk {
namespace {

// Fills a panel from word(row, k, n), a vector of up to n words of a row. Spare lanes repeat the last row.
template <class Words>
MLK_INLINE void gather_panel(const int64_t* rows, Size count, Size words, float* panel, Words word) {
    constexpr int N = lanes<float>;
    for (Size first = 0; first < panel_width<float>; first += N)
        for_vectors<N>(words, [&](Size k, Size n) MLK_LAMBDA {
            Floats square[N];
            MLK_UNROLL for (int i = 0; i < N; ++i) square[i] = word(rows[min(first + i, count - 1)], k, n);
            transpose(square);
            MLK_UNROLL for (int i = 0; i < N; ++i)
                if (i < n) store(panel + (k + i) * panel_width<float> + first, square[i]);
        });
}

// Packs up to a panel of rows of byte codes, four to a float32 word.
void gather_codes(const Matrix& codes, const int64_t* rows, Size count, const RowPanel& out) {
    const float* data = reinterpret_cast<const float*>(codes.data);
    const Size step = codes.row_step;
    gather_panel(rows, count, codes.cols, out.words, [=](Size row, Size k, Size n) MLK_LAMBDA {
        // Rows mostly come in order, and sixteen short streams defeat the hardware prefetcher.
        __builtin_prefetch(data + (row + 2 * lanes<float>) * step + k, 0, 2);
        return load(data + row * step + k, n);
    });
}

// Packs -2 y for y = x * scale * row_scales[row] - centre, and sets the squares of y.
void gather_floats(const Matrix& any_x, const int64_t* rows, Size count, double scale, const double* row_scales,
                   const double* centre, const RowPanel& out) {
    constexpr int N = lanes<double>;
    const Matrix x = any_x;
    with_type(x, [&](const auto* data) MLK_LAMBDA {
        gather_panel(rows, count, x.cols, out.words, [=](Size row, Size k, Size n) MLK_LAMBDA {
            const Doubles factor = broadcast(-2 * (row_scales ? scale * row_scales[row] : scale));
            const auto half = [&](Size at, Size left) MLK_LAMBDA {
                return multiply_add(load_as<double>(data + row * x.row_step + at, left), factor,
                                    2 * load(centre + at, left));
            };
            return narrow(half(k, n), n > N ? half(k + N, n - N) : Doubles{});
        });
    });
    Floats squares[tile_vectors] = {};
    for (Size k = 0; k < x.cols; ++k)
        MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
            const Floats y = load(out.words + k * panel_width<float> + v * lanes<float>);
            squares[v] = multiply_add(y, y, squares[v]);
        }
    MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
        store(out.square + v * lanes<float>, 0.25f * squares[v]);
        store(out.error + v * lanes<float>, 0x1p-21f * square_root(squares[v]));
    }
}

// The two lowest scores of each lane so far, and the centre with the lowest.
struct Leaders {
    Floats best[tile_vectors], second[tile_vectors];
    Ints winner[tile_vectors];
};

template <class Word, class Step>
__attribute__((noinline)) void score_centres(Step step, const CodedCentres centres, const RowPanel x, float* scores,
                                             Leaders& leaders) {
    constexpr bool is_bytes = std::is_integral_v<Word>;
    for (Size first = 0; first < centres.count; first += tile_rows, scores += tile_rows * panel_width<float>)
        with_constant<tile_rows>(centres.count - first, [&](auto n_rows) MLK_LAMBDA {
            constexpr int Rows = n_rows;
            const Word* left = reinterpret_cast<const Word*>(centres.codes) + first * centres.words;
            const Coding* coding = centres.codings + first;
            tile<Rows, tile_vectors>(
                [&](int r, Size k) MLK_LAMBDA { return left[r * centres.words + k]; },
                reinterpret_cast<const Word*>(x.words), panel_width<float>, centres.words,
                [&](int r)
                    MLK_LAMBDA { return is_bytes ? Word(-reference_bias * coding[r].sum) : Word(coding[r].square); },
                step,
                [&](int r, auto& sums) MLK_LAMBDA {
                    MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
                        Floats score = __builtin_convertvector(sums[v], Floats);
                        if constexpr (is_bytes)
                            score = multiply_add(score * (-2 * coding[r].step), load(x.step + v * lanes<float>),
                                                 broadcast(coding[r].square));
                        store(scores + r * panel_width<float> + v * lanes<float>, score);
                    }
                });
            forget_memory();
            MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
                Floats best = leaders.best[v], second = leaders.second[v];
                Ints winner = leaders.winner[v];
                MLK_UNROLL for (int r = 0; r < Rows; ++r) {
                    const Floats score = load(scores + r * panel_width<float> + v * lanes<float>);
                    winner = score < best ? broadcast<int32_t>(first + r) : winner;
                    second = min(second, max(best, score));
                    best = min(best, score);
                }
                leaders.best[v] = best, leaders.second[v] = second, leaders.winner[v] = winner;
            }
        });
}

// The bounds at the top of this file, for one vector of rows.
struct LaneBounds {
    const CodedCentres& centres;
    Floats square, length, error;

    MLK_INLINE LaneBounds(const CodedCentres& centres, const RowPanel& x, Size at)
        : centres(centres),
          square(load(x.square + at)),
          length(square_root(square) * (1 + centres.slack) + centres.floor),
          error(load(x.error + at) + 2 * centres.floor) {}

    MLK_INLINE Floats margin(Floats a) const {
        return error + min(broadcast(centres.worst_error), centres.worst_share * (length + a));
    }
    MLK_INLINE Floats upper(Floats score) const {
        const Floats a = square_root((score + square * (1 + 5 * centres.slack)) * (1 + 5 * centres.slack));
        return a + margin(a);
    }
    MLK_INLINE Floats lower(Floats score) const {
        const Floats a = square_root(max(Floats{}, score + square * (1 - 5 * centres.slack)) * (1 - 5 * centres.slack));
        return a - margin(a);
    }
    // No centre with a higher score is within the reach.
    MLK_INLINE Floats highest_score(Floats reach) const {
        const float share = centres.worst_share;
        const Floats a =
            min(reach + error + centres.worst_error,
                share < 0.5f ? (reach + error + share * length) / (1 - share) : broadcast<float>(infinity));
        return a * a * (1 + 5 * centres.slack) - square * (1 - 5 * centres.slack);
    }
};

// Compares each rival with the row's winner more closely. The part of a row's error that is common to all
// centres drops out, and a squared distance is within
//     2 e(x) |c~| + e(c) (2 a + 2 e(x) + e(c))
// of the score plus that part. Rows that keep only their winner are no longer listed. No gaps are claimed.
Size thin_rivals(const CodedCentres& centres, const RowPanel& x, float* reach, const int32_t* winners, float* gaps,
                 const float* scores, Rival* rivals, Size count) {
    constexpr int N = lanes<float>;
    Floats twice_error[tile_vectors], span[tile_vectors], limits[tile_vectors];
    const auto blur = [&](int v, Floats length, Floats error) MLK_LAMBDA {
        return (twice_error[v] * length + error * (span[v] + error)) * (1 + 2 * centres.slack);
    };
    for (int v = 0; v < tile_vectors; ++v) {
        const LaneBounds bounds(centres, x, v * N);
        Floats best{}, square{}, error{};
        for (int i = 0; i < N; ++i) {
            const Size winner = winners[v * N + i];
            best[i] = scores[winner * panel_width<float> + v * N + i];
            square[i] = centres.codings[winner].square, error[i] = centres.codings[winner].error;
        }
        const Floats a = (load(reach + v * N) + bounds.error + centres.worst_error) * (1 + 8 * centres.slack);
        twice_error[v] = 2 * bounds.error, span[v] = 2 * (a + bounds.error) + 8 * centres.slack * bounds.length;
        limits[v] = best + blur(v, square_root(square), error) + 12 * centres.slack * (bounds.square + a * a);
    }
    uint64_t listed = 0, once = 0, twice = 0;
    for (Size i = 0; i < count; ++i) {
        const Coding coding = centres.codings[rivals[i].centre];
        listed |= rivals[i].lanes;
        MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
            const Floats limit =
                limits[v] + blur(v, broadcast(__builtin_sqrtf(coding.square)), broadcast(coding.error));
            const Floats score = load(scores + rivals[i].centre * panel_width<float> + v * N);
            rivals[i].lanes &= ~(at_most(limit, score) << v * N);  // NaN keeps the rival
        }
        twice |= once & rivals[i].lanes, once |= rivals[i].lanes;
    }
    for (; listed; listed &= listed - 1) reach[__builtin_ctzll(listed)] = gaps[__builtin_ctzll(listed)] = 0;
    Size kept = 0;
    for (Size i = 0; i < count; ++i) {
        rivals[kept] = {rivals[i].centre, rivals[i].lanes & twice};
        kept += rivals[kept].lanes != 0;
    }
    return kept;
}

// Lists the centres that may be within each row's reach, and returns how many have any such row.
// If `winners` is given the reach is set to that of the row's best centre, and a row whose winner is
// certain is not listed: it gets the winner, and a positive gap by which all others are further.
Size find_rivals(const CodedCentres& centres, const RowPanel& x, Size count, float* reach, int32_t* winners,
                 float* gaps, float* scores, Rival* rivals) {
    constexpr int N = lanes<float>;
    Leaders leaders;
    for (int v = 0; v < tile_vectors; ++v) {
        leaders.best[v] = leaders.second[v] = broadcast<float>(infinity);
        leaders.winner[v] = Ints{};
    }
    with_code(centres.is_bytes,
              [&](auto word, auto step) { score_centres<decltype(word)>(step, centres, x, scores, leaders); });

    Floats limits[tile_vectors];
    uint64_t open = ~uint64_t(0) >> (64 - count), settled = 0;
    MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
        const LaneBounds bounds(centres, x, v * N);
        if (winners) {
            const Floats upper = bounds.upper(leaders.best[v]);
            const Floats gap = bounds.lower(min(leaders.second[v], broadcast(0x1p100f))) - upper;
            store(reach + v * N, upper), store(winners + v * N, leaders.winner[v]), store(gaps + v * N, gap);
            settled |= at_most(broadcast(centres.floor), gap) << v * N;
        }
        limits[v] = bounds.highest_score(load(reach + v * N));
    }
    open &= ~settled;
    Size found = 0, pairs = 0;
    for (Size centre = 0; open && centre < centres.count; ++centre) {
        const float* row = scores + centre * panel_width<float>;
        uint64_t within = 0;
        MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) within |= at_most(load(row + v * N), limits[v]) << v * N;
        rivals[found] = {centre, within & open};
        found += (within & open) != 0, pairs += __builtin_popcountll(within & open);
    }
    // With this many close calls the gaps would be too small to spare a row its next visit.
    const bool is_crowded = winners && pairs > 2 * count && centres.worst_error < infinity;
    return is_crowded ? thin_rivals(centres, x, reach, winners, gaps, scores, rivals, found) : found;
}

template <class M, class T>
void pair_sums_of(const Matrix x, const T* data, const int64_t* rows, const double* centres, const int32_t* numbers,
                  Size count, bool in_order, double* out) {
    constexpr int N = lanes<double>;
    for (Size start = 0; start < count; start += N) {
        const T *row[N], *next[N];
        const double* centre[N];
        MLK_UNROLL for (int i = 0; i < N; ++i) {
            row[i] = data + rows[min(start + i, count - 1)] * x.row_step;
            next[i] = data + rows[min(start + N + i, count - 1)] * x.row_step;
            centre[i] = centres + numbers[min(start + i, count - 1)] * x.cols;
        }
        const auto terms = [&](int i, Size k, Size n) MLK_LAMBDA {
            __builtin_prefetch(next[i] + k);
            return M{}.term(load(centre[i] + k, n), load_as<double>(row[i] + k, n));
        };
        if (in_order) {
            store(out + start, fold_rows(M{}, x.cols, terms), count - start);
            continue;
        }
        Doubles sums[N] = {};
        for_vectors<N>(x.cols, [&](Size k, Size n) MLK_LAMBDA {
            MLK_UNROLL for (int i = 0; i < N; ++i) sums[i] += terms(i, k, n);
        });
        store(out + start, sum_each(sums), count - start);
    }
}

// out[i] = the squared distance, or else the product, of row rows[i] and centre numbers[i]. It is
// folded as metrics.h says if `in_order`, and otherwise lane by lane, which is faster.
void pair_sums(bool is_product, const Matrix& x, const int64_t* rows, const double* centres, const int32_t* numbers,
               Size count, bool in_order, double* out) {
    with_type(x, [&](const auto* data) {
        if (is_product) pair_sums_of<InnerProduct>(x, data, rows, centres, numbers, count, in_order, out);
        else pair_sums_of<Euclidean>(x, data, rows, centres, numbers, count, in_order, out);
    });
}

// out[j] = the product of a sparse row with column j of a float64 matrix, whose contiguous rows,
// like `out`, are padded to whole vectors.
void sparse_products(const double* values, const int64_t* columns, Size count, const Matrix& b, double* out) {
    constexpr int N = lanes<double>, Most = 8;
    for (Size j = 0; j < b.cols; j += Most * N)
        with_constant<Most>((b.cols - j + N - 1) / N, [&](auto n_vectors) MLK_LAMBDA {
            constexpr int Vectors = n_vectors;
            Doubles sums[Vectors] = {};
            for (Size i = 0; i < count; ++i) {
                const double* row = reinterpret_cast<const double*>(b.data) + columns[i] * b.row_step + j;
                MLK_UNROLL for (int v = 0; v < Vectors; ++v)
                    sums[v] = step_of(InnerProduct{})(sums[v], broadcast(values[i]), load(row + v * N));
            }
            MLK_UNROLL for (int v = 0; v < Vectors; ++v) store(out + j + v * N, sums[v]);
        });
}

}  // namespace
}  // namespace mlk
