// Marks the results of a problem that failed.
#pragma once
#include "core/loops.cuh"
#include "core/norm.cuh"

// NaN, or -1 among integers.
template <class Team, class To>
__device__ __forceinline__ void mark_as_failed(Team team, To to) {
  using T = typename To::Value;
  for_each_element(team, to, [&](int i, int j) {
    if constexpr (same_type<T, int>)
      to.set(i, j, -1);
    else
      to.set(i, j, T(Real<T>(__int_as_float(0x7fc00000))));
  });
}

// The team has just run a routine, which wrote `info` and the results.
template <class Team, class Info, class... Results>
__device__ __forceinline__ void mark_if_failed(Team team, Info info, Results... results) {
  team.sync();
  team.active = team.active && info(0) != 0;
  if (any_team_in_warp(team, team.active)) (mark_as_failed(team, results), ...);
}

// Likewise, but it only turns any `info` other than 0 into 1.
template <class Team, class Info>
__device__ __forceinline__ void flag_if_failed(Team team, Info info) {
  team.sync();
  if (team.active && team.rank == 0) info.set(0, info(0) != 0);
}
