// The steps that the fast schedules share. They hold for a matrix that has been scaled to a size
// near 1, and so need no branch. Their errors are small beside that size.
#pragma once
#include "eigen/ql.cuh"

// H = I - factor * u * u^H takes x to beta * e1, where u is x with beta taken from its first entry.
// A negligible x is dropped: H is the identity, and beta is 0.
template <class T>
struct UnitReflector {
  using R = Real<T>;
  R norm, inverse_norm;

  __device__ __forceinline__ explicit UnitReflector(R squares) {
    constexpr R negligible = UnitRange<R>::negligible;
    inverse_norm = squares > negligible * negligible ? quick_inverse_root(squares) : 0;
    const R guess = squares * inverse_norm;
    norm = fma(fma(-guess, guess, squares), inverse_norm * R(0.5), guess);
  }

  // From the first entry of x or of u, whose real parts have the same sign.
  __device__ __forceinline__ R beta(T first) const { return -copysign(norm, real(first)); }

  // From the first entry of u.
  __device__ __forceinline__ T factor(T head) const {
    if (norm == 0) return T(0);
    if constexpr (is_complex<T>)
      return head * quick_reciprocal(plus_square(R(0), head)) * copysign(inverse_norm, head.re);
    else
      return quick_reciprocal(norm * fabs(head));
  }
};

// An entry of the w for which H^H * A * H = A - u * w^H - w * u^H, from those of u and of A * u.
// `energy` is u^H * A * u.
template <class T>
__device__ __forceinline__ T update_entry(T factor, Real<T> energy, T u, T product) {
  return factor * minus_product(product, conj(factor) * (energy / 2), u);
}

// Whether the e between two entries of d still matters. False for NaN.
template <class R>
__device__ __forceinline__ bool couples(R above, R e, R below) {
  return fabs(e) > UnitRange<R>::eps * (fabs(above) + fabs(below)) + UnitRange<R>::negligible;
}

// A QR step with an explicit shift. Unlike a bulge, that shift survives a zero in e, so a sweep
// may always start at the first row, and nobody searches for splits.
template <class R>
struct ExplicitSweep {
  R shift, diagonal, pivot;
  Rotation<R> rotation{1, 0, 0};

  __device__ __forceinline__ ExplicitSweep(R first, R by)
      : shift(by), diagonal(first), pivot(first - by) {}

  // The diagonal changes by a multiple of the sine, so rows that have converged gather no error.
  __device__ __forceinline__ Settled<R> step(R e, R below) {
    const R old_sine = rotation.s, coupling = rotation.c * e, shifted = below - shift;
    rotation = Rotation<R>::of_safe(pivot + copysign(UnitRange<R>::least, pivot), e);
    pivot = rotation.c * shifted - rotation.s * coupling;
    const R t = rotation.s * shifted + rotation.c * coupling;
    const Settled<R> settled{fma(rotation.s, t, diagonal), old_sine * rotation.r};
    diagonal = fma(-rotation.s, t, below);
    return settled;
  }

  __device__ __forceinline__ Settled<R> finish() const { return {diagonal, rotation.s * pivot}; }
};

// How a fast schedule iterates: when a sweep is needed, and which one then runs down to row `last`.
template <class R>
struct ExplicitShifts {
  using Sweep = ExplicitSweep<R>;

  static __device__ __forceinline__ bool is_needed(R above, R e, R below) {
    return couples(above, e, below);
  }
  __device__ __forceinline__ Sweep sweep(R first, R shift, int /* last */) const {
    return {first, shift};
  }
};

// How a fast schedule ends. Any failure turns every eigenvalue into NaN.
template <class R>
struct Outcome {
  R scale;  // of the eigenvalues
  int info;

  __device__ __forceinline__ Outcome(Magnitude<R> size, bool converged, int order) {
    if (!converged) size.bits = 0x7fffffff;
    scale = size.from_unit();
    info = size.is_finite() ? 0 : info_for_not_finite(order);
  }
};

// Leaves e as htev promises: zero, or after a failure not zero anywhere. Returns `info`.
template <class Team, class E>
__device__ __forceinline__ int clear_off_diagonal(Team team, E e, int info) {
  using R = typename E::Value;
  const R entry = Outcome<R>({}, info == 0, 1).scale * 0;
  if (team.active) {
    for (int i = team.rank; i < e.rows; i += Team::size) e.set(i, entry);
  }
  return info;
}
