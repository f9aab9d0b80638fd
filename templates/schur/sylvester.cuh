// trsyl. Block (i, j) of X needs those below it and those to its left, so the members take the
// blocks of one antidiagonal at a time. The matrices are scaled to a size near 1 on the way.
#pragma once
#include "schur/balance.cuh"

// Replaces x by the solution of m * y = x. A pivot below `least` is raised to it, and told.
template <int K, class T>
__device__ __forceinline__ bool solve_raising_pivots(T (&m)[K][K], T (&x)[K], Real<T> least) {
  bool is_singular = false;
#pragma unroll
  for (int k = 0; k < K; ++k) {
#pragma unroll
    for (int i = k + 1; i < K; ++i) {
      const bool swaps = taxicab(m[i][k]) > taxicab(m[k][k]);
      const auto order = [&](T& upper, T& lower) {
        const T held = upper;
        upper = swaps ? lower : held, lower = swaps ? held : lower;
      };
#pragma unroll
      for (int j = k; j < K; ++j) order(m[k][j], m[i][j]);
      order(x[k], x[i]);
    }
    if (taxicab(m[k][k]) <= least) m[k][k] = T(least), is_singular = true;
    m[k][k] = Divisor<T>(m[k][k]).divide(T(1));
#pragma unroll
    for (int i = k + 1; i < K; ++i) {
      const T factor = m[i][k] * m[k][k];
#pragma unroll
      for (int j = k + 1; j < K; ++j) m[i][j] = minus_product(m[i][j], factor, m[k][j]);
      x[i] = minus_product(x[i], factor, x[k]);
    }
  }
#pragma unroll
  for (int k = K - 1; k >= 0; --k) {
#pragma unroll
    for (int j = k + 1; j < K; ++j) x[k] = minus_product(x[k], m[k][j], x[j]);
    x[k] = x[k] * m[k][k];
  }
  return is_singular;
}

// Whether rows k - 1 and k of a Schur form share a block.
template <class A>
__device__ __forceinline__ bool is_joined_above(A a, int k) {
  return !is_complex<typename A::Value> && k > 0 && k < a.rows && !is_zero(a(k, k - 1));
}

// The block of X whose top right corner is (top, last), in A X + X B = C. A real block is padded to
// 2 x 2, so that all take one path.
template <class T>
struct SylvesterBlock {
  using R = Real<T>;
  static constexpr int side = is_complex<T> ? 1 : 2, count = side * side;
  int rows[2], cols[2];
  T x[count];

  template <class A, class B, class C>
  __device__ __forceinline__ SylvesterBlock(A a, B b, C c, int top, int last)
      : rows{top, top + is_joined_above(a, top + 1)}, cols{last - is_joined_above(b, last), last} {
#pragma unroll
    for (int p = 0; p < count; ++p) x[p] = c(row(p), col(p));
  }

  __device__ __forceinline__ int bottom() const { return rows[1]; }
  __device__ __forceinline__ int first() const { return cols[0]; }

  // Takes term k of (of_left * left) * (of_right * right) from the right-hand side.
  template <class Left, class Right>
  __device__ __forceinline__ void subtract(Left left, Right right, int k, R of_left = 1,
                                           R of_right = 1) {
#pragma unroll
    for (int p = 0; p < count; ++p)
      x[p] = minus_product(x[p], left(row(p), k) * of_left, right(k, col(p)) * of_right);
  }

  // With the diagonal blocks of of_a * A and of_b * B. It tells if a pivot was raised to `least`.
  template <class A, class B>
  __device__ __forceinline__ bool solve(A a, B b, R of_a, R of_b, R least) {
    T m[count][count];
#pragma unroll
    for (int p = 0; p < count; ++p) {
#pragma unroll
      for (int q = 0; q < count; ++q) {
        T entry = T(0);
        if (p / side == q / side) entry = a(row(p), row(q)) * of_a;
        if (p % side == q % side) entry = entry + b(col(q), col(p)) * of_b;
        m[p][q] = is_used(p) && is_used(q) ? entry : T(p == q);
      }
      if (!is_used(p)) x[p] = T(0);
    }
    return solve_raising_pivots(m, x, least);
  }

  template <class C>
  __device__ __forceinline__ void store(C c) const {
#pragma unroll
    for (int p = 0; p < count; ++p)
      if (is_used(p)) c.set(row(p), col(p), x[p]);
  }

 private:
  __device__ __forceinline__ int row(int p) const { return rows[p % side]; }
  __device__ __forceinline__ int col(int p) const { return cols[p / side]; }
  __device__ __forceinline__ bool is_used(int p) const {
    return (p % side == 0 || rows[1] > rows[0]) && (p / side == 0 || cols[1] > cols[0]);
  }
};

// op(A), read backwards if that makes it upper triangular.
template <transpose mode, class A>
__device__ __forceinline__ auto as_upper_schur(A a) {
  constexpr bool turns = mode != transpose::non_transposed;
  return a.template transposed<turns>()
      .template conjugated<mode == transpose::conj_transposed>()
      .template reversed<turns>();
}

template <class Problem, class Schedule, class Team, class A, class B, class C, class Scale,
          class Info>
__device__ __forceinline__ void trsyl(Schedule, Team team, A given_a, B given_b, C given_c,
                                      Scale scale, int isgn, Info info) {
  using T = typename C::Value;
  using R = Real<T>;
  constexpr int m = Problem::m_size, n = Problem::n_size;
  const Walker<n, Team> walk{team};
  const auto a = as_upper_schur<Problem::transpose>(given_a);
  const auto b = as_upper_schur<Problem::transpose_b>(given_b);
  const auto c = given_c.template rows_reversed<Problem::transpose != transpose::non_transposed>()
                     .transposed()
                     .template rows_reversed<Problem::transpose_b != transpose::non_transposed>()
                     .transposed();

  auto size = magnitude_to_depth(team, a, !is_complex<T>);
  size.bits = greater(size.bits, magnitude_to_depth(team, b, !is_complex<T>).bits);
  const auto of_c = magnitude_to_depth(team, c, m);
  transform(team, c, [&](T x) { return x * of_c.to_unit(); });
  const R unit = size.to_unit(), least = SchurRange<R>::ulp;
  bool fails = !size.is_finite();
#pragma unroll 1
  for (int wave = 0; wave < m + n - 1; ++wave) {
    walk.share(greater(0, wave - m + 1), lesser(wave + 1, n), [&](int last) {
      const int top = m - 1 - (wave - last);
      if (is_joined_above(a, top) || is_joined_above(b, last + 1)) return;
      SylvesterBlock<T> block(a, b, c, top, last);
      walk.each(block.bottom() + 1, m, [&](int k) { block.subtract(a, c, k, unit); });
      walk.each(0, block.first(), [&](int k) { block.subtract(c, b, k, 1, unit * isgn); });
      fails |= block.solve(a, b, unit, unit * isgn, least);
      block.store(c);
    });
    team.sync();
  }

  // X is 2^power times what was found. What would overflow of that goes into `scale`.
  const auto of_x = magnitude_to_depth(team, c, m);
  const int power =
      (leading_bits(unit) >> size.shift) - (leading_bits(of_c.to_unit()) >> size.shift);
  const int excess = greater(0, exponent_of(of_x) + power - SchurRange<R>::most_exponent);
  const R half = ldexp(R(1), (power - excess) / 2), odd = ldexp(R(1), (power - excess) % 2);
  transform(team, c, [&](T x) { return x * half * half * odd; });
  const R factor = ldexp(R(1), -excess);
  report(team, scale, factor);
  report(team, info, walk.greatest(fails || !of_x.is_finite() || factor == 0));
}
