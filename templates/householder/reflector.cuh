// Householder reflectors H = I - tau * v * v^H, with LAPACK's conventions. The first entry of v is
// 1 and is not stored; the rest is its tail. These are the general forms, which need no scratch.
// IsLong is as for `sum_over`.
#pragma once
#include "core/division.cuh"
#include "core/loops.cuh"
#include "core/norm.cuh"
#include "core/summation.cuh"

// The reflector for which H^H * (alpha, x) = (beta, 0). Its tail is x * factor.
template <class T>
struct Reflector {
  Real<T> beta;
  T tau, factor;

  // `squares` is |alpha|^2 + |x|^2, and must be a safe sum.
  static __device__ __forceinline__ Reflector of(T alpha, Real<T> squares) {
    using R = Real<T>;
    const R norm = sqrt(squares), beta = -copysign(norm, real(alpha));
    const T head = alpha - T(beta);
    if constexpr (is_complex<T>)
      return {beta, T(-head.re / beta, -head.im / beta),
              conj(head) * (1 / plus_square(R(0), head))};
    else
      return {beta, -head / beta, 1 / head};
  }

  // LAPACK's choice when there is nothing to annihilate and alpha is real.
  static __device__ __forceinline__ Reflector identity(T alpha) {
    return {real(alpha), T(0), T(1)};
  }
};

// LAPACK's larfg: replaces the vector x by the tail, and gives every member beta and tau.
// It ends with a barrier, so the caller may then overwrite the place that alpha came from.
// Inf or NaN gives a result that is not finite.
template <bool IsLong = false, class Team, class T, class Vector>
__device__ __forceinline__ Reflector<T> make_reflector(Team team, T alpha, Vector x) {
  using R = Real<T>;
  R tail = sum_of_squares<IsLong>(team, x), scale = 1;
  bool is_identity = false;
  if (any_team_in_warp(team, tail == 0 || !is_safe_sum(plus_square(tail, alpha)))) {
    scale = scale_for_sum(plus_square(tail, alpha));
    is_identity = sum_of_squares(team, x, SquareRange<R>::up) == 0 && imag(alpha) == 0;
    tail = sum_of_squares<IsLong>(team, x, scale);
  }
  auto h = Reflector<T>::of(alpha * scale, plus_square(tail, alpha * scale));
  h.beta *= 1 / scale;
  if (is_identity) h = Reflector<T>::identity(alpha);
  // Each member rewrites only the entries that it has read.
  if (team.active && !is_identity) {
#pragma unroll 4
    for (int i = team.rank; i < x.rows; i += Team::size) x.set(i, x(i) * scale * h.factor);
  }
  team.sync();
  return h;
}

// Replaces a column by beta and the tail below it, and gives every member tau.
template <bool IsLong = false, class Team, class Column>
__device__ __forceinline__ auto reflect_column(Team team, Column column) {
  const auto h = make_reflector<IsLong>(team, column(0), column.row_range(1, column.rows - 1));
  report(team, column, h.beta);
  team.sync();
  return h.tau;
}

// c <- H * c, where v is `head` followed by the vector `tail`, and c has as many rows as v.
// Pass conj(tau) for H^H. For c * H, pass c.adjoint() and conj(tau). A tau of 0 changes nothing.
template <bool IsLong = false, class Team, class Tail, class T, class Matrix>
__device__ __forceinline__ void apply_reflector(Team team, Tail tail, T tau, Matrix c,
                                                T head = T(1)) {
  // 2^shift lanes of one warp share a column: enough to read along it, or to keep the team busy.
  int shift = 0;
  while ((2 << shift) <= Team::lanes && (1 << shift) < tail.rows &&
         ((c.cols << shift) < Team::size || (!Matrix::by_rows && shift < 3)))
    ++shift;
  const int width = 1 << shift, member = team.rank & (width - 1);
#pragma unroll 1
  for (int first = 0; first < c.cols; first += Team::size >> shift) {
    const int j = first + (team.rank >> shift);
    const bool works = team.active && j < c.cols && !is_zero(tau);
    const int length = works ? tail.rows : 0;
    T product = works && member == 0 ? conj(head) * c(0, j) : T(0);
    product = sum_over<IsLong>(product, member, length, width, [&](T sum, int i) {
      return minus_product(sum, -conj(tail(i)), c(i + 1, j));
    });
    if constexpr (Team::size > 1) {
      for (int distance = 1; distance < width; distance *= 2)
        product = product + shuffle_xor(product, distance);
    }
    product = tau * product;
    if (works && member == 0) c.set(0, j, minus_product(c(0, j), head, product));
#pragma unroll 4
    for (int i = member; i < length; i += width)
      c.set(i + 1, j, minus_product(c(i + 1, j), tail(i), product));
  }
  team.sync();
}
