// Francis's double-shift QR iteration on a Hessenberg matrix that is scaled as SchurRange says.
// Complex matrices take double shifts too, which halves their serial steps. Blocks of order 2 are
// left as they are until the end, so that the loop has one kind of work and teams stay in step.
#pragma once
#include "core/moderate.cuh"
#include "schur/balance.cuh"

// Counts of sweeps since the last eigenvalue was found.
inline constexpr int sweeps_between_odd_shifts = 10;
inline constexpr int sweeps_before_coarse_deflation = 32;
inline constexpr int sweeps_before_giving_up = 300;

// The reflector H = I - tau * v * v^H, v = (1, v1, v2), for which H^H * (x, y, z) = (beta, 0, 0).
template <class T>
struct BulgeReflector {
  using R = Real<T>;
  R beta;
  T v1, v2, tau, tau_v1, tau_v2;  // the last two hold conj(v)

  __device__ __forceinline__ BulgeReflector(T x, T y, T z) {
    R squares = plus_square(plus_square(plus_square(R(0), y), z), x), back = 1;
    if (!(squares >= SquareRange<R>::low)) {
      constexpr R up = SquareRange<R>::up;
      x = x * up, y = y * up, z = z * up, back = 1 / up;
      squares = plus_square(plus_square(plus_square(R(0), y), z), x);
      if (squares == 0) x = T(1), squares = 1, back = 0;
    }
    const R norm = copysign(quick_root(squares), real(x)), inverse = quick_reciprocal(norm);
    const T head = x + T(norm), factor = quick_reciprocal(head);
    beta = -norm * back;
    v1 = y * factor, v2 = z * factor;
    tau = head * inverse, tau_v1 = tau * conj(v1), tau_v2 = tau * conj(v2);
  }

  // (x, y, z) <- (x, y, z) * H
  __device__ __forceinline__ void apply(T& x, T& y, T& z) const {
    const T sum = minus_product(minus_product(x, -y, v1), -z, v2);
    x = minus_product(x, sum, tau), y = minus_product(y, sum, tau_v1);
    z = minus_product(z, sum, tau_v2);
  }

  // Multiplies columns k to k + 2 of some rows by H. In the last step of a matrix v2 is 0, and the
  // second column stands in for the third, which is why that is stored first.
  template <class Walk, class M>
  __device__ __forceinline__ void apply(Walk walk, [[maybe_unused]] M m, int k, int first,
                                        int end) const {
    if constexpr (is_basis<M>) {
      const int third = lesser(k + 2, Walk::order - 1);
      const auto store = [&](int i, T x, T y, T z) __attribute__((always_inline)) {
        apply(x, y, z);
        m.set(i, third, z), m.set(i, k + 1, y), m.set(i, k, x);
      };
      if constexpr (Walk::is_unrolled || Walk::size == 1 || Walk::size >= Walk::order) {
        walk.share(first, end, [&](int i) __attribute__((always_inline)) {
          store(i, m(i, k), m(i, k + 1), m(i, third));
        });
      } else {  // No load may pass a store, so two rows at once wait half as long.
#pragma unroll 1
        for (int i = first + walk.team.rank; i < end; i += 2 * Walk::size) {
          const int next = i + Walk::size < end ? i + Walk::size : i;
          const T x = m(next, k), y = m(next, k + 1), z = m(next, third);
          store(i, m(i, k), m(i, k + 1), m(i, third));
          if (next != i) store(next, x, y, z);
        }
      }
    }
  }
};

// A basis during a sweep. Where a member has few rows, it keeps the two entries of each that the
// next step needs, so that a step loads and stores one column instead of three.
template <class Walk, class Z, class T>
struct SweptBasis {
  static constexpr int n = Walk::order, rows = ceil_div(n, Walk::size);
  static constexpr bool is_kept = is_basis<Z> && Walk::size > 1 && rows * sizeof(T) <= 40;
  Walk walk;
  Z z;
  T kept[is_kept ? rows : 1][3] = {};

  // Loads column j into place `at`.
  __device__ __forceinline__ void load([[maybe_unused]] int at, [[maybe_unused]] int j,
                                       [[maybe_unused]] bool is_due) {
    if constexpr (is_kept) {
#pragma unroll
      for (int r = 0, i = walk.team.rank; r < rows; ++r, i += Walk::size)
        if (is_due && i < n) kept[r][at] = z(i, lesser(j, n - 1));
    }
  }

  // Stores the first place as column j.
  __device__ __forceinline__ void store([[maybe_unused]] int j, [[maybe_unused]] bool is_due) {
    if constexpr (is_kept) {
#pragma unroll
      for (int r = 0, i = walk.team.rank; r < rows; ++r, i += Walk::size)
        if (is_due && i < n) z.set(i, j, kept[r][0]);
    }
  }

  __device__ __forceinline__ void step(const BulgeReflector<T>& reflector, int k, bool is_due) {
    if constexpr (is_kept) {
      if (!is_due) return;
#pragma unroll
      for (int r = 0; r < rows; ++r) reflector.apply(kept[r][0], kept[r][1], kept[r][2]);
      store(k, true);
#pragma unroll
      for (int r = 0; r < rows; ++r) kept[r][0] = kept[r][1], kept[r][1] = kept[r][2];
    } else {
      reflector.apply(walk, z, k, 0, is_due ? n : 0);
    }
  }
};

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
                                              FirstColumn<T> start) {
  constexpr int n = Walk::order;
  constexpr bool is_whole = IsWhole || Walk::is_unrolled;
  const int top = is_whole ? 0 : block.first, end = is_whole ? n : block.last + 1;
  const bool sweeps = block.last > 0;
  SweptBasis<Walk, Right, T> of_right{walk, right};
  SweptBasis<Walk, Left, T> of_left{walk, left};
  of_right.load(0, block.first, sweeps), of_right.load(1, block.first + 1, sweeps);
  of_left.load(0, block.first, sweeps), of_left.load(1, block.first + 1, sweeps);
  const auto step = [&](int k, bool is_due) __attribute__((always_inline)) {
    const bool has_bulge = is_due && k > 0 && k > block.first;
    T x = start.x, y = start.y, z = start.z;
    if (has_bulge) x = h(k, k - 1), y = h(k + 1, k - 1), z = k + 2 < n ? h(k + 2, k - 1) : T(0);
    of_right.load(2, k + 2, is_due), of_left.load(2, k + 2, is_due);
    const BulgeReflector<T> reflector(x, y, z);
    reflector.apply(walk, h.adjoint(), k, k, is_due ? end : 0);
    of_right.step(reflector, k, is_due), of_left.step(reflector, k, is_due);
    walk.team.sync();
    reflector.apply(walk, h, k, top, is_due ? lesser(k + 4, end) : 0);
    if (has_bulge) {
      walk.template share_few<3>(k, lesser(k + 3, n),
                                 [&](int i) { h.set(i, k - 1, T(i == k ? reflector.beta : 0)); });
    }
    walk.team.sync();
  };
  walk.template in_step<0, 1>(block.first, block.last, step);
  of_right.store(block.last, sweeps), of_left.store(block.last, sweeps);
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
