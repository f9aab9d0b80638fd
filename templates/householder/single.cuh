// The routines that make and apply one reflector.
#pragma once
#include "householder/reflector.cuh"

template <class Problem, class Team, class Alpha, class X, class Tau>
__device__ __forceinline__ void larfg(General, Team team, Alpha alpha, X x, Tau tau) {
  // A team with no problem must not read what its neighbour rewrites.
  const auto h = make_reflector<is_long_for<Team>(Problem::m_size)>(
      team, alpha(0), x.row_range(0, team.active ? x.rows : 0));
  report(team, alpha, h.beta);
  report(team, tau, h.tau);
}

// A * H is (H^H * A^H)^H.
template <class Problem, class Team, class X, class Tau, class A>
__device__ __forceinline__ void larf(General, Team team, X x, Tau tau, A a) {
  constexpr bool right = Problem::side == side::right;
  apply_reflector<is_long_for<Team>(right ? Problem::n_size : Problem::m_size)>(
      team, x.from(1, 0), right ? conj(tau(0)) : tau(0),
      a.template transposed<right>().template conjugated<right>(), x(0));
}
