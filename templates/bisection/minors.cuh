// Sturm counts to within rounding of the size of the matrix.
#pragma once
#include "core/scaling.cuh"

// Counts the eigenvalues below a point as the changes of sign among the leading minors, which
// takes no division. With entries near `size`, and e raised to its rounding error, the minors stay
// in range for `steps_in_range` rows.
template <class R>
struct SturmSequence {
  static constexpr R size = 0x1p14, least_e = size * UnitRange<R>::eps / 4;
  static constexpr int steps_in_range = same_type<R, float> ? 4 : 8;

  R minor = 1, previous = 0;
  unsigned signs = 0;
  int changes = 0;

  __device__ __forceinline__ void step(R shifted, R e_squared) {
    const R next = shifted * minor - e_squared * previous;
    previous = minor;
    minor = next;
    signs = signs << 1 | unsigned(leading_bits(minor)) >> 31;
  }

  __device__ __forceinline__ void rescale() {
    const R scale = normaliser(fabs(minor) + fabs(previous));
    minor *= scale;
    previous *= scale;
  }

  // Counts the last `steps`, which are fewer than 32.
  __device__ __forceinline__ void count(int steps) {
    changes += __popc((signs ^ signs >> 1) & ((1u << steps) - 1));
  }
};
