// The eigenproblem of diag(p) + w w', whose eigenvalues are the roots of the secular equation
// 1 + sum w(i)^2 / (p(i) - x) = 0. The poles p ascend strictly, and the matrix is deflated and of
// size near 1, which keeps every square here in range. Each function is one thread's work.
//
// Where they are Squared, poles and roots are the squares of singular values, and are given as
// those.
#pragma once
#include "core/rotation.cuh"
#include "core/scaling.cuh"

template <bool Squared, class R>
__device__ __forceinline__ R pole_gap(R upper, R lower) {
  return Squared ? (upper - lower) * (upper + lower) : upper - lower;
}

// A root as its distance from the nearer pole, so that its distance from any pole is accurate.
template <class R, bool Squared = false>
struct SecularRoot {
  R pole, offset;

  __device__ __forceinline__ R value() const {
    return Squared ? sqrt(pole * pole + offset) : pole + offset;
  }
  __device__ __forceinline__ R minus(R other_pole) const {
    return pole_gap<Squared>(pole, other_pole) + offset;
  }
};

// The sum of w^2 / (p - x) over some poles, and of its terms' sizes. `slope` and `bend` are its
// next two Taylor coefficients, with x's offset as the unit of length.
template <class R>
struct SecularSum {
  R value = 0, size = 0, slope = 0, bend = 0;

  template <class Root>
  __device__ __forceinline__ void include(R pole, R weight, Root x) {
    const R inverse = -quick_reciprocal(x.minus(pole)), nearness = x.offset * inverse;
    const R term = weight * weight * inverse, rate = term * nearness;
    value += term, size += fabs(term), slope += rate, bend += rate * nearness;
  }
};

// The root above pole j. Each step keeps the nearer pole as it is, and replaces all the others by
// one that fits their sum to second order, within a bracket. Bisection takes over when that leaves
// the bracket, and every other step when it is slow, so the bracket closes within `most_steps`.
template <bool Squared = false, class Vector>
__device__ __forceinline__ auto secular_root(Vector p, Vector w, int j) {
  using R = typename Vector::Value;
  using Root = SecularRoot<R, Squared>;
  constexpr R eps = UnitRange<R>::eps;
  constexpr R settled = same_type<R, float> ? 0x1p-10 : 0x1p-20;  // whose cube is below eps
  constexpr int trusted_steps = 8, most_steps = trusted_steps + 2 * 64;
  const int count = p.rows;
  R total = 0;
#pragma unroll 4
  for (int i = 0; i < count; ++i) total += w(i) * w(i);

  // The distance t from the nearer pole lies in (low, high], and is counted in `direction`.
  const bool is_last = j == count - 1;
  const R gap = is_last ? 2 * total : pole_gap<Squared>(p(j + 1), p(j));
  R low = 0, high = gap / 2, t = high, direction = 1;
  int origin = j;
#pragma unroll 1
  for (int step = 0; step < most_steps; ++step) {
    const Root x{p(origin), direction * t};
    SecularSum<R> rest;
#pragma unroll 4
    for (int i = 0; i < count; ++i) rest.include(p(i), unsigned(i - j) < 2 ? R(0) : w(i), x);
    if (step == 0) {
      if (!is_last && 1 + rest.value + (w(j + 1) * w(j + 1) - w(j) * w(j)) / t < 0)
        origin = j + 1, direction = -1, rest.slope = -rest.slope;
      low = w(origin) * w(origin) / (2 + 4 * total / gap);
    }
    const int other = 2 * j + 1 - origin;
    if (!is_last) rest.include(p(other), w(other), Root{p(origin), direction * t});

    const R own = w(origin) * w(origin) / t, others = direction * (1 + rest.value);
    if (fabs(others - own) <= 4 * eps * (1 + rest.size + own)) break;
    (others < own ? low : high) = t;

    // With u = next / t, this solves others + slope * (u - 1) / (1 - k * (u - 1)) = own / u.
    const R slope = direction * rest.slope, k = slope > 0 ? rest.bend / rest.slope : R(0);
    const R a = slope - others * k, b = others * (1 + k) - slope + own * k, c = own * (1 + k);
    const R root = sqrt(b * b + 4 * a * c);
    R next = t * (b > 0 ? 2 * c / (b + root) : (root - b) / (2 * a));
    if (fabs(next - t) <= settled * t) {
      t = next;
      break;
    }
    if (!(low < next && next < high) || (step >= trusted_steps && step % 2 == 0))
      next = high > 2 * low ? sqrt(low) * sqrt(high) : low + (high - low) / 2;
    if (!(low < next && next < high)) break;
    t = next;
  }
  return Root{p(origin), direction * t};
}

// The size of weight i in the problem whose eigenvalues are exactly the computed root(j). Vectors
// made from these weights are orthogonal however close the roots are (Gu and Eisenstat).
template <bool Squared = false, class Vector, class Roots>
__device__ __forceinline__ auto consistent_weight(Vector p, Roots root, int i) {
  auto product = root(i).minus(p(i));
#pragma unroll 2
  for (int j = 0; j < p.rows; ++j) {
    if (j != i) product *= root(j).minus(p(i)) / pole_gap<Squared>(p(j), p(i));
  }
  return sqrt(product);
}
