// RuntimeSize: a problem's sizes are only bounds, and its views have the extents that count.
#pragma once
#include "core/marking.cuh"

// The general form. A routine has an overload if it decides anything by the problem's sizes.
struct AnySize : General {};

template <class Problem>
__device__ __forceinline__ bool is_within_bounds(Offset m, Offset n) {
  return m >= 0 && m <= Problem::m_size && n >= 0 && n <= Problem::n_size;
}

// `to` gets `own` in its leading part, where that may lie already, and zero elsewhere.
template <class Team, class Own, class To>
__device__ __forceinline__ void store_padded(Team team, Own own, To to) {
  using T = typename To::Value;
  for_each_element(team, to, [&](int i, int j) {
    to.set(i, j, i < own.rows && j < own.cols ? own(i, j) : T(0));
  });
}
