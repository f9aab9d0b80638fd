// Products as sums of outer products in registers, on the ordinary arithmetic units.
#pragma once
#include "products/update.cuh"

// The lanes of a warp, or of a smaller team, form a P x Q x D grid. Each sums Rows x Cols elements
// of c, dealt cyclically over P x Q, for one in D of the inner indices, Unrolled at a time. Where
// that tile does not cover c, the team's warps take tiles in turn.
template <int P, int Q, int D, int Rows, int Cols, int Unrolled>
struct OuterProducts {};

// The indices first, first + Lanes, ... that a lane takes of a dimension, in tiles of Lanes *
// Slots.
template <int Extent, int Lanes, int Slots>
struct Strip {
  static constexpr int span = Lanes * Slots, tiles = ceil_div(Extent, span);

  int first;

  // This folds to true for a slot that every lane has in every tile.
  __device__ __forceinline__ bool has(int slot) const {
    return (tiles - 1) * span + (slot + 1) * Lanes <= Extent || first + slot * Lanes < Extent;
  }
  // Past the edge the last index stands in, so that the inner loop needs no guard.
  __device__ __forceinline__ int step(int slot) const {
    return has(slot) ? slot * Lanes : Extent - 1 - first;
  }
};

// A lane's sums. With Lower, the tile lies on the diagonal, and slots wholly above it are left out.
template <class T, int P, int Q, int Rows, int Cols, bool Lower>
struct OuterSums {
  T sum[Rows][Cols];

  // Calls visit(element, r, c) for each slot.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int c = 0; c < Cols; ++c) {
#pragma unroll
      for (int r = 0; r < Rows; ++r)
        if (!Lower || r * P + P > c * Q) visit(sum[r][c], r, c);
    }
  }

  // Adds column k of a times row k of b. Both views start at the lane's first element.
  template <class Down, class Across, class A, class B>
  __device__ __forceinline__ void add(Down down, Across across, A a, B b, int k) {
    T left[Rows], right[Cols];
#pragma unroll
    for (int r = 0; r < Rows; ++r) left[r] = -a(down.step(r), k);
#pragma unroll
    for (int c = 0; c < Cols; ++c) right[c] = b(k, across.step(c));
    each([&](T& x, int r, int c) { x = minus_product(x, left[r], right[c]); });
  }
};

template <int M, int N, int K, Part part, int P, int Q, int D, int Rows, int Cols, int Unrolled,
          class Team, class Scale, class A, class B, class C>
__device__ __forceinline__ void add_product(OuterProducts<P, Q, D, Rows, Cols, Unrolled>, Team team,
                                            Scale alpha, A a, B b, C c) {
  static_assert(P * Q * D == Team::lanes && part != Part::upper);
  using T = typename C::Value;
  using Down = Strip<M, P, Rows>;
  using Across = Strip<N, Q, Cols>;
  constexpr int tiles = Down::tiles * Across::tiles;
  const int p = unsigned(team.lane()) % P, q = unsigned(team.lane()) / P % Q,
            share = D == 1 ? 0 : unsigned(team.lane()) / (P * Q);

#pragma unroll 1
  for (int tile = Team::warps == 1 ? 0 : team.warp; tile < tiles; tile += Team::warps) {
    const int top = tile % Down::tiles * Down::span, left = tile / Down::tiles * Across::span;
    if (!is_in<part>(top + Down::span - 1, left)) continue;
    const Down down{top + p};
    const Across across{left + q};

    OuterSums<T, P, Q, Rows, Cols, part == Part::lower && tiles == 1> sums{};
    if (!is_zero(alpha)) {
      const auto own_rows = a.from(down.first, share);
      const auto own_cols = b.from(share, across.first);
      add_in_runs<is_long_sum(K / D)>(sums.sum, K / D, [&](int first, int count) {
#pragma unroll Unrolled
        for (int step = 0; step < count; ++step)
          sums.add(down, across, own_rows, own_cols, (first + step) * D);
      });
      if (share < K % D) sums.add(down, across, own_rows, own_cols, K / D * D);
    }
    sums.each([](T& x, int, int) { x = reduce_lanes<P * Q * D, P * Q>(x, Sum{}); });

    // Every load of c comes before the first store, so that they are in flight together.
    const C own = c.from(down.first, across.first);
    const auto is_wanted = [&](int r, int s) {
      return down.has(r) && across.has(s) && is_in<part>(down.first + r * P, across.first + s * Q);
    };
    if (team.active && share == 0) {
      sums.each([&](T& x, int r, int s) {
        if (is_wanted(r, s)) x = own(r * P, s * Q) + x * alpha;
      });
      sums.each([&](T& x, int r, int s) {
        if (is_wanted(r, s)) own.set(r * P, s * Q, x);
      });
    }
  }
  team.sync();
}
