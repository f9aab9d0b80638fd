// gels. Every shape and transpose is one of two problems on a matrix that is not wide.
#pragma once
#include "qr/qr.cuh"
#include "triangular/substitute.cuh"

// Factors a, and replaces b by Q^H * b.
template <int M, int N, class Team, class A, class Tau, class B>
__device__ __forceinline__ void factor_and_project(General, Team team, A a, Tau tau, B b) {
  factor_qr<M, N>(General{}, team, a, tau);
#pragma unroll 1
  for (int k = 0; k < a.cols; ++k)
    apply_reflector<is_long_for<Team>(M)>(team, a.below_diagonal(k), conj(tau(k)), b.from(k, 0));
}

struct Larger {
  template <class R>
  __device__ __forceinline__ R operator()(R a, R b) const {
    return fmax(a, b);
  }
};

// Scales by a power of two, which is exact unless the result is subnormal.
template <Part part = Part::whole, class Team, class Matrix>
__device__ __forceinline__ void rescale(Team team, Matrix a, Real<typename Matrix::Value> scale) {
  if (any_team_in_warp(team, scale != 1))
    for_each_element<part>(team, a, [&](int i, int j) { a.set(i, j, a(i, j) * scale); });
}

// The factor that moves a size near either end of the range away from it.
template <class R>
__device__ __forceinline__ R scale_for_size(R size) {
  constexpr R rescue = SafeRange<R>::rescue, small = SafeRange<R>::tiny * rescue;
  return size > 1 / small ? 1 / rescue : size > 0 && size < small ? rescue * rescue : 1;
}

// Applies that of a matrix's largest entry, and returns it. A NaN has no say in that, and stays
// where it is.
template <class Team, class Matrix>
__device__ __forceinline__ auto scale_into_range(Team team, Matrix a) {
  Real<typename Matrix::Value> size = 0;
  for_each_element(team, a, [&](int i, int j) {
    size = fmax(size, fmax(fabs(real(a(i, j))), fabs(imag(a(i, j)))));
  });
  const auto scale = scale_for_size(team.reduce(size, Larger{}));
  rescale(team, a, scale);
  return scale;
}

// Minimises |A * X - B| for an M x N matrix and K columns. X replaces the first N rows of B, and
// the rest become the residual in the basis of Q.
template <int M, int N, int K, class Schedule, class Team, class A, class Tau, class B>
__device__ __forceinline__ void least_squares(Schedule schedule, Team team, A a, Tau tau, B b) {
  const auto a_scale = scale_into_range(team, a), b_scale = scale_into_range(team, b);
  const auto r = a.row_range(0, a.cols);
  const auto x = b.row_range(0, a.cols);
  factor_and_project<M, N>(schedule, team, a, tau, b);
  solve_triangular<N, true, Diagonal::general>(schedule, team, r, x);
  rescale<Part::upper>(team, r, 1 / a_scale);
  rescale(team, x, a_scale / b_scale);
  rescale(team, b.from(a.cols, 0), 1 / b_scale);
}

// The least X for which A^H * X equals the first N rows of B. It replaces all M rows.
template <int M, int N, class Schedule, class Team, class A, class Tau, class B>
__device__ __forceinline__ void least_norm(Schedule schedule, Team team, A a, Tau tau, B b) {
  using T = typename B::Value;
  const auto r = a.row_range(0, a.cols);
  const auto given = b.row_range(0, a.cols), rest = b.from(a.cols, 0);
  const auto a_scale = scale_into_range(team, a), b_scale = scale_into_range(team, given);
  factor_qr<M, N>(schedule, team, a, tau);
  solve_triangular<N, false, Diagonal::general>(schedule, team, r.adjoint(), given);
  for_each_element(team, rest, [&](int i, int j) { rest.set(i, j, T(0)); });
#pragma unroll 1
  for (int k = a.cols - 1; k >= 0; --k)
    apply_reflector<is_long_for<Team>(M)>(team, a.below_diagonal(k), tau(k), b.from(k, 0));
  rescale<Part::upper>(team, r, 1 / a_scale);
  rescale(team, b, a_scale / b_scale);
}

// The LQ factors of a wide A are the QR factors of A^H, and A^T * X = B is the conjugate of a
// problem in A^H.
template <class Problem, bool wide, class Schedule, class Team, class A, class Tau, class B>
__device__ __forceinline__ void gels_as(Schedule schedule, Team team, A a, Tau tau, B b) {
  constexpr int M = greater(Problem::m_size, Problem::n_size),
                N = lesser(Problem::m_size, Problem::n_size);
  const auto tall = a.template transposed<wide>().template conjugated<wide>();
  const auto sides = b.template conjugated<Problem::transpose == transpose::transposed>();
  if constexpr (wide == (Problem::transpose != transpose::non_transposed))
    least_squares<M, N, Problem::k_size>(schedule, team, tall, tau, sides);
  else
    least_norm<M, N>(schedule, team, tall, tau, sides);
}

template <class Problem, class Schedule, class Team, class A, class Tau, class B>
__device__ __forceinline__ void gels(Schedule schedule, Team team, A a, Tau tau, B b) {
  gels_as<Problem, (Problem::m_size < Problem::n_size)>(schedule, team, a, tau, b);
}
