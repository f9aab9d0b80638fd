// The inverse of a triangular matrix, in place.
#pragma once
#include "core/norm.cuh"
#include "core/spoil.cuh"
#include "inverse/panels.cuh"

// 0, or the place, from 1, of the first zero on the diagonal. Every member has read the diagonal
// before any returns.
template <class Team, class Matrix>
__device__ __forceinline__ int first_zero_on_diagonal(Team team, Matrix a) {
  int first = a.rows;
#pragma unroll 1
  for (int i = team.rank; i < a.rows; i += Team::size)
    if (is_zero(a(i, i))) first = lesser(first, i);
  first = team.reduce(first, Least{});
  if constexpr (Team::warps == 1) team.sync();
  return first < a.rows ? first + 1 : 0;
}

// The same for LU factors of order n, but n + i if interchange i, from 1, names no row.
template <class Team, class Matrix, class Pivots>
__device__ __forceinline__ int first_fault_in_factors(Team team, Matrix a, Pivots ipiv) {
  const int n = a.rows, stray = first_stray_pivot(team, ipiv, 0, n, n);
  const int zero = first_zero_on_diagonal(team, a);
  return stray < n ? n + stray + 1 : zero;
}

// Forward substitution on the identity, whose columns take the place of l's as those are used up.
// It leaves minus the inverse below the diagonal, and the diagonal as it was.
template <Diagonal diagonal, class Schedule, class Team, class L>
__device__ __forceinline__ void substitute_identity(Schedule, Team team, L l) {
  using Panel = Panels<Schedule>;
  const int n = l.rows;
  if (n > Panel::width) {
#pragma unroll 1
    for (int k = 0; k < n; k += Panel::width) {
      const int width = panel_width<Panel::width>(n, k), end = k + width;
      const auto corner = l.block(k, k, width, width), left = l.block(k, 0, width, k),
                 below = l.block(end, k, n - end, width);
      Panel::template solve<diagonal>(team, corner, left);
      Panel::template subtract<Part::whole>(team, l.block(end, 0, n - end, k), below, left);
      Panel::template solve<diagonal>(team, corner.transposed().reversed(),
                                      below.transposed().rows_reversed());
    }
  }
  if constexpr (Panel::width > 1) {
#pragma unroll 1
    for (int k = team.warp * Panel::width; k < n; k += Team::warps * Panel::width) {
      const int width = panel_width<Panel::width>(n, k);
      substitute_identity<diagonal>(General{}, team.own_warp(), l.block(k, k, width, width));
    }
    team.sync();
  }
}

// The lower triangle of l becomes that of X, where L * X = I holds to within rounding.
template <int N, Diagonal diagonal, class Schedule, class Team, class L>
__device__ __forceinline__ void invert_lower(Schedule schedule, Team team, L l) {
  using T = typename L::Value;
  substitute_identity<diagonal>(schedule, team, l);
  if constexpr (diagonal != Diagonal::unit) {
#pragma unroll 1
    for (int i = team.rank; i < l.rows; i += Team::size)
      l.set(i, i, Divisor<T>(l(i, i)).divide(T(1)));
  }
  const auto strict = l.block(1, 0, l.rows - 1, l.rows - 1);
  for_each_element<Part::lower>(team, strict,
                                [&](int i, int j) { strict.set(i, j, T(0) - strict(i, j)); });
}
