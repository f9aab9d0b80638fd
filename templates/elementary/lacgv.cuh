#pragma once
#include "core/loops.cuh"

template <class Problem, class Team, class X>
__device__ __forceinline__ void lacgv(General, Team team, X x) {
  copy(team, x.conjugated(), x);
}
