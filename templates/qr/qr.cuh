// geqrf, gelqf and geqlf, and the general form of the QR factorisation that they all are.
#pragma once
#include "householder/reflector.cuh"

// A = Q * R in place, in LAPACK's form, for a matrix of at most M x N. Each schedule has an
// overload, and all return with the result visible to the team.
template <int M, int N, class Team, class A, class Tau>
__device__ __forceinline__ void factor_qr(General, Team team, A a, Tau tau) {
#pragma unroll 1
  for (int k = 0; k < tau.rows; ++k) {
    const auto rest = a.trailing(k);
    const auto factor = reflect_column<is_long_for<Team>(M)>(team, rest.col_range(0, 1));
    report(team, tau.from(k, 0), factor);
    apply_reflector<is_long_for<Team>(M)>(team, a.below_diagonal(k), conj(factor), rest.from(0, 1));
  }
}

template <class Problem, class Schedule, class Team, class A, class Tau>
__device__ __forceinline__ void geqrf(Schedule schedule, Team team, A a, Tau tau) {
  factor_qr<Problem::m_size, Problem::n_size>(schedule, team, a, tau);
}

// A = L * Q is A^H = Q^H * L^H, which leaves the conjugates of the tails in the rows of A.
template <class Problem, class Schedule, class Team, class A, class Tau>
__device__ __forceinline__ void gelqf(Schedule schedule, Team team, A a, Tau tau) {
  factor_qr<Problem::n_size, Problem::m_size>(schedule, team, a.adjoint(), tau);
}

// Backwards, L is R.
template <class Problem, class Schedule, class Team, class A, class Tau>
__device__ __forceinline__ void geqlf(Schedule schedule, Team team, A a, Tau tau) {
  factor_qr<Problem::m_size, Problem::n_size>(schedule, team, a.reversed(), tau.rows_reversed());
}
