// The losses of boosting and of linear models, with their first two derivatives by the raw prediction z.
#pragma once

#include "elementary.h"

namespace mlk {
namespace {

struct LossTerms {
    Doubles value, gradient, hessian;
};

// Beyond this, a sum of many would overflow.
MLK_INLINE Doubles bounded_exp(Doubles z) { return exp(min(z, broadcast(600.0))); }

// The logarithm is half the work, and only the value needs it.
MLK_INLINE LossTerms loss_terms(const Loss& loss, Doubles z, Doubles y, bool wants_value) {
    const Doubles one = broadcast(1.0);
    switch (loss.kind) {
        case SQUARED: return {0.5 * (z - y) * (z - y), z - y, one};
        case PINBALL: {
            const Doubles slope = z > y ? broadcast(loss.over) : broadcast(-loss.under);
            return {slope * (z - y), slope, one};
        }
        case POISSON: {
            const Doubles mean = bounded_exp(z);
            return {mean - y * z, mean - y, mean};
        }
        case GAMMA: {
            const Doubles ratio = y * bounded_exp(-z);
            return {z + ratio, 1 - ratio, ratio};
        }
        default: {
            const Doubles odds = exp(-abs(z)), greater = 1 / (1 + odds), lesser = odds * greater;
            const Doubles value = wants_value ? max(z, Doubles{}) - y * z - log(greater) : Doubles{};
            return {value, z > 0 ? 1 - y - lesser : lesser - y, lesser * greater};
        }
    }
}

// Writes each class's weighted slopes, `step` apart like the predictions, and adds |gradient| and hessian to its
// totals. Returns the weighted sum of the loss if `wants_value`.
double measure_loss(const Loss& loss, const Predictions& p, bool wants_value, Slopes* out, Slopes* totals) {
    constexpr int n_lanes = lanes<double>;
    const Doubles one = broadcast(1.0);
    Doubles sum{}, magnitudes{}, hessians{};
    for_vectors<n_lanes>(p.count, [&](Size row, Size n) MLK_LAMBDA {
        const Doubles y = load(p.targets + row, n);
        const Doubles w = p.weights ? load(p.weights + row, n) : lane_numbers<double>() < double(n) ? one : Doubles{};
        const auto z = [&](Size k) MLK_LAMBDA { return load(p.raw + k * p.step + row, n); };
        const auto write = [&](Size k, Doubles gradient, Doubles hessian) MLK_LAMBDA {
            double* pairs = &out[k * p.step + row].gradient;
            store(pairs, shuffle<in_turn<n_lanes, 0>>(gradient, hessian), 2 * n);
            if (2 * n > n_lanes)
                store(pairs + n_lanes, shuffle<in_turn<n_lanes, n_lanes / 2>>(gradient, hessian), 2 * n - n_lanes);
        };
        if (loss.kind != SOFTMAX) {
            const LossTerms terms = loss_terms(loss, z(0), y, wants_value);
            write(0, w * terms.gradient, w * terms.hessian);
            sum += w * terms.value, magnitudes += abs(w * terms.gradient), hessians += w * terms.hessian;
            return;
        }
        Doubles top = z(0), total{}, own{};
        for (Size k = 1; k < p.n_classes; ++k) top = max(top, z(k));
        // The powers wait where the slopes will go.
        const auto waiting = [&](Size k) MLK_LAMBDA { return &out[k * p.step + row].gradient; };
        for (Size k = 0; k < p.n_classes; ++k) {
            const Doubles power = exp(z(k) - top);
            store(waiting(k), power, n);
            total += power, own = y == double(k) ? z(k) : own;
        }
        sum += w * (log(total) + (top - own));
        const Doubles inverse = 1 / total;
        for (Size k = 0; k < p.n_classes; ++k) {
            const Doubles chance = load(waiting(k), n) * inverse;
            const Doubles gradient = w * (y == double(k) ? chance - 1 : chance), hessian = w * chance * (1 - chance);
            write(k, gradient, hessian);
            totals[k].gradient += reduce<Doubles, add>(abs(gradient));
            totals[k].hessian += reduce<Doubles, add>(hessian);
        }
    });
    totals->gradient += reduce<Doubles, add>(magnitudes), totals->hessian += reduce<Doubles, add>(hessians);
    return reduce<Doubles, add>(sum);
}

// For a linear model, whose `scores` are contiguous classes x rows, with a spare vector after them. They and the
// intercepts go to p.raw, and give way to their gradients, which are also added to each class's total. `room` holds
// slopes for each class and row, and for one row more. Returns the weighted sum of the loss.
double measure_residuals(const Loss& loss, const Predictions& p, const Matrix& scores, const double* intercepts,
                         Slopes* room, double* totals) {
    return with_type(scores, [&, p](auto* values) {
        using Narrow = Vector<std::remove_pointer_t<decltype(values)>, lanes<double>>;
        for (Size k = 0; k < p.n_classes; ++k)
            for_vectors<lanes<double>>(p.count, [&](Size i, Size n) MLK_LAMBDA {
                store(const_cast<double*>(p.raw) + k * p.step + i,
                      load_as<double>(values + k * p.count + i, n) + intercepts[k], n);
            });
        Slopes* unused = room + p.n_classes * p.step;
        for (Size k = 0; k < p.n_classes; ++k) unused[k] = {};
        const double value = measure_loss(loss, p, true, room, unused);
        for (Size k = 0; k < p.n_classes; ++k) {
            Doubles total{};
            for_vectors<lanes<double>>(p.count, [&](Size i, Size n) MLK_LAMBDA {
                const Doubles gradients = load_alternate(&room[k * p.step + i].gradient, n);
                store(values + k * p.count + i, __builtin_convertvector(gradients, Narrow));
                total += gradients;
            });
            totals[k] += reduce<Doubles, add>(total);
        }
        return value;
    });
}

}  // namespace
}  // namespace mlk
