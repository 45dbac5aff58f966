// The instruction set named by MLK_ISA, and the helpers that are the same for all of them.
#pragma once

#include <type_traits>
#include <utility>

#define MLK_STRING(text) #text
#define MLK_QUOTE(text) MLK_STRING(text)
#include MLK_QUOTE(MLK_ISA.h)

namespace mlk {
namespace {

constexpr double infinity = __builtin_inf();

// These three serve scalars and vectors alike.
template <class V>
MLK_INLINE V min(V a, V b) {
    return a < b ? a : b;
}

template <class V>
MLK_INLINE V max(V a, V b) {
    return a > b ? a : b;
}

template <class V>
MLK_INLINE V add(V a, V b) {
    return a + b;
}

template <class V>
MLK_INLINE V abs(V v) {
    using Bits = decltype(v < v);
    return V(Bits(v) & ~Bits(-V{}));
}

template <class T>
MLK_INLINE Vector<T> broadcast(T value) {
    return value - Vector<T>{};  // x - 0 is x even for -0, so the compiler drops the subtraction
}

template <class T, int N = lanes<T>>
MLK_INLINE Vector<T, N> load(const T* p) {
    Vector<T, N> v;
    __builtin_memcpy(&v, p, sizeof v);
    return v;
}

template <class V>
MLK_INLINE void store(void* p, V v) {
    __builtin_memcpy(p, &v, sizeof v);
}

// Up to n values: a whole vector if there are that many. A constant n costs no branch.
template <class T>
MLK_INLINE Vector<T> load(const T* p, Size n) {
    return n >= lanes<T> ? load(p) : load_first(p, n);
}

template <class T>
MLK_INLINE void store(T* p, Vector<T> v, Size n) {
    n >= lanes<T> ? store(p, v) : store_first(p, v, n);
}

template <class T>
MLK_INLINE Vector<T> lane_numbers() {
    Vector<T> lane{};
    MLK_UNROLL for (int i = 0; i < lanes<T>; ++i) lane[i] = i;
    return lane;
}

// Up to n values, and then `filler`.
template <class T>
MLK_INLINE Vector<T> load_or(const T* p, Size n, T filler) {
    if (n >= lanes<T>) return load(p);
    return lane_numbers<T>() < T(n) ? load_first(p, n) : broadcast(filler);
}

// Up to n values, converted to To, which is at least as wide as From.
template <class To, class From>
MLK_INLINE Vector<To> load_as(const From* p, Size n = lanes<To>) {
    if constexpr (std::is_same_v<To, From>) {
        return load(p, n);
    } else {
        if (n >= lanes<To>) return widen(load<From, lanes<To>>(p));
        const Floats first = load_first(p, n);
        return widen(load<From, lanes<To>>(reinterpret_cast<const From*>(&first)));
    }
}

// Makes the compiler load again what it has loaded before, rather than hold it in a register.
MLK_INLINE void forget_memory() { asm volatile("" ::: "memory"); }

// Calls body(start, n) for each vector of a row: n is the constant Lanes until the last, short one.
template <int Lanes, class Body>
MLK_INLINE void for_vectors(Size count, Body body) {
    Size start = 0;
    for (; start + Lanes <= count; start += Lanes) body(start, Size(Lanes));
    if (start < count) body(start, count - start);
}

// Lane i of the result is lane pick(i) of a and b laid end to end.
template <int (*pick)(int), class V, int... I>
MLK_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, pick(I)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){pick(I)...});
#endif
}

template <int (*pick)(int), class V>
MLK_INLINE V shuffle(V a, V b) {
    return shuffle<pick>(a, b, std::make_integer_sequence<int, lanes_of<V>>{});
}

// The even and the odd blocks of Block lanes, taken in turn from two vectors of N.
template <int N, int Block>
constexpr int even_blocks(int i) {
    return i & Block ? N + i - Block : i;
}

template <int N, int Block>
constexpr int odd_blocks(int i) {
    return even_blocks<N, Block>(i) + Block;
}

template <int Block>
constexpr int other_block(int i) {
    return i ^ Block;
}

constexpr int twice(int i) { return 2 * i; }
constexpr int twice_and_one(int i) { return 2 * i + 1; }

// Lanes of two vectors of N in turn, from lane First on.
template <int N, int First>
constexpr int in_turn(int i) {
    return First + i / 2 + i % 2 * N;
}

// Up to n of the values at p, p + 2, p + 4, ...
template <class T>
MLK_INLINE Vector<T> load_alternate(const T* p, Size n) {
    return shuffle<twice>(load(p, 2 * n - 1), load(p + lanes<T>, max<Size>(0, 2 * n - 1 - lanes<T>)));
}

// Transposes a square by swapping the off-diagonal blocks at each size.
template <class V, int N, int Block = 1>
MLK_INLINE void transpose(V (&rows)[N]) {
    if constexpr (Block < N) {
        MLK_UNROLL for (int i = 0; i < N; ++i) {
            if (i & Block) continue;
            const V upper = rows[i], lower = rows[i | Block];
            rows[i] = shuffle<even_blocks<N, Block>>(upper, lower);
            rows[i | Block] = shuffle<odd_blocks<N, Block>>(upper, lower);
        }
        transpose<V, N, 2 * Block>(rows);
    }
}

// Folds the lanes pairwise, as in reduce<Floats, add>(v).
template <class V, V (*fold)(V, V), int Block = lanes_of<V> / 2>
MLK_INLINE auto reduce(V v) {
    if constexpr (Block == 0) return v[0];
    else return reduce<V, fold, Block / 2>(fold(v, shuffle<odd_blocks<lanes_of<V>, Block>>(v, v)));
}

// Lane i of the result is the sum of the lanes of rows[i], which it overwrites.
template <class V, int N, int Block = 1>
MLK_INLINE V sum_each(V (&rows)[N]) {
    if constexpr (Block == N) {
        return rows[0];
    } else {
        MLK_UNROLL for (int i = 0; i < N; i += 2 * Block)
            rows[i] = shuffle<even_blocks<N, Block>>(rows[i], rows[i + Block]) +
                      shuffle<odd_blocks<N, Block>>(rows[i], rows[i + Block]);
        return sum_each<V, N, 2 * Block>(rows);
    }
}

// Calls body with min(n, Most), n >= 1, as a compile-time constant.
template <int Most, class Body>
MLK_INLINE void with_constant(Size n, Body body) {
    if constexpr (Most > 1)
        if (n < Most) return with_constant<Most - 1>(n, body);
    body(std::integral_constant<int, Most>{});
}

// Calls body with a zero of the float type.
template <class Body>
MLK_INLINE auto with_float(bool is_double, Body body) {
    return is_double ? body(0.0) : body(0.0f);
}

// Calls body with the matrix's data as a pointer to its own type.
template <class Body>
MLK_INLINE auto with_type(const Matrix& x, Body body) {
    return x.is_double ? body(reinterpret_cast<double*>(x.data)) : body(reinterpret_cast<float*>(x.data));
}

}  // namespace
}  // namespace mlk
