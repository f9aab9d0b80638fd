// Solves with a symmetric indefinite factorisation. The interchanges lie between the columns of L,
// so this is no plain substitution. P lanes of one warp share each right-hand side.
#pragma once
#include "core/spoil.cuh"
#include "indefinite/pivots.cuh"

template <int P>
using SideLanes = Team<P, 0>;

// Enough lanes to keep the team busy, and to read along a column that is contiguous.
template <class Team, int K, bool ByRows>
__host__ __device__ constexpr int lanes_for_side() {
  int p = 1;
  while (2 * p <= Team::lanes && (2 * p * K <= Team::size || (!ByRows && p < 8))) p *= 2;
  return p;
}

// x <- inverse(L * D) * x. Lanes with no right-hand side run along with an x of no rows.
// Returns whether the pivots are those of a factorisation.
template <int P, class Warp, class A, class Pivots, class X>
__device__ __forceinline__ bool solve_down(Warp warp, A a, Pivots pivots, X x) {
  using T = typename X::Value;
  const int p = warp.rank % P;
  const bool works = x.rows > 0, leads = works && p == 0;
  bool is_sound = true;
#pragma unroll 1
  for (int k = 0; k < a.rows; ++k) {
    const SymmetricStep step = pivots.starting_at(k);
    const int last = k + step.is_pair;
    is_sound &= pivots.holds(k, step);
    T first = T(0), second = T(0);
    if (leads) {
      exchange(x, last, step.partner);
      first = x(k), second = x(last);
      if (step.is_pair) {
        T top = first, bottom = second;
        PairDivisor<T>(a.trailing(k)).divide(top, bottom);
        x.set(k, top), x.set(last, bottom);
      } else {
        x.set(k, Divisor<T>(a(k, k)).divide(first));
      }
    }
    warp.sync();
    first = shuffle<P>(first, 0);
    if (step.is_pair) second = shuffle<P>(second, 0);
#pragma unroll 2
    for (int i = last + 1 + p; i < x.rows; i += P) {
      const T entry = minus_product(x(i), a(i, k), first);
      x.set(i, step.is_pair ? minus_product(entry, a(i, last), second) : entry);
    }
    warp.sync();
    k = last;
  }
  return is_sound;
}

// x <- inverse(L^T) * x
template <int P, class Warp, class A, class Pivots, class X>
__device__ __forceinline__ void solve_up(Warp warp, A a, Pivots pivots, X x) {
  using T = typename X::Value;
  const int p = warp.rank % P;
#pragma unroll 1
  for (int last = a.rows - 1; last >= 0; --last) {
    const SymmetricStep step = pivots.ending_at(last);
    const int k = last - step.is_pair;
    T first = T(0), second = T(0);
#pragma unroll 2
    for (int i = last + 1 + p; i < x.rows; i += P) {
      first = minus_product(first, a(i, k), x(i));
      if (step.is_pair) second = minus_product(second, a(i, last), x(i));
    }
    if constexpr (P > 1) {
      first = reduce_lanes<P>(first, Sum{});
      if (step.is_pair) second = reduce_lanes<P>(second, Sum{});
    }
    warp.sync();
    if (x.rows > 0 && p == 0) {
      x.set(k, x(k) + first);
      if (step.is_pair) x.set(last, x(last) + second);
      exchange(x, last, step.partner);
    }
    warp.sync();
    last = k;
  }
}

// b <- inverse(L * D * L^T) * b for K columns, by a team of one thread or of whole warps.
template <int K, class Team, class A, class Pivots, class B>
__device__ __forceinline__ void solve_symmetric(Team team, A a, Pivots pivots, B b) {
  constexpr int P = lanes_for_side<Team, K, B::by_rows>(), per_warp = Team::lanes / P;
#pragma unroll 1
  for (int left = team.warp * per_warp; left < K; left += Team::warps * per_warp) {
    const int j = left + team.lane() / P;
    const auto x = b.block(0, j, j < K ? b.rows : 0, 1);
    const bool is_sound = solve_down<P>(team.own_warp(), a, pivots, x);
    solve_up<P>(team.own_warp(), a, pivots, x);
    spoil_if(SideLanes<P>{team.lane() % P}, !is_sound, x);
  }
  team.sync();
}
