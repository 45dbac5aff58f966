// Low-precision codes, and the tile that screens them. mlkernels/neighbors/_bounds.pxd has the bounds.
#pragma once

#include "tile.h"

namespace mlk {
namespace {

// Writes x * scale - centre as float32, then zeros to the end of the vector. Returns the largest magnitude.
template <class T>
MLK_INLINE float centre_row(const T* row, Size depth, double scale, const double* centre, float* out) {
    HalfFloats largest{};
    store(out + (depth - 1) / lanes<float> * lanes<float>, Floats{});
    for_vectors<lanes<double>>(depth, [&](Size k, Size n) MLK_LAMBDA {
        const Doubles y = load_as<double>(row + k, n) * scale - load(centre + k, n);
        const HalfFloats rounded = __builtin_convertvector(y, HalfFloats);
        store(out + k, rounded);
        largest = max(largest, abs(rounded));
    });
    return reduce<HalfFloats, max>(largest);
}

// Codes one contiguous row. `centred` is scratch for the row, and both it and `code` are written
// in whole vectors. A row too large for float32 products gets a zero code and an infinite error.
Coding encode(const Codebook& any_book, const Matrix& x, Size row, double scale, float* centred, char* code) {
    const Codebook book = any_book;
    const Size depth = x.cols;
    const float largest = with_type(x, [&](const auto* data) MLK_LAMBDA {
        return centre_row(data + row * x.row_step, depth, scale, book.centre, centred);
    });
    const bool usable = largest < 0x1p40f;
    const float step = book.levels && usable ? max(largest, 0x1p-50f) / book.levels : 1, inverse = 1 / step;
    constexpr float integer_shift = 0x1.8p23f;

    Floats squares{}, errors{};
    Ints sums{};
    for (Size k = 0; k < depth; k += lanes<float>) {
        const Floats y = usable ? load(centred + k) : Floats{};
        Floats kept = y;
        if (book.levels) {
            const Floats shifted = multiply_add(y, broadcast(inverse), broadcast(integer_shift));
            const Ints level = Ints(shifted) - Ints(broadcast(integer_shift));
            store(code + k, low_bytes(level + book.bias));
            sums += level;
            kept = (shifted - integer_shift) * step;
        } else {
            store(code + k * sizeof(float), y);
        }
        squares = multiply_add(kept, kept, squares);
        errors = multiply_add(y - kept, y - kept, errors);
    }
    const float error = usable ? __builtin_sqrtf(reduce<Floats, add>(errors)) : infinity;
    return {step, reduce<Floats, add>(squares), error, reduce<Ints, add>(sums)};
}

MLK_INLINE Floats score(const Gate& gate, const CodedRows& x, Size at, Floats products) {
    return multiply_add(broadcast(gate.product_weight), products,
                        multiply_add(broadcast(gate.error_weight), load(x.error + at), load(x.offset + at)));
}

// Appends the rows of one panel that pass the gate. Returns whether its list is due a pause.
MLK_INLINE bool admit(Gate& gate, const CodedRows& x, Size first, const float* products) {
    uint64_t passed = 0;
    MLK_UNROLL for (int j = 0; j < panel_width<float>; j += lanes<float>)
        passed |= at_most(score(gate, x, first + j, load(products + j)), broadcast(gate.limit)) << j;
    if (x.rows - first < panel_width<float>) passed &= low_bits(x.rows - first);
    Size count = gate.count;
    for (; passed; passed &= passed - 1, ++count) {
        const int j = __builtin_ctzll(passed);
        gate.rows[count] = first + j;
        gate.products[count] = products[j];
    }
    gate.count = count;
    return count >= gate.pause_at;
}

template <int Rows, class Word, class Step>
__attribute__((noinline)) Size screen_with(Step step, const char* codes, Gate* gates, const CodedRows x, Size first,
                                           Size last) {
    const Word* left = reinterpret_cast<const Word*>(codes);
    bool pause = false;
    for (; first < last && !pause; first += panel_width<float>) {
        alignas(64) float products[Rows][panel_width<float>];
        unsigned gates_passed = 0;
        tile<Rows, tile_vectors>(
            [&](int r, Size k) MLK_LAMBDA { return left[r * x.words + k]; },
            reinterpret_cast<const Word*>(x.panels) + first * x.words, panel_width<float>, x.words,
            [&](int r) MLK_LAMBDA { return gates[r].start; }, step,
            [&](int r, auto& sums) MLK_LAMBDA {
                // Until a few rows' sums are spent there are no registers to keep the panel's terms in.
                if (r < 3) forget_memory();
                Floats lowest;
                MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
                    const Size at = first + v * lanes<float>;
                    const Floats product = __builtin_convertvector(sums[v], Floats) * load(x.step + at);
                    store(products[r] + v * lanes<float>, product);
                    lowest = v ? min(lowest, score(gates[r], x, at, product)) : score(gates[r], x, at, product);
                }
                gates_passed |= (at_most(lowest, broadcast(gates[r].limit)) != 0) << r;
            });
        forget_memory();
        for (; gates_passed; gates_passed &= gates_passed - 1) {
            const int r = __builtin_ctz(gates_passed);
            pause |= admit(gates[r], x, first, products[r]);
        }
    }
    return first;
}

// Screens reference rows from `first`, the start of a panel, for at most tile_rows queries whose
// codes lie end to end. Stops at `last` or when a list is due a pause, and returns where it stopped.
Size screen(const char* codes, Gate* gates, Size n_gates, const CodedRows& x, Size first, Size last) {
    with_constant<tile_rows>(n_gates, [&](auto n_rows) {
        with_code(x.is_bytes, [&](auto word, auto step) {
            first = screen_with<decltype(n_rows)::value, decltype(word)>(step, codes, gates, x, first, last);
        });
    });
    return first;
}

}  // namespace
}  // namespace mlk
