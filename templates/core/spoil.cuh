// NaN for the results of a problem that has none, such as one with a pivot that names no row.
#pragma once
#include "core/loops.cuh"

template <class T>
__device__ __forceinline__ T quiet_nan() {
  return T(Real<T>(__int_as_float(0x7fc00000)));
}

// Fills `a` with NaN if all members find that the problem `is_bad`.
template <class Team, class Matrix>
__device__ __forceinline__ void spoil_if(Team team, bool is_bad, Matrix a) {
  if (is_bad && team.active) {
#pragma unroll 1
    for (int j = 0; j < a.cols; ++j) {
#pragma unroll 1
      for (int i = team.rank; i < a.rows; i += Team::size)
        a.set(i, j, quiet_nan<typename Matrix::Value>());
    }
  }
  team.sync();
}

// The first of interchanges `first` to `end` - 1 that names none of so many rows, or else `end`.
// Each warp looks for itself, so there is no barrier.
template <class Team, class Pivots>
__device__ __forceinline__ int first_stray_pivot(Team team, Pivots ipiv, int first, int end,
                                                 int rows) {
  int stray = end;
#pragma unroll 4
  for (int k = first + team.lane(); k < end; k += Team::lanes)
    if (unsigned(ipiv(k)) - 1 >= unsigned(rows)) stray = lesser(stray, k);
  return team.own_warp().reduce(stray, Least{});
}
