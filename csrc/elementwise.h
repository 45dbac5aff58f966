// Every elementwise kernel: activations, dropout, recurrent cells and optimisers, each a functor under one loop.
#pragma once

#include "elementary.h"

namespace mlk {
namespace {

template <class V>
MLK_INLINE V sigmoid(V x) {
    const V odds = exp(-abs(x));
    return (x < 0 ? odds : V{} + 1) / (1 + odds);
}

// Near 0 the quotient would lose its relative accuracy, and the series takes over.
template <class V>
MLK_INLINE V tanh(V x) {
    using T = std::remove_reference_t<decltype(x[0])>;
    constexpr T terms[] = {-1382.0 / 155925, 62.0 / 2835, -17.0 / 315, 2.0 / 15, -1.0 / 3, 1};
    const V power = exp(-2 * abs(x)), size = (1 - power) / (1 + power);
    V sum = broadcast<T>(21844.0 / 6081075);
    MLK_UNROLL for (T term : terms) sum = multiply_add(sum, x * x, broadcast(term));
    return abs(x) < T(sizeof(T) == 8 ? 0.1 : 0.4) ? x * sum : x < 0 ? -size : size;
}

// The normal distribution function, given e^(-x^2 / 2), by 26.2.17 of Abramowitz and Stegun: within 8e-8.
MLK_INLINE Floats normal_below(Floats x, Floats bell) {
    constexpr float terms[] = {-1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f};
    const Floats t = 1 / multiply_add(abs(x), broadcast(0.2316419f), broadcast(1.0f));
    Floats sum = broadcast(1.330274429f);
    MLK_UNROLL for (float term : terms) sum = multiply_add(sum, t, broadcast(term));
    const Floats tail = sum * t * (0.39894228f * bell);
    return x < 0 ? tail : 1 - tail;
}

MLK_INLINE Doubles normal_below(Doubles x, Doubles) {
    for (int i = 0; i < lanes<double>; ++i) x[i] = 0.5 * __builtin_erfc(-0.7071067811865476 * x[i]);
    return x;
}

// Loads `Inputs` arrays, lets the functor change them and fill the rest, and stores those from `FirstOutput` on.
template <class T, int Inputs, int FirstOutput, int Arrays, class Functor>
MLK_INLINE void map_arrays(const Mapped& m, Functor functor) {
    T* arrays[Arrays];
    MLK_UNROLL for (int a = 0; a < Arrays; ++a) arrays[a] = reinterpret_cast<T*>(m.arrays[a]);
    for_vectors<lanes<T>>(m.count, [&](Size i, Size n) MLK_LAMBDA {
        Vector<T> v[Arrays];
        MLK_UNROLL for (int a = 0; a < Inputs; ++a) v[a] = load(arrays[a] + i, n);
        functor(v);
        MLK_UNROLL for (int a = FirstOutput; a < Arrays; ++a) store(arrays[a] + i, v[a], n);
    });
}

// Calls body(x -> the activation, (x, gradient) -> the gradient of x).
template <class T, class Body>
MLK_INLINE void with_activation(Activation activation, Body body) {
    using V = Vector<T>;
    constexpr T linear = 1.5957691216057308, cubic = 0.044715 * linear, bell_height = 0.3989422804014327;
    switch (activation) {
        case IDENTITY: return body([](V x) MLK_LAMBDA { return x; }, [](V, V dy) MLK_LAMBDA { return dy; });
        case RELU:
            return body([](V x) MLK_LAMBDA { return x <= 0 ? V{} : x; },
                        [](V x, V dy) MLK_LAMBDA { return x <= 0 ? V{} : dy; });
        case LOGISTIC_CURVE:
            return body([](V x) MLK_LAMBDA { return sigmoid(x); }, [](V x, V dy) MLK_LAMBDA {
                const V lesser = sigmoid(-abs(x));
                return dy * lesser * (1 - lesser);
            });
        case TANH:
            return body([](V x) MLK_LAMBDA { return tanh(x); }, [](V x, V dy) MLK_LAMBDA {
                const V lesser = sigmoid(-2 * abs(x));
                return 4 * dy * lesser * (1 - lesser);
            });
        case GELU:
            return body([](V x) MLK_LAMBDA { return x * normal_below(x, exp(T(-0.5) * x * x)); },
                        [=](V x, V dy) MLK_LAMBDA {
                            const V bell = exp(T(-0.5) * x * x);
                            return dy * (normal_below(x, bell) + x * bell_height * bell);
                        });
        case GELU_BY_TANH:
            return body([=](V x) MLK_LAMBDA { return x * sigmoid(x * (linear + cubic * x * x)); },
                        [=](V x, V dy) MLK_LAMBDA {
                            const V gate = sigmoid(x * (linear + cubic * x * x));
                            return dy * (gate + gate * (1 - gate) * x * (linear + 3 * cubic * x * x));
                        });
    }
}

// A counter under a key, through two rounds of multiply and shift. The draws are the same for both float types.
template <class T>
MLK_INLINE void drop_out(const Mapped& m) {
    using Draws = Vector<uint32_t, lanes<T>>;
    const uint32_t inner = m.key >> 32;
    const T least = T(m.settings[0] * 0x1p24), boost = m.settings[0] < 1 ? 1 / (1 - m.settings[0]) : 0;
    Draws counter = __builtin_convertvector(lane_numbers<T>(), Draws) + uint32_t(m.key);
    map_arrays<T, 1, 1, 2>(m, [&](auto& v) MLK_LAMBDA {
        Draws x = (counter ^ counter >> 16) * 0x7feb352d + inner;
        x = (x ^ x >> 15) * 0x846ca68b;
        const auto draw = Vector<int32_t, lanes<T>>((x ^ x >> 16) >> 8);
        v[1] = v[0] * (__builtin_convertvector(draw, Vector<T>) >= least ? broadcast(boost) : Vector<T>{});
        counter += lanes<T>;
    });
}

template <class T>
void map_as(const Mapped m) {
    using V = Vector<T>;
    // An optimiser's settings. The gradient gains `decay` times the parameter, and the parameter keeps `kept` of
    // itself.
    const T rate = m.settings[0], decay = m.settings[1], kept = m.settings[2], eps = m.settings[3];
    const T momentum = m.settings[4], push = m.settings[5], memory = m.settings[6], intake = m.settings[7];
    const T correction = m.settings[8];
    switch (m.operation) {
        case ACTIVATE:  // x; y
            return with_activation<T>(m.activation, [&](auto f, auto) MLK_LAMBDA {
                map_arrays<T, 1, 1, 2>(m, [&](auto& v) MLK_LAMBDA { v[1] = f(v[0]); });
            });
        case ADD_AND_ACTIVATE:  // bias; x in place
            return with_activation<T>(m.activation, [&](auto f, auto) MLK_LAMBDA {
                map_arrays<T, 2, 1, 2>(m, [&](auto& v) MLK_LAMBDA { v[1] = f(v[0] + v[1]); });
            });
        case ACTIVATION_GRADIENT:  // x, dy; dx
            return with_activation<T>(m.activation, [&](auto, auto slope) MLK_LAMBDA {
                map_arrays<T, 2, 2, 3>(m, [&](auto& v) MLK_LAMBDA { v[2] = slope(v[0], v[1]); });
            });
        case DROP_OUT: return drop_out<T>(m);
        case RNN_CELL:  // the state's term, the input's; the next state
            return map_arrays<T, 2, 2, 3>(m, [](auto& v) MLK_LAMBDA { v[2] = tanh(v[0] + v[1]); });
        case RNN_GRADIENT:  // dy, the next state, the carry; the gradient of either term
            return map_arrays<T, 3, 3, 4>(m, [](auto& v) MLK_LAMBDA { v[3] = (v[0] + v[2]) * (1 - v[1] * v[1]); });
        case GRU_CELL:  // the state, its three terms; the input's three, which become gates; the next state, its third
                        // term
            return map_arrays<T, 7, 4, 9>(m, [](auto& v) MLK_LAMBDA {
                const V reset = v[4] = sigmoid(v[4] + v[1]), update = v[5] = sigmoid(v[5] + v[2]);
                const V fresh = v[6] = tanh(v[6] + reset * v[3]);
                v[7] = fresh + update * (v[0] - fresh), v[8] = v[3];
            });
        case GRU_GRADIENT:  // dy, the state, its third term, the gates; the carry; the gradients of the four distinct
                            // terms
            return map_arrays<T, 7, 6, 11>(m, [](auto& v) MLK_LAMBDA {
                const V dh = v[0] + v[6], reset = v[3], update = v[4], fresh = v[5];
                const V d_fresh = v[10] = dh * (1 - update) * (1 - fresh * fresh);
                v[6] = dh * update, v[7] = d_fresh * v[2] * reset * (1 - reset);
                v[8] = dh * (v[1] - fresh) * update * (1 - update), v[9] = d_fresh * reset;
            });
        case DESCEND:  // gradient; parameter, velocity. The step is `push` gradients and `correction` velocities.
            return map_arrays<T, 3, 1, 3>(m, [=](auto& v) MLK_LAMBDA {
                const V gradient = v[0] + decay * v[1];
                v[2] = momentum * v[2] + gradient;
                v[1] -= rate * (push * gradient + correction * v[2]);
            });
        case DESCEND_BY_SQUARES:  // gradient; parameter, sum of squares
            return map_arrays<T, 3, 1, 3>(m, [=](auto& v) MLK_LAMBDA {
                const V gradient = v[0] + decay * v[1];
                v[2] = memory * v[2] + intake * gradient * gradient;
                v[1] -= rate * gradient / (square_root(v[2]) + eps);
            });
        case ADAM:  // gradient; parameter, mean, mean square
            return map_arrays<T, 4, 1, 4>(m, [=](auto& v) MLK_LAMBDA {
                const V gradient = v[0] + decay * v[1];
                v[2] = momentum * v[2] + push * gradient, v[3] = memory * v[3] + intake * gradient * gradient;
                v[1] = kept * v[1] - rate * v[2] / (square_root(v[3]) * correction + eps);
            });
    }
}

void map_values(const Mapped& m) { (m.is_double ? map_as<double> : map_as<float>)(m); }

}  // namespace
}  // namespace mlk
