// Inverses and products of triangles, with the result in the registers of a team. The triangles
// are read where they lie, so warps meet only before and after a store.
#pragma once
#include "inverse/inverse.cuh"
#include "triangular/slabs.cuh"

template <int P, int Q>
struct InverseTile {};

// The inverse of l's lower triangle, by substitution on the identity.
template <int N, Diagonal diagonal, int P, int Q, class Team, class L>
__device__ __forceinline__ auto inverse_in_tile(Team team, L l) {
  using T = typename L::Value;
  Tile<T, N, N, P, Q, Part::lower> x(team.rank);
  x.each([&](T& element, int r, int c) { element = T(x.p - x.q == c * Q - r * P ? 1 : 0); });
  substitute_briefly<N, diagonal>(l, x);
  return x;
}

// Stores slot column c in column column_for(c) of a. It ends with a barrier.
template <class Team, class Tile, class Matrix, class ColumnFor>
__device__ __forceinline__ void store_in_columns(Team team, const Tile& x, Matrix a,
                                                 ColumnFor column_for) {
#pragma unroll
  for (int c = 0; c < Tile::cols; ++c) {
    if (!team.active || x.col(c) >= a.cols) continue;
    const auto own = a.from(x.p, column_for(c));
#pragma unroll
    for (int r = 0; r < Tile::rows; ++r)
      if (x.covers(a, r, c)) own.set(r * Tile::grid_rows, 0, x.slot[r][c]);
  }
  team.sync();
}

template <int N, Diagonal diagonal, int P, int Q, class Team, class L>
__device__ __forceinline__ void invert_lower(InverseTile<P, Q>, Team team, L l) {
  using T = typename L::Value;
  auto x = inverse_in_tile<N, diagonal, P, Q>(team, l);
  team.sync();
  const auto own = l.from(x.p, x.q);
  x.each([&](T& element, int r, int c) {
    const bool is_unit = diagonal == Diagonal::unit && x.p - x.q == c * Q - r * P;
    if (team.active && x.covers(l, r, c) && !is_unit) own.set(r * P, c * Q, element);
  });
  team.sync();
}

// Adds the terms k of U * L from First on, as far as they end in one slot row and one slot column.
template <int N, int First, bool UnitL, class Tile, class U, class L>
__device__ __forceinline__ void add_triangle_terms(Tile& x, U u, L l) {
  using T = typename Tile::Value;
  constexpr int P = Tile::grid_rows, Q = Tile::grid_cols, kr = First / P, kc = First / Q;
  [[maybe_unused]] constexpr int unrolled = N * Tile::rows * Tile::cols <= 2048 ? P : 2;
#pragma unroll unrolled
  for (int k = First; k < lesser(N, First + lesser(P, Q)); ++k) {
    const auto has_row = [&](int r) { return r < kr || (r == kr && x.p <= k - kr * P); };
    const auto has_col = [&](int c) { return c < kc || (c == kc && x.q <= k - kc * Q); };
    const auto column = u.from(x.p, k);
    const auto row = l.from(k, x.q);
    T left[Tile::rows], right[Tile::cols];
#pragma unroll
    for (int r = 0; r <= kr; ++r) left[r] = has_row(r) ? -column(r * P, 0) : T(0);
#pragma unroll
    for (int c = 0; c <= kc; ++c) right[c] = has_col(c) ? row(0, c * Q) : T(0);
    if (UnitL && x.q == k - kc * Q) right[kc] = T(1);
    // A branch for each slot would give the same code, in five times as long to compile.
#pragma unroll
    for (int c = 0; c <= kc; ++c) {
#pragma unroll
      for (int r = 0; r <= kr; ++r) {
        if (r < Tile::first_row(c)) continue;
        const T sum = minus_product(x.slot[r][c], left[r], right[c]);
        x.slot[r][c] = has_row(r) & has_col(c) ? sum : x.slot[r][c];
      }
    }
  }
}

template <int N, bool UnitL, class Tile, class U, class L, int... step>
__device__ __forceinline__ void multiply_triangles_into(Tile& x, U u, L l, Steps<step...>) {
  using T = typename Tile::Value;
  x.each([](T& sum, int, int) { sum = T(0); });
  (add_triangle_terms<N, step * lesser(Tile::grid_rows, Tile::grid_cols), UnitL>(x, u, l), ...);
}

template <int N, int P, int Q, class Team, class L>
__device__ __forceinline__ void multiply_by_adjoint(InverseTile<P, Q>, Team team, L l) {
  using T = typename L::Value;
  Tile<T, N, N, P, Q, Part::lower> x(team.rank);
  multiply_triangles_into<N, false>(x, l.adjoint(), l, StepsTo<ceil_div(N, lesser(P, Q))>{});
  x.each([&](T& sum, int r, int c) {
    if (x.p - x.q == c * Q - r * P) sum = real(sum);
  });
  team.sync();
  x.store(team, l);
  team.sync();
}

// Where column j ends when the interchanges are undone, for the columns j = rank + s * size.
template <int N, class Team, class Pivots, int Count>
__device__ __forceinline__ void trace_columns(Team team, Pivots ipiv, int (&ends)[Count]) {
#pragma unroll
  for (int s = 0; s < Count; ++s) ends[s] = team.rank + s * Team::size;
#pragma unroll 8
  for (int k = N - 1; k >= 0; --k) {
    const int partner = unsigned(ipiv(k)) - 1;
#pragma unroll
    for (int s = 0; s < Count; ++s)
      ends[s] = ends[s] == k ? partner : ends[s] == partner ? k : ends[s];
  }
}

template <int N, int P, int Q, class Team, class A, class Pivots>
__device__ __forceinline__ void multiply_factors(InverseTile<P, Q>, Team team, A a, Pivots ipiv) {
  using Product = Tile<typename A::Value, N, N, P, Q>;
  constexpr int count = ceil_div(N, Team::size);
  struct Ends {
    short of_column[count * Team::size];
  };
  int traced[count];
  trace_columns<N>(team, ipiv, traced);
  if constexpr (P > 1) {
#pragma unroll
    for (int s = 0; s < count; ++s)
      team.template shared<Ends>().of_column[team.rank + s * Team::size] = traced[s];
  }
  Product x(team.rank);
  multiply_triangles_into<N, true>(x, a, a, StepsTo<ceil_div(N, lesser(P, Q))>{});
  team.sync();
  if constexpr (P > 1)
    store_in_columns(team, x, a,
                     [&](int c) { return team.template shared<Ends>().of_column[x.col(c)]; });
  else
    store_in_columns(team, x, a, [&](int c) { return traced[c]; });
}
