// Real plane rotations, over the whole exponent range.
#pragma once
#include "core/moderate.cuh"
#include "core/norm.cuh"

// 1 / sqrt(x) within 2 ulp, for a normal x. A NaN gives NaN.
template <class R>
__device__ __forceinline__ R quick_inverse_root(R x) {
  const R y = guess_inverse_root(x);
  if constexpr (same_type<R, float>) {
    return y;
  } else {
    const R error = fma(-x * y, y, 1.0);  // of 20 bits, which one step of third order triples
    return fma(y * error, fma(0.375, error, 0.5), y);
  }
}

// The rotation [c s; -s c] that takes (f, g) to (r, 0). Unlike LAPACK's lartg, it has r >= 0, and
// c takes the sign of f.
template <class R>
struct Rotation {
  R c, s, r;

  // (0, 0) gives the identity. Inf or NaN gives an r that is not finite.
  static __device__ __forceinline__ Rotation of(R f, R g) {
    const R squares = f * f + g * g;
    if (is_safe_sum(squares)) return of_safe(f, g);
    if (f == 0 && g == 0) return {1, 0, 0};
    const R scale = scale_for_sum(squares);
    Rotation scaled = of_safe(f * scale, g * scale);
    scaled.r *= squares < 1 ? 1 / SquareRange<R>::up : 1 / SquareRange<R>::down;
    return scaled;
  }

  // For f^2 + g^2 that is known to be a normal number.
  static __device__ __forceinline__ Rotation of_safe(R f, R g) {
    const R squares = f * f + g * g, inverse = quick_inverse_root(squares);
    return {f * inverse, g * inverse, squares * inverse};
  }

  // The same angle, with c^2 + s^2 as near to 1 as rounding allows.
  __device__ __forceinline__ Rotation polished() const {
    const R shortfall = fma(-s, s, fma(-c, c, R(1))) / 2;
    return {fma(c, shortfall, c), fma(s, shortfall, s), r};
  }

  // (x, y) <- (c * x + s * y, c * y - s * x), for real or complex x and y. With both products by s
  // taken first, each result can replace its operand. Otherwise a sweep of several exits pays for
  // it in copies between registers, which can double its time.
  template <class T>
  __device__ __forceinline__ void apply(T& x, T& y) const {
    const T from_y = y * s, from_x = x * s;
    x = x * c + from_y;
    y = y * c - from_x;
  }

  // Applies it to columns j and k of z. Each member keeps to the rows that match its rank, so a
  // run of rotations needs no barrier.
  template <class Team, class Matrix>
  __device__ __forceinline__ void apply_to_columns(Team team, Matrix z, int j, int k) const {
    if (!team.active) return;
#pragma unroll 1
    for (int i = team.rank; i < z.rows; i += Team::size) {
      auto x = z(i, j), y = z(i, k);
      apply(x, y);
      z.set(i, j, x);
      z.set(i, k, y);
    }
  }
};
