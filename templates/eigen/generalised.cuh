// The definite generalised eigenproblem: hegv, and the general form of hegst.
#pragma once
#include "cholesky/cholesky.cuh"
#include "eigen/heev.cuh"

// x += factor * y
template <class Team, class X, class Y>
__device__ __forceinline__ void add_multiple(Team team, X x, Real<typename X::Value> factor, Y y) {
  for_each_element(team, x, [&](int i, int) { x.set(i, x(i) + y(i) * factor); });
}

// b += column * row
template <class Team, class Column, class Row, class B>
__device__ __forceinline__ void add_outer(Team team, B b, Column column, Row row) {
  for_each_element(team, b, [&](int i, int j) {
    b.set(i, j, minus_product(b(i, j), -column(i, 0), row(0, j)));
  });
}

// A <- inverse(L) * A * inverse(L)^H in the lower triangle. The triangular solve that LAPACK gives
// each column is spread over the later steps, where it is one update of all earlier columns.
template <class Team, class A, class L>
__device__ __forceinline__ void divide_both_sides(Team team, A a, L l) {
  using T = typename A::Value;
#pragma unroll 1
  for (int k = 0; k < a.rows; ++k) {
    const Divisor<Real<T>> pivot(real(l(k, k)));
    const auto divide = [&](T x) { return x * pivot.scale * pivot.inverse; };
    const auto diagonal = pivot.divide(pivot.divide(real(a(k, k))));
    const auto row = a.block(k, 0, 1, k), column = a.below_diagonal(k);
    const auto factor = l.below_diagonal(k);
    transform(team, row, divide);
    report(team, a.trailing(k), diagonal);
    subtract_outer(team, a.block(k + 1, 0, column.rows, k), factor, row);
    transform(team, column, divide);
    add_multiple(team, column, -diagonal / 2, factor);
    subtract_hermitian_pair(team, a.trailing(k + 1), column, factor);
    add_multiple(team, column, -diagonal / 2, factor);
  }
}

// A <- L^H * A * L in the lower triangle, arranged in the same way.
template <class Team, class A, class L>
__device__ __forceinline__ void multiply_both_sides(Team team, A a, L l) {
  using T = typename A::Value;
#pragma unroll 1
  for (int k = 0; k < a.rows; ++k) {
    const auto pivot = real(l(k, k)), diagonal = real(a(k, k));
    const auto row = a.block(k, 0, 1, k).adjoint();
    const auto factor = l.block(k, 0, 1, k).adjoint();
    const auto column = a.below_diagonal(k);
    add_multiple(team, row, diagonal / 2, factor);
    transform(team, row, [](T x) { return -x; });
    subtract_hermitian_pair(team, a.block(0, 0, k, k), row, factor);
    add_multiple(team, row, -diagonal / 2, factor);
    transform(team, row, [&](T x) { return x * -pivot; });
    report(team, a.trailing(k), diagonal * pivot * pivot);
    add_outer(team, a.block(k + 1, 0, column.rows, k), column, factor.adjoint());
    transform(team, column, [&](T x) { return x * pivot; });
  }
}

// b <- L * b
template <class Team, class L, class B>
__device__ __forceinline__ void multiply_by_factor(Team team, L l, B b) {
  using T = typename B::Value;
#pragma unroll 1
  for (int k = l.rows - 1; k >= 0; --k) {
    add_outer(team, b.from(k + 1, 0), l.below_diagonal(k), b.row_range(k, 1));
    transform(team, b.row_range(k, 1), [&](T x) { return x * real(l(k, k)); });
  }
}

// It needs no scratch, and takes `work` only because cuSolverDx does.
template <class Problem, class Team, class A, class B, class Work>
__device__ __forceinline__ void hegst(General, Team team, A a, B b, Work) {
  if constexpr (Problem::eig_type == 1)
    divide_both_sides(team, as_lower<Problem>(a), as_lower<Problem>(b));
  else
    multiply_both_sides(team, as_lower<Problem>(a), as_lower<Problem>(b));
}

// The schedules of hegv's steps. All but General take teams that share a warp.
template <class Factor, class Transform, class Standard, class Solve>
struct AroundStandard {};

template <class Problem, class Factor, class Transform, class Standard, class Solve, class Team,
          class A, class B, class W, class Work, class Info>
__device__ __forceinline__ void hegv(AroundStandard<Factor, Transform, Standard, Solve>, Team team,
                                     A a, B b, W w, Work work, Info info) {
  constexpr int n = Problem::m_size;
  const auto l = as_lower<Problem>(b);
  int minor = cholesky<n>(Factor{}, team, l);
  team.sync();
  // An infinite pivot is positive, and would divide A to nothing.
  int infinite = n;
  for (int k = team.rank; k < n; k += Team::size)
    if (!isfinite(real(l(k, k)))) infinite = lesser(infinite, k);
  infinite = team.reduce(infinite, Least{});
  if (minor == 0 && infinite < n) minor = infinite + 1;
  if (minor != 0) report(team, info, n + minor);
  if (!any_team_in_warp(team, minor == 0)) return;
  if constexpr (Team::size > 1 && Team::size < warp_size) team.active &= minor == 0;

  hegst<Problem>(Transform{}, team, a, b, work);
  report(team, info, eigen_hermitian<Problem>(Standard{}, team, a, w, work));
  team.sync();
  if constexpr (wants_vectors<Problem> && Problem::eig_type == 3)
    multiply_by_factor(team, l, a);
  else if constexpr (wants_vectors<Problem>)
    solve_triangular<n, true, Diagonal::roots>(Solve{}, team, l.adjoint(), a);
}

template <class Problem, class Team, class A, class B, class W, class Work, class Info>
__device__ __forceinline__ void hegv(General, Team team, A a, B b, W w, Work work, Info info) {
  hegv<Problem>(AroundStandard<General, General, General, General>{}, team, a, b, w, work, info);
}

// The second phase of the standard problem, for those that have reached it.
template <class Phase>
struct IfDefinite {};

template <class Problem, class Phase, class Team, class A, class B, class W, class Work, class Info>
__device__ __forceinline__ void hegv(IfDefinite<Phase>, Team team, A a, B, W w, Work work,
                                     Info info) {
  if (info(0) == 0) heev<Problem>(Phase{}, team, a, w, work, info);
}
