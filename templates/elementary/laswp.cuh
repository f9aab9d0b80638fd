#pragma once
#include "core/pivot.cuh"
#include "core/spoil.cuh"

// Rows count from 1. As in LAPACK, an increment of 0 does nothing.
template <class Problem, class Team, class A, class Pivots>
__device__ __forceinline__ void laswp(General, Team team, A a, Pivots ipiv, int k1, int k2,
                                      int incx) {
  const int first = k1 - 1, step = incx < 0 ? -incx : incx;
  const auto pivot_of = [&](int row) { return ipiv(first + (row - first) * step); };
  if (incx == 0) return;
  const int stray = first_stray_pivot(team, pivot_of, first, k2, a.rows);
  if (incx > 0) interchange_rows(team, a, pivot_of, first, k2);
  if (incx < 0) interchange_rows<true>(team, a, pivot_of, first, k2);
  spoil_if(team, stray < k2, a);
}
