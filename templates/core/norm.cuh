// Euclidean norms over the whole exponent range. Squares are summed as they are, and summed again
// with a scale only if that sum shows the need.
#pragma once
#include "core/summation.cuh"
#include "core/team.cuh"
#include "core/view.cuh"

// A sum of up to 2^23 squares that lies between `low` and `high` has lost nothing to underflow.
// Scaling the terms of any other sum by `up` or `down` takes it there, unless all of them are zero
// or one is not finite.
template <class R>
struct SquareRange;
template <>
struct SquareRange<float> {
  static constexpr float low = 0x1p-100f, high = 0x1p120f, up = 0x1p100f, down = 0x1p-80f;
};
template <>
struct SquareRange<double> {
  static constexpr double low = 0x1p-960, high = 0x1p960, up = 0x1p600, down = 0x1p-600;
};

// False for NaN.
template <class R>
__device__ __forceinline__ bool is_safe_sum(R squares) {
  return squares >= SquareRange<R>::low && squares <= SquareRange<R>::high;
}

// The power of two by which to scale the terms of this sum of squares.
template <class R>
__device__ __forceinline__ R scale_for_sum(R squares) {
  return is_safe_sum(squares) ? R(1) : squares < 1 ? SquareRange<R>::up : SquareRange<R>::down;
}

// sum + |x|^2
template <class T>
__device__ __forceinline__ Real<T> plus_square(Real<T> sum, T x) {
  if constexpr (is_complex<T>)
    return sum + x.re * x.re + x.im * x.im;
  else
    return sum + x * x;
}

// Whether a branch that this team needs must be taken by every team of its warp. `needed` is the
// same for all of a team's members. For a team of whole warps the vote changes nothing, but shows
// the compiler that the branch cannot split one: it would otherwise guard every shuffle after it.
template <class Team>
__device__ __forceinline__ bool any_team_in_warp(Team, bool needed) {
  if constexpr (Team::size > 1)
    return __any_sync(whole_warp, needed);
  else
    return needed;
}

// The sum of |scale * x(i)|^2 over a vector. Every member gets the same bits. IsLong is as for
// `sum_over`.
template <bool IsLong = false, class Team, class Vector>
__device__ __forceinline__ auto sum_of_squares(Team team, Vector x,
                                               Real<typename Vector::Value> scale = 1) {
  using R = Real<typename Vector::Value>;
  const auto include = [&](R sum, int i) { return plus_square(sum, x(i) * scale); };
  R sum = 0;
  if (team.active) sum = sum_over<IsLong>(sum, team.rank, x.rows, Team::size, include);
  return team.reduce(sum, Sum{});
}

// The 2-norm of a vector. Every member gets the same bits. It is Inf or NaN if an entry is.
template <bool IsLong = false, class Team, class Vector>
__device__ __forceinline__ auto euclidean_norm(Team team, Vector x) {
  const auto squares = sum_of_squares<IsLong>(team, x);
  if (!any_team_in_warp(team, !is_safe_sum(squares))) return sqrt(squares);
  const auto scale = scale_for_sum(squares);
  return sqrt(sum_of_squares<IsLong>(team, x, scale)) * (1 / scale);
}
