// matinv: LU, and substitution on the identity in the place of the factors.
//
// It solves U * X = inverse(L), so that A * X = I holds to within rounding, as from gesv. getri and
// Gauss-Jordan elimination promise that only of X * A.
#pragma once
#include "core/workspace.cuh"
#include "inverse/invert.cuh"
#include "lu/lu.cuh"

// Returns 0, or the 1-based column of the first zero pivot, and then a holds nothing of use.
// Each schedule has an overload.
template <int N, class Team, class Matrix, class Work>
__device__ __forceinline__ int factor_and_invert(General schedule, Team team, Matrix a, Work work) {
  using T = typename Matrix::Value;
  const auto ipiv = matrix_at<int, false>(&work.pivots.template as<int[N]>()[0], N, 1, N);
  const int info = lu<N, N>(schedule, team, a, PartialPivoting<decltype(ipiv)>{ipiv});
  if (info != 0) return info;
  invert_lower<N, Diagonal::unit>(schedule, team, a);
#pragma unroll 1
  for (int i = N - 1; i >= 0; --i) {
    const auto row = a.row_range(i, 1);
    copy(team, row.transposed(), work.row);
    const Divisor<T> divisor(work.row(i));
    for_each_element(team, row, [&](int, int j) {
      T rest = j < i ? a(i, j) : T(j == i ? 1 : 0);
      for (int k = N - 1; k > i; --k) rest = minus_product(rest, work.row(k), a(k, j));
      a.set(i, j, divisor.divide(rest));
    });
  }
  interchange_rows<true>(team, a.transposed(), ipiv, 0, N);
  return 0;
}

template <class Problem, class Schedule, class Team, class A, class Work, class Info>
__device__ __forceinline__ void matinv(Schedule schedule, Team team, A a, Work work, Info info) {
  const int failure = factor_and_invert<Problem::m_size>(schedule, team, a, work);
  report(team, info, failure);
  spoil_if(team, failure != 0, a);
}
