// Eigenvectors from a Schur form T, in memory and without scratch. T's diagonal and subdiagonal
// follow from its eigenvalues, so the vectors of T take their place: entry k of vector j lies at
// t(j, k). A real T has LAPACK's pairs, with the imaginary part as vector j + 1.
#pragma once
#include "schur/balance.cuh"

// The eigenvector that lies in column j of `m`, and in the next if it is one of a real pair.
template <class M>
struct PackedVector {
  using T = typename M::Value;
  using C = Complex<Real<T>>;
  M m;
  int j;
  bool is_pair;

  __device__ __forceinline__ C operator()(int k) const {
    if constexpr (is_complex<T>)
      return m(k, j);
    else
      return {m(k, j), is_pair ? m(k, j + 1) : T(0)};
  }

  __device__ __forceinline__ void set(int k, C value) const {
    if constexpr (is_complex<T>) {
      m.set(k, j, value);
    } else {
      m.set(k, j, value.re);
      if (is_pair) m.set(k, j + 1, value.im);
    }
  }
};

// Solves (T - w(j)) x = 0 upwards from row j, having idled from row `start`. Its largest entry
// stays between 1 and about `most`.
template <class H, class W>
__device__ __forceinline__ void substitute_eigenvector(H t, W w, int j, int start) {
  using T = typename H::Value;
  using R = Real<T>;
  using C = Complex<R>;
  constexpr R most = 1024;
  const C value = w(j);
  const PackedVector<decltype(t.transposed())> x{t.transposed(), j, !is_complex<T> && value.im > 0};
  const R least_pivot = fmax(SchurRange<R>::ulp * taxicab(value), SchurRange<R>::floor);
  R beyond = 0;  // a pair's entry j + 1, which is imaginary
  x.set(j, C(1));
  if (x.is_pair) {
    const R b = real(t(j, j + 1));
    beyond = fabs(b) >= value.im ? value.im / b : R(1);
    if (fabs(b) < value.im) x.set(j, C(b / value.im));
  }

  // Minus the product of row i with the entries from `known`.
  const auto remainder_of = [&](int i, int known) {
    C sum(0, x.is_pair ? -real(t(i, j + 1)) * beyond : R(0));
#pragma unroll 2
    for (int k = known; k <= j; ++k) sum = sum - x(k) * t(i, k);
    return sum;
  };
  const auto raised = [&](C pivot) {
    return taxicab(pivot) < least_pivot ? C(least_pivot) : pivot;
  };
  // Sets entry i, and returns the factor by which it had to shrink the vector.
  const auto solve_for = [&](int i, C sum, C pivot) {
    R shrink = 1;
    if (taxicab(sum) > most * taxicab(pivot)) {
      shrink = taxicab(pivot) / taxicab(sum), beyond *= shrink;
      sum = sum * (1 / taxicab(sum)) * taxicab(pivot);
#pragma unroll 1
      for (int k = i + 1; k <= j; ++k) x.set(k, x(k) * shrink);
    }
    x.set(i, Divisor<C>(pivot).divide(sum));
    return shrink;
  };

  // Members that go through the same rows together take the same branches.
#pragma unroll 1
  for (int i = start; i >= 0; --i) {
    const C own = w(i);
    if (i >= j || (!is_complex<T> && own.im > 0)) continue;
    C sum = remainder_of(i, i + 1);
    if (is_complex<T> || !(own.im < 0) || i == 0) {
      solve_for(i, sum, raised(own - value));
    } else {  // rows i - 1 and i are [diagonal b; c diagonal]
      const R b = real(t(i - 1, i)), c = -(own.im / b) * own.im;
      const C diagonal = C(own.re) - value, above = remainder_of(i - 1, i + 1);
      const bool swaps = fabs(c) > taxicab(diagonal);
      const C pivot = raised(swaps ? C(c) : diagonal), beside = swaps ? diagonal : C(b);
      const C factor = Divisor<C>(pivot).divide(swaps ? diagonal : C(c)), top = swaps ? sum : above;
      const R shrink = solve_for(i, (swaps ? above : sum) - factor * top,
                                 raised((swaps ? C(b) : diagonal) - factor * beside));
      solve_for(i - 1, top * shrink - beside * x(i), pivot);
    }
  }
  if (x.is_pair) t.set(j + 1, j + 1, T(beyond));
}

// Gives a vector length 1, and makes its largest entry real and positive.
template <class M>
__device__ __forceinline__ void normalise_eigenvector(PackedVector<M> x) {
  using R = Real<typename M::Value>;
  Magnitude<R> size;
#pragma unroll 2
  for (int i = 0; i < x.m.rows; ++i) size.include(x(i));
  const R scale = size.to_unit();
  R squares = 0, largest = 0;
  int at = 0;
#pragma unroll 2
  for (int i = 0; i < x.m.rows; ++i) {
    const R square = plus_square(R(0), x(i) * scale);
    squares += square;
    if (square > largest) largest = square, at = i;
  }
  const Complex<R> factor = conj(x(at) * scale) * (1 / sqrt(largest * squares));
#pragma unroll 2
  for (int i = 0; i < x.m.rows; ++i) {
    const Complex<R> entry = x(i) * scale * factor;
    x.set(i, {entry.re, i == at ? R(0) : entry.im});
  }
}

// z <- z times the eigenvectors of t. Only the part of t above its diagonal is read, and kept.
template <class Walk, class H, class W, class Z>
__device__ __forceinline__ void multiply_by_eigenvectors(Walk walk, H t, W w, Z z) {
  using T = typename H::Value;
  constexpr int n = Walk::order;
  walk.share(0, n, [&](int j) __attribute__((always_inline)) {
    const int last_of_round = lesser(j - walk.team.lane() + walk.team.lanes, n) - 1;
    if (is_complex<T> || !(w(j).im < 0)) substitute_eigenvector(t, w, j, last_of_round - 1);
  });
  walk.team.sync();
  walk.share(0, n, [&](int i) __attribute__((always_inline)) {
#pragma unroll 1
    for (int j = n - 1; j >= 0; --j) {
      T sum = T(0);
      walk.each(0, j + 1, [&](int k) { sum = minus_product(sum, -z(i, k), t(j, k)); });
      z.set(i, j, sum);
    }
  });
  walk.team.sync();
}

template <class Walk, class W, class Z>
__device__ __forceinline__ void normalise_eigenvectors(Walk walk, W w, Z z) {
  constexpr bool has_pairs = !is_complex<typename Z::Value>;
  walk.share(0, Walk::order, [&](int j) __attribute__((always_inline)) {
    const auto part = has_pairs ? w(j).im : 0;
    if (!(part < 0)) normalise_eigenvector(PackedVector<Z>{z, j, part > 0});
  });
  walk.team.sync();
}
