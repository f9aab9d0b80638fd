// Forms and applies Q with the columns that it acts on in registers. They are independent, so each
// warp takes slabs of them through all the reflectors, and reads and writes each slab once.
#pragma once
#include "core/tile.cuh"
#include "householder/sequence.cuh"

// P lanes share a column, and each lane works on Columns of them at once.
template <int P, int Columns>
struct ReflectedSlabs {};

// Applies those of the first `count` reflectors whose 1 lies in slot row kr. Columns before
// `first_column` are known to be zero from there down.
template <int kr, bool Adjoint, class V, class Tau, class Tile>
__device__ __forceinline__ void reflect_from_slot_row(V v, Tau tau, int count, int first_column,
                                                      Tile& x) {
  using T = typename Tile::Value;
  constexpr int P = Tile::grid_rows;
  // A second step lets loads run ahead, where there are registers for it.
  [[maybe_unused]] constexpr int unrolled = sizeof(x.slot) <= 128 ? 2 : 1;
  const auto own_rows = v.from(x.p, 0);
  const int steps = lesser(P, count - kr * P);
#pragma unroll unrolled
  for (int step = 0; step < steps; ++step) {
    const int kp = P == 1 ? 0 : Adjoint ? step : steps - 1 - step;
    const T factor = tau.template conjugated<Adjoint>()(kr * P + kp);
    const auto column = own_rows.from(0, kp);
    T entry[Tile::rows], product[Tile::cols];
#pragma unroll
    for (int r = kr; r < Tile::rows; ++r) {
      const bool stored = (r > kr || x.p > kp) && x.p < v.rows - r * P;
      entry[r] = stored ? column(r * P, kr * P) : T(r == kr && x.p == kp);
    }
    const bool reached = x.p >= kp;  // in slot row kr
#pragma unroll
    for (int c = 0; c < Tile::cols; ++c) {
      if ((c + 1) * Tile::grid_cols <= first_column) continue;
      T sum = reached ? conj(entry[kr]) * x.slot[kr][c] : T(0);
#pragma unroll
      for (int r = kr + 1; r < Tile::rows; ++r)
        sum = minus_product(sum, -conj(entry[r]), x.slot[r][c]);
      product[c] = factor * reduce_lanes<P>(sum, Sum{});
    }
    if (is_zero(factor)) continue;
#pragma unroll
    for (int c = 0; c < Tile::cols; ++c) {
      if ((c + 1) * Tile::grid_cols <= first_column) continue;
#pragma unroll
      for (int r = kr; r < Tile::rows; ++r)
        if (r > kr || reached) x.slot[r][c] = minus_product(x.slot[r][c], entry[r], product[c]);
    }
  }
}

// x <- Q * x or Q^H * x, for the first `count` reflectors and a tile within one warp.
// `is_identity` must fold to a constant, and promises that x starts as the identity.
template <bool Adjoint, class V, class Tau, class Tile, int... step>
__device__ __forceinline__ void reflect_tile(V v, Tau tau, int count, bool is_identity, Tile& x,
                                             Steps<step...>) {
  constexpr int last = int(sizeof...(step)) - 1;
  (reflect_from_slot_row<Adjoint ? step : last - step, Adjoint>(
       v, tau, count, is_identity ? (last - step) * Tile::grid_rows : 0, x),
   ...);
}

template <int Rows, int Count, bool Adjoint, int P, int Columns, class Team, class V, class Tau,
          class C>
__device__ __forceinline__ void apply_q(ReflectedSlabs<P, Columns>, Team team, V v, Tau tau, C c) {
  constexpr int Q = Team::lanes / P, width = Q * Columns;
#pragma unroll 1
  for (int left = team.warp * width; left < c.cols; left += Team::warps * width) {
    const auto slab = c.col_range(left, c.cols % width == 0 ? width : c.cols - left);
    Tile<typename C::Value, Rows, width, P, Q> x(team.lane());
    x.load(team, slab);
    reflect_tile<Adjoint>(v, tau, tau.rows, false, x, StepsTo<ceil_div(Count, P)>{});
    x.store(team, slab);
  }
  team.sync();
}

// Column j of Q needs only the reflectors up to j. So slabs are made from the right, and each
// replaces its reflectors once the other warps have read them.
template <int Rows, int Count, int P, int Columns, class Team, class A, class Tau>
__device__ __forceinline__ void form_q(ReflectedSlabs<P, Columns>, Team team, A a, Tau tau) {
  using T = typename A::Value;
  constexpr int Q = Team::lanes / P, width = Q * Columns;
  const bool is_one_slab = Team::warps == 1 && a.cols <= width;
#pragma unroll 1
  for (int end = ceil_div(a.cols, width); end > 0; end -= Team::warps) {
    // A warp with no slab left is at a negative place, where it has no reflectors either.
    const int left = is_one_slab ? 0 : (end - 1 - team.warp) * width;
    Tile<T, Rows, width, P, Q> x(team.lane());
    x.each([&](T& element, int r, int c) { element = T(x.p - x.q - left == c * Q - r * P); });
    const int count = is_one_slab ? tau.rows : lesser(tau.rows, left + width);
    reflect_tile<false>(a, tau, count, is_one_slab, x, StepsTo<ceil_div(Count, P)>{});
    team.sync();
    if (left >= 0) x.store(team, a.col_range(left, a.cols % width == 0 ? width : a.cols - left));
  }
  team.sync();
}
