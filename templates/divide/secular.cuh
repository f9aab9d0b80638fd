// The eigenproblem of diag(p) + w w', whose eigenvalues are the roots of the secular equation
// 1 + sum w(i)^2 / (p(i) - x) = 0. The poles p ascend strictly, and the matrix is deflated and of
// size near 1, which keeps every square here in range. Each function is one thread's work.
#pragma once
#include "core/rotation.cuh"
#include "core/scaling.cuh"

// A root as its distance from the nearer pole, so that its distance from any pole is accurate.
template <class R>
struct SecularRoot {
  R pole, offset;

  __device__ __forceinline__ R value() const { return pole + offset; }
  __device__ __forceinline__ R minus(R other_pole) const { return (pole - other_pole) + offset; }
};

// The sum of w^2 / (p - x) over some poles, and its derivative.
template <class R>
struct SecularSum {
  R value = 0, slope = 0;

  template <class Vector>
  __device__ __forceinline__ SecularSum(Vector p, Vector w, int first, int end, SecularRoot<R> x) {
#pragma unroll 2
    for (int i = first; i < end; ++i) {
      const R ratio = w(i) / x.minus(p(i));
      value -= ratio * w(i);
      slope += ratio * ratio;
    }
  }
};

// The t in (0, gap) at which c - near / t + far / (gap - t) is zero.
template <class R>
__device__ __forceinline__ R root_between_poles(R c, R near, R far, R gap) {
  const R sum = c * gap + far + near, difference = c * gap + far - near;
  const R root = sqrt(difference * difference + 4 * near * far);
  return sum > 0 ? 2 * near * gap / (sum + root) : (sum - root) / (2 * c);
}

// The root above pole j. Each step replaces the poles on either side by one (Li's "middle way"),
// within a bracket. Bisection takes over when that leaves the bracket, and every other step when it
// is slow, so the bracket closes within `most_steps`.
template <class Vector>
__device__ __forceinline__ auto secular_root(Vector p, Vector w, int j) {
  using R = typename Vector::Value;
  constexpr R eps = UnitRange<R>::eps;
  constexpr int trusted_steps = 8, most_steps = trusted_steps + 2 * 64;
  const int count = p.rows;
  R total = 0;
#pragma unroll 2
  for (int i = 0; i < count; ++i) total += w(i) * w(i);

  // The distance t from the nearer pole lies in (low, high], and is counted in `direction`.
  const bool is_last = j == count - 1;
  const R gap = is_last ? 2 * total : p(j + 1) - p(j);
  R high = gap / 2, t = high, direction = 1;
  if (!is_last && SecularSum<R>(p, w, 0, count, {p(j), t}).value < -1) direction = -1;
  const int origin = direction > 0 ? j : j + 1;
  R low = w(origin) * w(origin) / (2 + 4 * total / gap);

#pragma unroll 1
  for (int step = 0; step < most_steps; ++step) {
    const SecularRoot<R> x{p(origin), direction * t};
    const SecularSum<R> below(p, w, 0, j + 1, x), above(p, w, j + 1, count, x);
    const R f = direction * (1 + below.value + above.value);
    if (fabs(f) <= 4 * eps * (1 - below.value + above.value)) break;
    (f < 0 ? low : high) = t;

    const R near = (direction > 0 ? below : above).slope * t;
    const R far = (direction > 0 ? above : below).slope * (gap - t);
    R next = root_between_poles(f + near - far, near * t, far * (gap - t), gap);
    if (fabs(next - t) <= 2 * eps * t) break;
    if (!(low < next && next < high) || (step >= trusted_steps && step % 2 == 0))
      next = high > 2 * low ? sqrt(low) * sqrt(high) : low + (high - low) / 2;
    if (!(low < next && next < high)) break;
    t = next;
  }
  return SecularRoot<R>{p(origin), direction * t};
}

// The size of weight i in the problem whose eigenvalues are exactly the computed root(j). Vectors
// made from these weights are orthogonal however close the roots are (Gu and Eisenstat).
template <class Vector, class Roots>
__device__ __forceinline__ auto consistent_weight(Vector p, Roots root, int i) {
  auto product = root(i).minus(p(i));
#pragma unroll 2
  for (int j = 0; j < p.rows; ++j) {
    if (j != i) product *= root(j).minus(p(i)) / (p(j) - p(i));
  }
  return sqrt(product);
}
