// Balancing makes errors small beside the balanced matrix. Scaled back, they may be large beside
// the given one. The eigenvalues gain from it and are kept, and a spoilt vector is found again.
#pragma once
#include "schur/vectors.cuh"

// Whether one row was scaled over 4 times as much as another.
template <class Walk, class Powers>
__device__ __forceinline__ bool may_spoil_vectors(Walk walk, Powers powers) {
  int up = 0, down = 0;
  walk.share(0, Walk::order, [&](int i) {
    up = greater(up, int(powers(i).re)), down = greater(down, -int(powers(i).re));
  });
  return walk.greatest(up) + walk.greatest(down) > 2;
}

// original <- the matrix that was permuted and scaled to make `a`. `basis` holds that permutation,
// and `powers` is as balance_norms left it.
template <class Walk, class A, class Z, class Powers, class Original>
__device__ __forceinline__ void undo_balancing(Walk walk, A a, Z basis, Powers powers,
                                               Original original) {
  using R = Real<typename A::Value>;
  walk.share(0, Walk::order, [&](int j) {
    int place = 0;
    while (place + 1 < Walk::order && is_zero(basis(place, j))) ++place;
    powers.set(j, {powers(j).re, R(place)});
  });
  walk.team.sync();
  walk.share(0, Walk::order, [&](int i) {
#pragma unroll 1
    for (int j = 0; j < Walk::order; ++j) {
      const int power = int(powers(i).re - powers(j).re);
      original.set(int(powers(i).im), int(powers(j).im),
                   a(i, j) * ldexp(R(1), power / 2) * ldexp(R(1), power - power / 2));
    }
  });
  walk.team.sync();
}

// A complex matrix. For real data, its two parts lie apart.
template <class A, class Imaginary>
struct ComplexParts {
  using C = Complex<Real<typename A::Value>>;
  A a;
  Imaginary imaginary;

  __device__ __forceinline__ C operator()(int i, int j) const {
    if constexpr (is_complex<typename A::Value>)
      return a(i, j);
    else
      return {a(i, j), imaginary(i, j)};
  }

  __device__ __forceinline__ void set(int i, int j, C value) const {
    if constexpr (is_complex<typename A::Value>)
      a.set(i, j, value);
    else
      a.set(i, j, value.re), imaginary.set(i, j, value.im);
  }
};

// m <- its LU factors with partial pivoting, whose order is not kept. Pivots are raised to `least`.
template <class Walk, class M, class R>
__device__ __forceinline__ void factor_shifted(Walk walk, M m, R least) {
  constexpr int n = Walk::order;
#pragma unroll 1
  for (int k = 0; k < n; ++k) {
    int best = k;
#pragma unroll 1
    for (int i = k + 1; i < n; ++i) best = taxicab(m(i, k)) > taxicab(m(best, k)) ? i : best;
    const Complex<R> pivot = taxicab(m(best, k)) < least ? Complex<R>(least) : m(best, k);
    walk.team.sync();
    walk.share(0, n, [&](int j) {
      const Complex<R> held = j == k ? pivot : m(best, j);
      m.set(best, j, m(k, j)), m.set(k, j, held);
    });
    walk.team.sync();
    walk.share(k + 1, n, [&](int i) {
      const Complex<R> factor = Divisor<Complex<R>>(pivot).divide(m(i, k));
      m.set(i, k, factor);
#pragma unroll 1
      for (int j = k + 1; j < n; ++j) m.set(i, j, minus_product(m(i, j), factor, m(k, j)));
    });
    walk.team.sync();
  }
}

// x <- a multiple of (M^H M)^-1 x, from the factors of M. The order of their rows cancels.
template <class M, class X>
__device__ __forceinline__ void iterate_inversely(M m, X x) {
  using C = typename M::C;
  const int n = x.m.rows;
#pragma unroll 1
  for (int pass = 0; pass < 4; ++pass) {  // with U^H, L^H, L and U
    const bool is_adjoint = pass < 2, is_unit = pass == 1 || pass == 2, ascends = pass % 2 == 0;
    const auto entry = [&](int i, int k) { return is_adjoint ? conj(m(k, i)) : m(i, k); };
#pragma unroll 1
    for (int step = 0; step < n; ++step) {
      const int i = ascends ? step : n - 1 - step, first = ascends ? 0 : i + 1;
      C sum = x(i);
#pragma unroll 1
      for (int k = first; k < first + step; ++k) sum = minus_product(sum, entry(i, k), x(k));
      x.set(i, sum = is_unit ? sum : Divisor<C>(entry(i, i)).divide(sum));
#pragma unroll 1
      for (int k = taxicab(sum) > 1024 ? 0 : n; k < n; ++k)
        x.set(k, x(k) * normaliser(taxicab(sum)));
    }
  }
}

// Replaces each vector x in z, if |a x - w x| is more than a few roundings of |a| |x| in the
// 1-norm, by the one with the least residual. Left vectors take the conjugates of w. `factors` is
// scratch.
template <bool Conjugates, class Walk, class A, class W, class Z, class M>
__device__ __forceinline__ void mend_eigenvectors(Walk walk, A a, W w, Z z, M factors) {
  using R = Real<typename A::Value>;
  using C = Complex<R>;
  constexpr int n = Walk::order, most_steps = 4;  // one nearly always serves
  constexpr bool has_pairs = !is_complex<typename A::Value>;
  const R unit = magnitude_to_depth(walk.team, a, n).to_unit();
  R norm = 0;
  walk.share(0, n, [&](int j) {
    R sum = 0;
#pragma unroll 1
    for (int i = 0; i < n; ++i) sum += taxicab(a(i, j) * unit);
    norm = fmax(norm, sum);
  });
  const R allowed =
      8 * SchurRange<R>::ulp * walk.team.reduce(norm, [](R x, R y) { return fmax(x, y); });
#pragma unroll 1
  for (int j = 0, steps = 0; j < n;) {
    const C value = (Conjugates ? conj(w(j)) : w(j)) * unit;
    const PackedVector<Z> x{z, j, has_pairs && w(j).im > 0};
    R excess = 0;
    walk.share(0, has_pairs && w(j).im < 0 ? 0 : n, [&](int i) {
      C residual = x(i) * value;
#pragma unroll 1
      for (int k = 0; k < n; ++k) residual = residual - x(k) * (a(i, k) * unit);
      excess += taxicab(residual) - allowed * taxicab(x(i));
    });
    const bool is_spoilt = walk.team.reduce(excess, Sum{}) > 0;
    if (!any_team_in_warp(walk.team, is_spoilt) || ++steps > most_steps) {
      ++j, steps = 0;
      continue;
    }
    const Walk due = walk.only_if(is_spoilt);
    walk.team.sync();
    due.share(0, n, [&](int i) {
#pragma unroll 1
      for (int k = 0; k < n; ++k) factors.set(i, k, C(a(i, k) * unit) - (i == k ? value : C(0)));
      // Exact zeros could keep it orthogonal to what is sought.
      if (steps > 1) x.set(i, x(i) + C(SchurRange<R>::ulp));
    });
    walk.team.sync();
    factor_shifted(due, factors,
                   fmax(SchurRange<R>::ulp * taxicab(value), UnitRange<R>::negligible));
    if (due.leads()) iterate_inversely(factors, x), normalise_eigenvector(x);
    walk.team.sync();
  }
}
