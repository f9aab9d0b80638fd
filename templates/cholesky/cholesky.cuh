// potrf, potrs and posv, and the general form of the Cholesky factorisation.
#pragma once
#include "triangular/substitute.cuh"

// A = L * L^H in place, for an order of at most N; only the lower triangle is read or written.
// Returns 0, or the 1-based column of the first pivot that is not positive. Columns before that
// one are right. Each schedule has an overload.
template <int N, class Team, class Matrix>
__device__ __forceinline__ int cholesky(General, Team team, Matrix a) {
  using T = typename Matrix::Value;
#pragma unroll 1
  for (int k = 0; k < a.cols; ++k) {
    const auto pivot = real(a(k, k));
    team.sync();
    if (!(pivot > 0)) return k + 1;

    const auto root = sqrt(pivot), inverse = 1 / root;
    const auto column = a.below_diagonal(k);
    if (team.rank == 0) a.set(k, k, root);
    transform(team, column, [&](T x) { return x * inverse; });
    subtract_outer<Part::lower>(team, a.trailing(k + 1), column, column.adjoint());
  }
  return 0;
}

// b <- inverse(L * L^H) * b
template <int N, Diagonal diagonal, class Schedule, class Team, class L, class B>
__device__ __forceinline__ void cholesky_solve(Schedule schedule, Team team, L l, B b) {
  solve_triangular<N, false, diagonal>(schedule, team, l, b);
  solve_triangular<N, true, diagonal>(schedule, team, l.adjoint(), b);
}

// Factors a and solves for the K columns of b, which is left alone if a is not positive definite.
template <int N, int K, class Schedule, class Team, class A, class B>
__device__ __forceinline__ int factor_and_solve(Schedule schedule, Team team, A a, B b) {
  const int info = cholesky<N>(schedule, team, a);
  if (info == 0) cholesky_solve<N, Diagonal::roots>(schedule, team, a, b);
  return info;
}

// A = U^H * U is the lower problem with L = U^H.
template <class Problem, class Matrix>
__device__ __forceinline__ auto as_lower(Matrix a) {
  if constexpr (Problem::fill_mode == fill_mode::upper)
    return a.adjoint();
  else
    return a;
}

template <class Problem, class Schedule, class Team, class A, class Info>
__device__ __forceinline__ void potrf(Schedule schedule, Team team, A a, Info info) {
  report(team, info, cholesky<Problem::m_size>(schedule, team, as_lower<Problem>(a)));
}

template <class Problem, class Schedule, class Team, class A, class B>
__device__ __forceinline__ void potrs(Schedule schedule, Team team, A a, B b) {
  cholesky_solve<Problem::m_size, Diagonal::general>(schedule, team, as_lower<Problem>(a), b);
}

template <class Problem, class Schedule, class Team, class A, class B, class Info>
__device__ __forceinline__ void posv(Schedule schedule, Team team, A a, B b, Info info) {
  report(
      team, info,
      factor_and_solve<Problem::m_size, Problem::k_size>(schedule, team, as_lower<Problem>(a), b));
}
