// Forms Q with all of it in the registers of a P x Q grid of threads. Each warp has columns from
// every part of it, so all have the same work, and none waits for another until the end.
#pragma once
#include "householder/slabs.cuh"

template <int P, int Q, int Cols>
struct FormedTile {};

template <int Rows, int Count, int P, int Q, int Cols, class Team, class A, class Tau>
__device__ __forceinline__ void form_q(FormedTile<P, Q, Cols>, Team team, A a, Tau tau) {
  using T = typename A::Value;
  Tile<T, Rows, Cols, P, Q> x(team.rank);
  x.each([&](T& element, int r, int c) { element = T(x.p - x.q == c * Q - r * P); });
  reflect_tile<false>(a, tau, tau.rows, true, x, StepsTo<ceil_div(Count, P)>{});
  team.sync();
  x.store(team, a);
  team.sync();
}
