// Forms and applies Q = H(0) ... H(k - 1), where k is the length of tau and the tail of reflector j
// lies below the diagonal in column j. Every other way to store reflectors is a view of this one.
//
// Rows and Count bound the order of Q and k. Each schedule has an overload of both functions, and
// all return with their result visible to the team.
#pragma once
#include "householder/reflector.cuh"

// c <- Q * c, or Q^H * c.
template <int Rows, int Count, bool Adjoint, class Team, class V, class Tau, class C>
__device__ __forceinline__ void apply_q(General, Team team, V v, Tau tau, C c) {
#pragma unroll 1
  for (int step = 0; step < tau.rows; ++step) {
    const int j = Adjoint ? step : tau.rows - 1 - step;
    apply_reflector<is_long_for<Team>(Rows)>(team, v.below_diagonal(j),
                                             Adjoint ? conj(tau(j)) : tau(j), c.from(j, 0));
  }
}

// Replaces the reflectors in `a` by as many columns of Q as `a` has, which is at least k.
template <int Rows, int Count, class Team, class A, class Tau>
__device__ __forceinline__ void form_q(General, Team team, A a, Tau tau) {
  using T = typename A::Value;
  const int count = tau.rows;
  for_each_element(team, a, [&](int i, int j) {
    if (j >= count || i < j) a.set(i, j, T(i == j));
  });
#pragma unroll 1
  for (int j = count - 1; j >= 0; --j) {
    const T factor = tau(j);
    apply_reflector<is_long_for<Team>(Rows)>(team, a.below_diagonal(j), factor, a.from(j, j + 1));
    const auto column = a.block(j, j, a.rows - j, 1);
    for_each_element(team, column, [&](int i, int) {
      column.set(i, i == 0 ? T(1) - factor : is_zero(factor) ? T(0) : -factor * column(i));
    });
  }
}
