// Checks the best table for this CPU against scalar loops, with no Python, so that it runs under qemu-user.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "table.h"

using namespace mlk;

#define CHECK(condition) \
    if (!(condition)) std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)

static const Table& table = *usable_tables()[0];
static std::mt19937 generator;

// Row-major quarters from -4 to 4, whose products and sums are exact.
template <class T>
struct Array {
    Size rows, cols;
    std::vector<T> values;
    Array(Size rows, Size cols) : rows(rows), cols(cols), values(rows * cols + 64) {
        for (T& value : values) value = (int(generator() % 33) - 16) / T(4);
    }
    T& operator()(Size i, Size j) { return values[i * cols + j]; }
    Matrix view() { return {(char*)values.data(), rows, cols, cols, 1, sizeof(T) == 8}; }
    Matrix transposed_view() { return {(char*)values.data(), cols, rows, 1, cols, sizeof(T) == 8}; }
    Array transposed() {
        Array other(cols, rows);
        for (Size i = 0; i < rows; ++i)
            for (Size j = 0; j < cols; ++j) other(j, i) = (*this)(i, j);
        return other;
    }
};

template <class T>
void check_products(Size m, Size k, Size n) {
    Array<T> a(m, k), b(k, n), bt = b.transposed();
    std::vector<char> panels(k * (n * sizeof(T) + table.panel_bytes));
    for (int route = 0; route < 4; ++route) {
        Array<T> c(m, n), before = c;
        if (route == 0) table.multiply(a.view(), table.pack(b.view(), false, panels.data()), c.view(), false);
        if (route == 1)
            table.multiply(a.view(), table.pack(bt.transposed_view(), false, panels.data()), c.view(), true);
        if (route == 2) table.multiply_streams(a.view(), b.view(), c.view());
        if (route == 3) table.multiply_dots(a.view(), bt.transposed_view(), c.view());
        for (Size i = 0; i < m; ++i)
            for (Size j = 0; j < n; ++j) {
                double sum = route == 1 ? before(i, j) : 0;
                for (Size l = 0; l < k; ++l) sum += a(i, l) * b(l, j);
                CHECK(c(i, j) == sum);
            }
        CHECK(c(m, 0) == before(m, 0));
    }
}

template <class T>
double distance(Metric metric, const double* q, const T* x, Size d) {
    double sum = 0, qq = 0, xx = 0, largest = 0, dot = 0;
    for (Size j = 0; j < d; ++j) {
        sum += std::pow(std::abs(q[j] - x[j]), metric.p), largest = std::max(largest, std::abs(q[j] - x[j]));
        dot += q[j] * x[j], qq += q[j] * q[j], xx += x[j] * x[j];
    }
    if (metric.kind == COSINE) return qq * xx > 0 ? 1 - dot / std::sqrt(qq * xx) : 1;
    return metric.kind == CHEBYSHEV ? largest : metric.kind == INNER_PRODUCT ? -dot : std::pow(sum, 1 / metric.p);
}

template <class T>
void check_distances(Metric metric, Size m, Size d, Size n) {
    Array<double> q(m, d), out(m, n);
    Array<T> x(n, d), columns = x.transposed();
    std::vector<double> squares(n), query_squares(m), panels(d * (n + 64));
    table.row_squares(x.view(), squares.data());
    table.row_squares(q.view(), query_squares.data());
    std::vector<Query> queries;
    for (Size i = 0; i < m; ++i) queries.push_back({&q(i, 0), query_squares[i], INFINITY});
    const Panels packed = table.pack(x.transposed_view(), true, (char*)panels.data());
    table.distances_to_panels(metric, queries.data(), packed, d, squares.data(), false, out.view());

    int64_t rows[64];
    double by_row[64], by_column[64], best[32];
    int64_t best_rows[32];
    for (Size j = 0; j < n; ++j) rows[j] = n - 1 - j;
    for (Size i = 0; i < m; ++i) {
        table.distances_to_rows(metric, queries[i], x.view(), squares.data(), rows, n, by_row);
        if (metric.kind != COSINE) table.distances_to_columns(metric, queries[i], columns.view(), by_column);
        std::vector<std::pair<double, int64_t>> ranked;
        for (Size j = 0; j < n; ++j) {
            CHECK(std::abs(out(i, j) - distance(metric, &q(i, 0), &x(j, 0), d)) < 1e-12);
            CHECK(by_row[n - 1 - j] == out(i, j));
            CHECK(metric.kind == COSINE || by_column[j] == out(i, j));
            ranked.emplace_back(out(i, j), j);
        }
        std::sort(ranked.begin(), ranked.end());
        std::fill_n(best, 32, INFINITY), std::fill_n(best_rows, 32, INT64_MAX);
        table.insert_sorted(best, best_rows, 11, by_row, rows, table.bits_at_most(by_row, n, INFINITY));
        for (Size j = 0; j < std::min<Size>(n, 11); ++j) CHECK(std::pair(best[j], best_rows[j]) == ranked[j]);
    }
}

void check_boxes(Size d) {
    Array<double> q(1, d), boxes(d, 2 * box_fan);
    double found[box_fan];
    for (Size j = 0; j < box_fan; ++j) {
        Array<float> points(d, 1 + 3 * j);
        table.row_ranges(points.view(), &boxes(0, j), box_fan);
        table.distances_to_boxes({MANHATTAN, 1}, {&q(0, 0), 0, INFINITY}, &boxes(0, 0), d, found);
        double sum = 0;
        for (Size k = 0; k < d; ++k) {
            const auto [low, high] = std::minmax_element(&points(k, 0), &points(k, points.cols));
            sum += std::max({0.0, *low - q(0, k), q(0, k) - *high});
        }
        CHECK(found[j] == sum);
    }
    CHECK(table.nearest_box(found, 0x00f0, INFINITY) == std::min_element(found + 4, found + 8) - found);
    CHECK(table.nearest_box(found, 0xffff, -1) == -1);
}

// A gate that passes the rows whose product is at least 1 must list just those, with their products.
void check_screen(bool in_bytes, Size m, Size d, Size n) {
    const Size words = in_bytes ? (d + 3) / 4 : d, width = table.panel_bytes / 4, padded = (n / width + 1) * width;
    const std::vector<double> centre(d);
    const Codebook reference_book{centre.data(), in_bytes ? 127 : 0, table.reference_bias};
    const Codebook query_book{centre.data(), in_bytes ? table.query_levels : 0, 0};
    Array<float> q(m, d), x(padded, d), query_codes(m, words), codes(padded, words), panels(padded, words);
    std::vector<float> centred(d + 16), steps(padded), zeros(padded), products(m * padded);
    std::vector<int64_t> rows(m * padded);
    std::vector<Coding> of_row, of_query;
    std::vector<Gate> gates;
    for (Size j = 0; j < padded; ++j) {
        of_row.push_back(table.encode(reference_book, x.view(), j, 1, centred.data(), (char*)&codes(j, 0)));
        steps[j] = of_row[j].step;
        CHECK(of_row[j].error <= 0.51 * in_bytes * steps[j] * std::sqrt(d));
    }
    table.pack(codes.transposed_view(), false, (char*)&panels(0, 0));
    for (Size i = 0; i < m; ++i) {
        of_query.push_back(table.encode(query_book, q.view(), i, 1, centred.data(), (char*)&query_codes(i, 0)));
        const int32_t start = -table.reference_bias * of_query[i].sum;
        gates.push_back({0, -of_query[i].step, -1, start, 0, n + 1, &rows[i * padded], &products[i * padded]});
    }
    const CodedRows coded{(char*)&panels(0, 0), steps.data(), zeros.data(), zeros.data(), n, words, in_bytes};
    CHECK(table.screen((char*)&query_codes(0, 0), gates.data(), m, coded, 0, n) >= n);
    for (Size i = 0; i < m; ++i) {
        Size listed = 0;
        for (Size j = 0; j < n; ++j) {
            double dot = 0;
            for (Size k = 0; k < d; ++k) dot += q(i, k) * x(j, k);
            const double margin = 1e-4 + of_query[i].error * std::sqrt(of_row[j].square) +
                                  of_row[j].error * (std::sqrt(of_query[i].square) + of_query[i].error);
            const bool passed = listed < gates[i].count && gates[i].rows[listed] == j;
            CHECK(passed ? dot >= 1 - margin : dot <= 1 + margin);
            if (passed) CHECK(std::abs(gates[i].products[listed++] * of_query[i].step - dot) <= margin);
        }
        CHECK(listed == gates[i].count);
    }
}

// The nearest centre must be a row's winner or among its rivals.
void check_winners(bool in_bytes, Size k, Size d) {
    const Size words = in_bytes ? (d + 3) / 4 : d, n = table.panel_bytes / 4;
    const std::vector<double> origin(d);
    Array<float> x(n, d), c(k, d), codes(n, words), centre_codes(k, words), panel(words, n), terms(5, n), scores(k, n);
    std::vector<float> centred(d + 16);
    std::vector<Coding> codings;
    std::vector<Rival> rivals(k);
    int64_t rows[64];
    int32_t winners[64];
    const RowPanel row_panel{&panel(0, 0), &terms(0, 0), &terms(1, 0), &terms(2, 0)};
    const Codebook row_book{origin.data(), 127, table.reference_bias};
    const Codebook centre_book{origin.data(), in_bytes ? table.query_levels : 0, 0};
    float worst_error = 0;
    for (Size j = 0; j < k; ++j) {
        codings.push_back(table.encode(centre_book, c.view(), j, 1, centred.data(), (char*)&centre_codes(j, 0)));
        worst_error = std::max(worst_error, codings[j].error += 1e-4);
    }
    for (Size i = 0; i < n; ++i) {
        const Coding coding = table.encode(row_book, x.view(), i, 1, centred.data(), (char*)&codes(i, 0));
        rows[i] = i, terms(0, i) = coding.step, terms(1, i) = coding.square, terms(2, i) = coding.error;
    }
    if (in_bytes) table.gather_codes(codes.view(), rows, n, row_panel);
    else table.gather_floats(x.view(), rows, n, 1, nullptr, origin.data(), row_panel);
    const CodedCentres centres{
        (char*)&centre_codes(0, 0), codings.data(), k, words, in_bytes, 1e-5, 1e-6, worst_error, 1};
    const Size found =
        table.find_rivals(centres, row_panel, n, &terms(3, 0), winners, &terms(4, 0), &scores(0, 0), rivals.data());
    for (Size i = 0; i < n; ++i) {
        std::vector<double> costs(k);
        for (Size j = 0; j < k * d; ++j) costs[j / d] += std::pow(x(i, j % d) - c(j / d, j % d), 2);
        const Size nearest = std::min_element(costs.begin(), costs.end()) - costs.begin();
        const auto is_listed = [&](Rival rival) { return rival.centre == nearest && rival.lanes >> i & 1; };
        CHECK(winners[i] == nearest || std::any_of(rivals.begin(), rivals.begin() + found, is_listed));
    }
}

template <class T>
void check_scans(Size n) {
    Array<T> x(1, n);
    const auto begin = x.values.begin(), end = begin + n;
    CHECK(table.largest_magnitude(x.view()) == std::max(*std::max_element(begin, end), -*std::min_element(begin, end)));
    CHECK(table.count_at_most(x.view(), 1) == std::count_if(begin, end, [](T value) { return value <= 1; }));
    std::vector<float> values(begin, end);
    const float bound = table.bound_kth(values.data(), n, (n + 1) / 2, INFINITY);
    std::sort(values.begin(), values.end());
    CHECK(values[(n - 1) / 2] <= bound && bound <= values.back());
    x(0, n - 1) = NAN;
    CHECK(std::isnan(table.largest_magnitude(x.view())));
}

int main() {
    const Metric metrics[] = {{EUCLIDEAN, 2}, {MANHATTAN, 1}, {CHEBYSHEV, 1},    {MINKOWSKI, 3},
                              {COSINE, 2},    {MINKOWSKI, 1.5}, {INNER_PRODUCT, 2}};
    for (Size m : {1, 2, 5, 6})
        for (Size d : {1, 3, 16, 37})
            for (Size n : {1, 7, 16, 43, 64}) {
                check_products<float>(2 * m - 1, d, 2 * n - 1), check_products<double>(2 * m, d, n);
                for (Metric metric : metrics)
                    check_distances<float>(metric, m, d, n), check_distances<double>(metric, m, d, n);
                check_screen(false, m, d, 3 * n);
                if (table.query_levels) check_screen(true, m, d, 3 * n);
                check_winners(false, n, d), check_winners(table.query_levels, n, d);
                check_boxes(d), check_scans<float>(d * n), check_scans<double>(d * n);
            }
    std::printf("%s\n", table.name);
}
