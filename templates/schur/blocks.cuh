// The blocks of order 2 that the iteration leaves on the diagonal.
#pragma once
#include "core/rotation.cuh"
#include "schur/balance.cuh"

// The root with a real part that is not negative, for an x of moderate size or less.
template <class R>
__device__ __forceinline__ Complex<R> principal_root(Complex<R> x) {
  const R larger = sqrt((Rotation<R>::of(x.re, x.im).r + fabs(x.re)) * R(0.5));
  const R smaller = larger == 0 ? R(0) : fabs(x.im) / (2 * larger);
  return {x.re >= 0 ? larger : smaller, copysign(x.re >= 0 ? smaller : larger, x.im)};
}

// G^H * [a b; c d] * G in LAPACK's standard form, where G = [u -conj(v); v conj(u)] is unitary: it
// is triangular, or else real with a = d and b * c < 0. The given c is not 0.
template <class T>
struct StandardBlock {
  using R = Real<T>;
  T a, b, c, d, u = T(1), v = T(0);

  __device__ __forceinline__ void standardise() {
    const T half = (a - d) * R(0.5);
    const R scale = normaliser(taxicab(half) + taxicab(b) + taxicab(c));
    const T p = half * scale, square = p * p + (b * scale) * (c * scale);
    if constexpr (is_complex<T>) {
      const T root = principal_root(square);
      triangulate(real(conj(p) * root) < 0 ? p - root : p + root, scale);
    } else if (square >= 0) {
      triangulate(p + copysign(sqrt(square), p), scale);
    } else if (a != d) {
      const R sum = b + c, sign = copysign(R(1), sum);
      const auto twice = Rotation<R>::of(fabs(sum), -sign * (a - d));  // of twice the angle
      u = sqrt((1 + twice.c) * R(0.5)), v = twice.s / (2 * u);
      // b - c and the discriminant do not change. The smaller entry comes from the second.
      const R larger = sign * (twice.r + fabs(b - c)) * R(0.5);
      const R smaller = kept_nonzero(square / (larger * scale) / scale, -sign);
      const bool is_above = sign * (b - c) >= 0;
      a = d = d + half, b = is_above ? larger : smaller, c = is_above ? smaller : larger;
    }
  }

  // Multiplies columns k and k + 1 of some rows by G.
  template <class Walk, class M>
  __device__ __forceinline__ void apply(Walk walk, [[maybe_unused]] M m, int k, int first,
                                        int end) const {
    if constexpr (is_basis<M>) {
      walk.share(first, end, [&](int i) {
        const T x = m(i, k), y = m(i, k + 1);
        m.set(i, k, x * u + y * v);
        m.set(i, k + 1, y * conj(u) - x * conj(v));
      });
    }
  }

 private:
  // d + z / scale is the eigenvalue that is further from d, and (z, c * scale) is its vector.
  __device__ __forceinline__ void triangulate(T z, R scale) {
    const R up = scale_for_sum(plus_square(plus_square(R(0), z), c * scale));
    u = z * up, v = c * scale * up;
    const R inverse = 1 / sqrt(plus_square(plus_square(R(0), u), v));
    u = u * inverse, v = v * inverse;
    const T shift = is_zero(z) ? z : Divisor<T>(z).divide(b * scale) * c;
    if constexpr (is_complex<T>)
      b = conj(u) * (b * conj(u) - (a - d) * conj(v)) - conj(v) * conj(v) * c;
    else
      b = b - c;
    a = d + z * (1 / scale), d = d - shift, c = T(0);
  }
};

// Brings every block to standard form. Unless IsWhole, only the blocks themselves are changed.
template <bool IsWhole, class Walk, class H, class Right, class Left>
__device__ __forceinline__ void standardise_blocks(Walk walk, H h, Right right, Left left,
                                                   bool has_converged) {
  using T = typename H::Value;
  constexpr int n = Walk::order;
  walk.template in_step<0, 1>(0, n - 1, [&](int k, bool) __attribute__((always_inline)) {
    StandardBlock<T> block{h(k, k), h(k, k + 1), h(k + 1, k), h(k + 1, k + 1)};
    const bool is_due = walk.team.active && has_converged && !is_zero(block.c);
    if (!any_team_in_warp(walk.team, is_due)) return;
    walk.team.sync();
    if (is_due) {
      block.standardise();
      if (walk.leads()) {
        h.set(k, k, block.a), h.set(k, k + 1, block.b);
        h.set(k + 1, k, block.c), h.set(k + 1, k + 1, block.d);
      }
      if constexpr (IsWhole) {
        block.apply(walk, h, k, 0, k);
        block.apply(walk, h.adjoint(), k, k + 2, n);
        block.apply(walk, right, k, 0, n);
        block.apply(walk, left, k, 0, n);
      }
    }
    walk.team.sync();
  });
  walk.team.sync();
}

// w <- the eigenvalues of a Schur form, or NaN if it is none.
template <class Walk, class H, class W>
__device__ __forceinline__ void read_eigenvalues(Walk walk, H t, W w, bool has_converged) {
  using T = typename H::Value;
  using R = Real<T>;
  walk.share(0, Walk::order, [&](int k) {
    Complex<R> value(real(t(k, k)), imag(t(k, k)));
    if constexpr (!is_complex<T>) {
      const bool is_second = k > 0 && t(k, k - 1) != 0;
      if (is_second || (k + 1 < Walk::order && t(k + 1, k) != 0)) {
        const int other = is_second ? k - 1 : k + 1;
        const R b = fabs(t(k, other)), c = fabs(t(other, k));
        value.im = (b == c ? b : sqrt(b) * sqrt(c)) * (is_second ? -1 : 1);
      }
    }
    const R not_a_number = R(__int_as_float(0x7fc00000));
    w.set(k, has_converged ? value : Complex<R>(not_a_number, not_a_number));
  });
  walk.team.sync();
}
