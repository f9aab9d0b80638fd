// The QR iteration on an upper bidiagonal matrix, as one thread runs it. After Demmel and Kahan, a
// block is shifted only if it is well conditioned, and an entry is dropped only if that changes
// every singular value by a small fraction of itself.
//
// A `Factors` object follows the iteration, to keep B = Left * S * Right^T:
//   rotate(i, left, right)  rotates columns i and i + 1 of each side;
//   place(i, j, negated)    exchanges columns i and j, and may negate column i of one side.
#pragma once
#include "core/rotation.cuh"
#include "svd/scaling.cuh"

struct NoFactors {
  template <class R>
  __device__ __forceinline__ void rotate(int, Rotation<R>, Rotation<R>) const {}
  __device__ __forceinline__ void place(int, int, bool) const {}
};

// is_safe_sum of both, by integer instructions.
template <class R>
__device__ __forceinline__ bool are_safe_sums(R a, R b) {
  const unsigned low = leading_bits(SquareRange<R>::low);
  const unsigned span = leading_bits(SquareRange<R>::high) - low;
  return (leading_bits(a) - low < span) & (leading_bits(b) - low < span);
}

// Rows `hi + 1` on have converged, and rows `lo` to `hi` are the block that is being worked on.
// Where a member takes `Hi`, a value other than 0 equals `hi` and makes every index a constant, so
// that d and e may lie in registers.
template <class D, class E>
struct BidiagonalQr {
  using R = typename D::Value;
  static constexpr R tolerance = same_type<R, float> ? 0x1p-22 : 0x1p-51;
  static constexpr int sweeps_for_each_value = 30, sweeps_between_surveys = 4;
  // A shift costs the smallest value as many roundings as the condition number, over the order.
  static constexpr int shiftable_condition = 64;

  D d;
  E e;
  int lo = 0, hi, sweeps = 0;
  bool is_shifted = false;
  R to_unit = 1;  // brings a shifted block to a size at which it can be squared

  __device__ __forceinline__ BidiagonalQr(D diagonal, E above)
      : d(diagonal), e(above), hi(diagonal.rows - 1) {}

  __device__ __forceinline__ bool may_sweep() const {
    return sweeps < sweeps_for_each_value * d.rows;
  }

  __device__ __forceinline__ bool has_converged(int row) const {
    return fabs(e(row - 1)) <= tolerance * fabs(d(row));
  }

  // Makes the block ready for a sweep. Returns false if it has shrunk to one row instead.
  // What a survey finds of a shifted block stays true, so later ones only look for new splits.
  template <int Hi = 0>
  __device__ __forceinline__ bool prepare(bool is_survey_due) {
    if (!is_shifted || lo >= hi || is_survey_due) survey<Hi>();
    return lo < hi;
  }

  // Moves on to the next block that needs a sweep, if there is one and the bound allows.
  __device__ __forceinline__ bool advance() {
    for (; hi > 0; --hi) {
      if (has_converged(hi))
        e.set(hi - 1, 0);
      else if (prepare(sweeps % sweeps_between_surveys == 0))
        return may_sweep();
    }
    return false;
  }

  // Chases a bulge down the block. Without a shift, the entry whose computation would cancel is
  // known to be zero, and a common factor is kept out of (f, g). The two kinds of sweep differ only
  // by those selections, so the lanes of a warp stay together. A Longest other than 0 is a bound
  // on `hi` that makes only the factors' indices constants.
  template <int Hi = 0, int Longest = Hi, class Factors>
  __device__ __forceinline__ void sweep(Factors& factors) {
    [[maybe_unused]] constexpr int unrolled = Longest ? Longest : 1;
    const int end = Hi ? Hi : hi;
    R diagonal = d(Hi ? 0 : lo), above = e(Hi ? 0 : lo);
#pragma unroll
    for (int i = 1; i < Hi; ++i) {
      const R own_diagonal = d(i), own_above = e(i);
      diagonal = i == lo ? own_diagonal : diagonal;
      above = i == lo ? own_above : above;
    }
    R f = diagonal, g = above, kept_out = 1;
    if (is_shifted) {
      f = less_shift(diagonal * to_unit, end);
      g = (diagonal * to_unit) * (above * to_unit);
    }
#pragma unroll unrolled
    for (int i = Longest ? 0 : lo; i < (Longest ? Longest : end); ++i) {
      if (Longest && (i < lo || i >= end)) continue;
      const R next = d(i + 1), next_above = i + 1 < end ? e(i + 1) : R(0);
      // One test of range serves both rotations, and is off the path from step to step.
      auto right = Rotation<R>::of_safe(f, g);
      const R pivot = right.c * diagonal + right.s * above, bulge = right.s * next;
      auto left = Rotation<R>::of_safe(pivot, bulge);
      if (__builtin_expect(!are_safe_sums(f * f + g * g, pivot * pivot + bulge * bulge), 0)) {
        right = Rotation<R>::of(f, g);
        left = Rotation<R>::of(right.c * diagonal + right.s * above, right.s * next);
      }
      if (i > 0 && i > lo) e.set(i - 1, right.r * kept_out);
      d.set(i, left.r);
      const R upper = is_shifted ? right.c * above - right.s * diagonal : R(0);
      const R lower = right.c * next, factor = is_shifted ? left.s : R(1);
      kept_out = is_shifted ? R(1) : left.s;
      f = left.c * upper + factor * lower;
      g = factor * next_above;
      diagonal = left.c * lower - left.s * upper;
      above = left.c * next_above;
      factors.rotate(i, left, right);
    }
    e.set(end - 1, f * kept_out);
    d.set(end, diagonal);
    ++sweeps;
  }

  // LAPACK's `info`. If it is 0, the values are made non-negative and sorted in descending order.
  template <class Factors>
  __device__ __forceinline__ int finish(Factors& factors) {
    int unconverged = 0;
#pragma unroll 1
    for (int i = 0; i < hi; ++i) unconverged += e(i) != 0;
    if (unconverged) return unconverged;
#pragma unroll 1
    for (int i = 0; i < d.rows; ++i) {
      const R displaced = d(i);
      R largest = fabs(displaced);
      int j = i;
#pragma unroll 4
      for (int other = i + 1; other < d.rows; ++other) {
        const R size = fabs(d(other));
        if (size > largest) largest = size, j = other;
      }
      factors.place(i, j, d(j) < 0);
      d.set(j, displaced);
      d.set(i, largest);
    }
    return 0;
  }

 private:
  // Drops negligible entries, and finds the last block and whether it may be shifted. `reach` is
  // the 1-norm of a column of the block's inverse.
  template <int Hi>
  __device__ __forceinline__ void survey() {
    [[maybe_unused]] constexpr int unrolled = Hi ? Hi : 4;
    const int top = Hi || lo >= hi ? 0 : lo, end = Hi ? Hi : hi;
    // Six digits are enough here, and a zero must give Inf, which a refined reciprocal would not.
    R reach = guess_reciprocal(fabs(d(top)));
    Magnitude<R> size, inverse_size;
    size.include(d(top));
    inverse_size.include(reach);
    lo = top;
#pragma unroll unrolled
    for (int i = top; i < end; ++i) {
      const R above = fabs(e(i)), next = fabs(d(i + 1)), coupling = above * reach;
      const bool joined = coupling > tolerance && above >= SafeRange<R>::tiny;
      if (!joined) e.set(i, 0);
      lo = joined ? lo : i + 1;
      reach = (joined ? 1 + coupling : R(1)) * guess_reciprocal(next);
      size.include(above);
      if (!joined) size = inverse_size = {};
      size.include(next);
      inverse_size.include(reach);
    }
    is_shifted = rough_size(size) * rough_size(inverse_size) < shiftable_condition * d.rows;
    to_unit = size.to_unit();
  }

  // x^2 less Wilkinson's shift for B^T * B, in units of the block. Differences are taken before
  // squares, so that a tight cluster is still told apart.
  __device__ __forceinline__ R less_shift(R x, int end) const {
    const R p = d(end - 1) * to_unit, q = d(end) * to_unit, last = e(end - 1) * to_unit;
    const R before = end > 1 ? e(end - 2) * to_unit : R(0);
    const R half_gap = R(0.5) * ((p - q) * (p + q) + (before - last) * (before + last));
    const R coupling = (p * last) * (p * last);
    const R squares = half_gap * half_gap + coupling + SafeRange<R>::tiny;
    const R root = copysign(squares * quick_inverse_root(squares), half_gap);
    return (x - q) * (x + q) - last * last + coupling * quick_reciprocal(half_gap + root);
  }
};
