// The product of an upper and a lower triangle, in the place that they share.
#pragma once
#include "core/pivot.cuh"
#include "inverse/panels.cuh"

// Minus a matrix, which turns a schedule's subtraction into an addition.
template <class Matrix>
struct Negated : Matrix {
  __device__ __forceinline__ auto operator()(int i, int j) const {
    return -Matrix::operator()(i, j);
  }
  __device__ __forceinline__ Negated from(int i, int j) const { return {Matrix::from(i, j)}; }
};

// y <- U * x, for the upper triangle of a corner of order at most Width. Only the entries x(first)
// and later are read, and the others count as zero.
template <bool Unit, int Width, class T, class U, class Entry>
__device__ __forceinline__ void upper_times(U u, Entry x, int first, T (&y)[Width]) {
#pragma unroll
  for (int j = 0; j < Width; ++j) {
    y[j] = T(0);
    if (j >= first && j < u.cols) {
      const T entry = x(j);
#pragma unroll
      for (int i = 0; i < Width; ++i)
        if (i < j) y[i] = minus_product(y[i], -u(i, j), entry);
      y[j] = Unit ? entry : u(j, j) * entry;
    }
  }
}

// b <- U * b, a column to each thread. There is no barrier.
template <bool Unit, int Width, class Team, class U, class B>
__device__ __forceinline__ void multiply_band(Team team, U u, B b) {
#pragma unroll 1
  for (int j = team.rank; j < b.cols; j += Team::size) {
    const auto column = b.col_range(j, 1);
    typename B::Value y[Width];
    upper_times<Unit>(u, column, 0, y);
#pragma unroll
    for (int i = 0; i < Width; ++i)
      if (i < b.rows) column.set(i, y[i]);
  }
}

// A part of l <- U * L, for two corners that may lie in one place. One warp takes them.
template <Part part, bool UnitL, int Width, class Warp, class U, class L>
__device__ __forceinline__ void multiply_corners(Warp warp, U u, L l) {
  using T = typename L::Value;
  const int j = warp.rank;
  T y[Width];
  upper_times<false>(u, [&](int i) { return UnitL && i == j ? T(1) : l(i, j); }, j, y);
  warp.sync();
#pragma unroll
  for (int i = 0; i < Width; ++i)
    if (i < l.rows && j < l.cols && is_in<part>(i, j)) l.set(i, j, y[i]);
}

// A part of l <- U * L, for the upper triangle of u and the lower triangle of l. Either they are
// one view and L's diagonal is all ones, or u is l's adjoint and only the lower part is wanted.
template <Part part, class Schedule, class Team, class U, class L>
__device__ __forceinline__ void multiply_triangles(Schedule, Team team, U u, L l) {
  using Panel = Panels<Schedule>;
  constexpr bool whole = part == Part::whole;
#pragma unroll 1
  for (int k = 0; k < l.rows; k += Panel::width) {
    const int width = panel_width<Panel::width>(l.rows, k);
    const auto u_corner = u.block(k, k, width, width), above = u.block(0, k, k, width);
    const auto l_corner = l.block(k, k, width, width), left = l.block(k, 0, width, k);
    if (l.rows > Panel::width && k > 0) {
      Panel::template subtract<part>(team, l.block(0, 0, k, k), Negated<U>{above}, left);
      multiply_band<false, Panel::width>(team, u_corner, left);
      if constexpr (whole)
        multiply_band<true, Panel::width>(team, l_corner.transposed(), above.transposed());
      team.sync();
    }
    if (team.warp == 0)
      multiply_corners<part, whole, Panel::width>(team.own_warp(), u_corner, l_corner);
    team.sync();
  }
}

// The lower triangle of l becomes that of L^H * L.
template <int N, class Schedule, class Team, class L>
__device__ __forceinline__ void multiply_by_adjoint(Schedule schedule, Team team, L l) {
  multiply_triangles<Part::lower>(schedule, team, l.adjoint(), l);
  if constexpr (is_complex<typename L::Value>) {
    // Fused multiply-adds leave rounding errors in the imaginary part of conj(x) * x.
#pragma unroll 1
    for (int i = team.rank; i < l.rows; i += Team::size) l.set(i, i, real(l(i, i)));
    team.sync();
  }
}

// a <- U * L * P, for its own triangles, of which L has a unit diagonal, and interchanges P.
template <int N, class Schedule, class Team, class A, class Pivots>
__device__ __forceinline__ void multiply_factors(Schedule schedule, Team team, A a, Pivots ipiv) {
  multiply_triangles<Part::whole>(schedule, team, a, a);
  interchange_rows<true>(team, a.transposed(), ipiv, 0, a.rows);
}
