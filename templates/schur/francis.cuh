// Francis's double-shift QR iteration on a Hessenberg matrix that is scaled as SchurRange says.
// Complex matrices take double shifts too, which halves their serial steps. Blocks of order 2 are
// left as they are until the end, so that the loop has one kind of work and teams stay in step.
#pragma once
#include "schur/bulge.cuh"

// Counts of sweeps since the last eigenvalue was found.
inline constexpr int sweeps_between_odd_shifts = 10;
inline constexpr int sweeps_before_coarse_deflation = 32;
inline constexpr int sweeps_before_giving_up = 300;

// Whether c may be dropped from [a b; c d]. The second test, of Ahues and Tisseur, keeps the small
// eigenvalues of a graded matrix.
template <class T>
__device__ __forceinline__ bool is_deflatable(T a, T b, T c, T d, Real<T> floor) {
  constexpr Real<T> ulp = SchurRange<Real<T>>::ulp;
  const Real<T> below = taxicab(c), error = ulp * taxicab(d);
  return (below <= floor) | ((below <= ulp * taxicab(a) + error) &
                             (below * taxicab(b) <= error * (taxicab(a - d) + error)));
}

// Zeroes what has converged, and gives the last unreduced block of order 3 or more, or {0, 0}.
// Within the block so far, entries up to `floor` are dropped.
template <class Walk, class H, class R>
__device__ __forceinline__ Coupled deflate_hessenberg(Walk walk, H h, Coupled block, R floor) {
  walk.template share<1>(block.first + 1, block.last + 1, [&](int k) {
    if (is_deflatable(h(k - 1, k - 1), h(k - 1, k), h(k, k - 1), h(k, k), floor))
      h.set(k, k - 1, typename H::Value(0));
  });
  walk.team.sync();
  int first = 0, last = 0;
  walk.template share<2>(2, block.last + 1, [&](int k) {
    if (!is_zero(h(k, k - 1)) & !is_zero(h(k - 1, k - 2))) last = k;
  });
  last = walk.greatest(last);
  walk.template share<1>(1, last, [&](int k) {
    if (is_zero(h(k, k - 1))) first = k;
  });
  return {walk.greatest(first), last};
}

// A multiple of the first column of (H - s1) * (H - s2), within the block.
template <class T>
struct FirstColumn {
  T x = T(0), y = T(0), z = T(0);

  FirstColumn() = default;

  template <class Walk, class H>
  __device__ __forceinline__ FirstColumn(Walk walk, H h, Coupled block, int sweeps) {
    using R = Real<T>;
    T h00 = T(0), h01 = h00, h10 = h00, h11 = h00, h21 = h00;
    T a = h00, b = h00, c = h00, d = h00, above = h00;  // the shifts are those of [a b; c d]
    walk.template at<0, 2>(block.first, [&](int k) {
      h00 = h(k, k), h01 = h(k, k + 1), h10 = h(k + 1, k);
      h11 = h(k + 1, k + 1), h21 = h(k + 2, k + 1);
    });
    walk.template at<2>(block.last, [&](int k) {
      a = h(k - 1, k - 1), b = h(k - 1, k), c = h(k, k - 1), d = h(k, k), above = h(k - 1, k - 2);
    });
    if (sweeps % sweeps_between_odd_shifts == 0) {  // LAPACK's, from each end in turn
      const bool is_top = sweeps / sweeps_between_odd_shifts % 2 == 0;
      const R size = is_top ? taxicab(h10) + taxicab(h21) : taxicab(c) + taxicab(above);
      a = d = (is_top ? h00 : d) + T(R(0.75) * size), b = T(R(-0.4375) * size), c = T(size);
    } else if constexpr (!is_complex<T>) {  // of two real shifts, the nearer one twice
      const R half = (a - d) * R(0.5), square = half * half + b * c;
      if (square >= SquareRange<R>::low) {
        a = d = d - b * c * quick_reciprocal(half + copysign(quick_root(square), half));
        b = c = 0;
      }
    }
    const T from_a = h00 - a, from_d = h00 - d;
    const R scale = normaliser(taxicab(from_d) + taxicab(c) + taxicab(h10) + SchurRange<R>::floor);
    const T below = h10 * scale;
    x = from_a * (from_d * scale) - b * (c * scale) + h01 * below;
    y = below * (from_a + (h11 - d));
    z = below * h21;
  }
};

// Chases one bulge through the block. Unless IsWhole, the rest of the matrix may go stale.
template <bool IsWhole, class Walk, class H, class Right, class Left, class T>
__device__ __forceinline__ void francis_sweep(Walk walk, H h, Right right, Left left, Coupled block,
                                              FirstColumn<T> next) {
  constexpr int n = Walk::order;
  constexpr bool is_whole = IsWhole || Walk::is_unrolled;
  const bool sweeps = block.last > 0;
  Either<BothSides<Walk, H>::is_possible, BothSides<Walk, H>, SideBySide<Walk, H>> of_h{
      walk, h, is_whole ? 0 : block.first, is_whole ? n : block.last + 1};
  SweptBasis<Walk, Right, T> of_right{walk, right};
  SweptBasis<Walk, Left, T> of_left{walk, left};
  of_right.load(0, block.first, sweeps), of_right.load(1, block.first + 1, sweeps);
  of_left.load(0, block.first, sweeps), of_left.load(1, block.first + 1, sweeps);
  const auto step = [&](int k, bool is_due) __attribute__((always_inline)) {
    const Bulge<T> bulge(next.x, next.y, next.z);
    of_h.load(k, is_due), of_right.load(2, k + 2, is_due), of_left.load(2, k + 2, is_due);
    const BulgeReflector<T> reflector(bulge);
    of_right.step(reflector, k, is_due), of_left.step(reflector, k, is_due);
    of_h.step(reflector, k, is_due, is_due && k > 0 && k > block.first);
    walk.team.sync();
    if (k + 2 < n && k + 1 < block.last)
      next.x = h(k + 1, k), next.y = h(k + 2, k), next.z = k + 3 < n ? h(k + 3, k) : T(0);
  };
  walk.template in_step<0, 1>(block.first, block.last, step);
  of_right.store(block.last, sweeps), of_left.store(block.last, sweeps);
  of_h.finish();
}

// Iterates until no two neighbours on the subdiagonal are nonzero. `size` is that of the largest
// entry, or NaN if one is not finite. Returns `info`.
template <bool IsWhole, class Walk, class H, class Right, class Left, class R>
__device__ __forceinline__ int francis_iteration(Walk walk, H h, Right right, Left left, R size) {
  using T = typename H::Value;
  constexpr int n = Walk::order;
  int info = size == size ? 0 : n, sweeps = 0;
  Coupled block{0, walk.team.active && info == 0 ? n - 1 : 0};
  while (true) {
    // Where the careful test is never met, one that is stable in norm ends the wait.
    const bool is_coarse = sweeps >= sweeps_before_coarse_deflation;
    const R floor = is_coarse ? size * SchurRange<R>::ulp : SchurRange<R>::floor;
    const int last = block.last;
    block = deflate_hessenberg(walk, h, {is_coarse ? block.first : 0, last}, floor);
    sweeps = block.last == last && last > 0 ? sweeps + 1 : 1;
    if (sweeps > sweeps_before_giving_up) info = last + 1, block = {0, 0};
    if (n < 3 || !any_team_in_warp(walk.team, block.last > 0)) break;
    FirstColumn<T> start;
    if (block.last > 0) start = FirstColumn<T>(walk, h, block, sweeps);
    walk.team.sync();
    francis_sweep<IsWhole>(walk, h, right, left, block, start);
  }
  walk.team.sync();
  return info;
}
