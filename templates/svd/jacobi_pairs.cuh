// The two ways in which a sweep makes a pair of columns orthogonal.
#pragma once
#include "core/rotation.cuh"
#include "core/scaling.cuh"

// A column stands for its entries times sqrt(weight), which spares a rotation its cosine.
template <class R>
struct ColumnSize {
  R squares;  // of the column that it stands for; an estimate, once a sweep is under way
  R weight;
};

// x -= from_y * y, and then y += from_x * x. Unlike a plain rotation, this needs no copy of x.
template <class T>
struct PairStep {
  T from_y, from_x;
};

// Decides which pairs of columns with so many rows need a step, and whether another sweep must
// follow. A step spoils other pairs by its sine times cosines that the sweep has yet to remove, so
// a sweep in which all of both were small is the last, and needs no other to confirm it.
template <class R, int Rows>
class SweepJudge {
  // Bounds on squares of cosines and sines. The first lies above the rounding of a product.
  static constexpr R eps = UnitRange<R>::eps, orthogonal = (Rows + 10) * eps * eps;
  static constexpr R small_cosine = eps, small_sine = 16 * eps;

  R least_product;
  int worst_excess = 0, worst_sine = 0;  // leading bits, whose maximum is cheap in any precision

 public:
  // For a problem that has settled, no product is large enough.
  __device__ __forceinline__ explicit SweepJudge(bool is_unsettled)
      : least_product(is_unsettled ? SafeRange<R>::tiny : 1 / SafeRange<R>::tiny) {}

  __device__ __forceinline__ bool needs_step(R product_squared, R both_squares) {
    worst_excess =
        greater(worst_excess, leading_bits(product_squared - both_squares * small_cosine));
    return product_squared > fabs(both_squares) * orthogonal + least_product;
  }

  __device__ __forceinline__ void note_sine(R sine_squared) {
    worst_sine = greater(worst_sine, leading_bits(sine_squared));
  }

  __device__ __forceinline__ bool needs_sweep() const {
    return worst_excess > leading_bits(least_product) || worst_sine > leading_bits(small_sine);
  }
};

// Both methods multiply sums of squares together, unless IsWide. Then they are slower, and take any
// columns whose own sums are normal.

// The judge's `needs_step`, for a squared product that is left * right and may be out of range.
template <class T, class R, class Judge>
__device__ __forceinline__ bool needs_wide_step(T left, T right, R x_squares, R y_squares,
                                                Judge& judge) {
  const R per_x = guess_inverse_root(fmax(fabs(x_squares), SafeRange<R>::tiny));
  const R per_y = guess_inverse_root(fmax(fabs(y_squares), SafeRange<R>::tiny));
  return judge.needs_step(real((left * per_x * per_y) * (right * per_x * per_y)), R(1));
}

// Jacobi's rotation through the smaller angle. `product` is x^H y.
template <bool IsWide>
struct PairRotation {
  static constexpr bool has_weights = true;

  template <class T, class R, class Judge>
  static __device__ __forceinline__ PairStep<T> step(T product, ColumnSize<R>& x, ColumnSize<R>& y,
                                                     Judge& judge) {
    const T weighted_x = product * x.weight, weighted_y = conj(product) * y.weight;
    const R to_unit = IsWide ? normaliser(fabs(x.squares) + fabs(y.squares) + fabs(real(product)) +
                                          fabs(imag(product)) + SafeRange<R>::tiny)
                             : R(1);
    const T by_x = weighted_x * to_unit, by_y = weighted_y * to_unit;
    const R squared = real(by_x * by_y), half_gap = R(0.5) * (y.squares - x.squares) * to_unit;
    const bool acts = IsWide ? needs_wide_step(weighted_x, weighted_y, x.squares, y.squares, judge)
                             : judge.needs_step(squared, x.squares * y.squares);
    const R radius_squared = half_gap * half_gap + squared;
    const R inverse = copysign(quick_inverse_root(radius_squared), half_gap);
    const R ratio = quick_reciprocal(radius_squared * inverse + half_gap);  // tangent / product
    const R factor = acts ? ratio : R(0), moved = factor * squared;
    const R second_factor = acts ? R(0.5) * inverse : R(0);  // sine * cosine / product
    const R sine_squared = second_factor * moved, tangent_squared = factor * moved;
    judge.note_sine(sine_squared);
    const R gained = IsWide ? real((by_x * factor) * weighted_y) : moved;
    x = {x.squares - gained, x.weight - x.weight * sine_squared};
    y = {y.squares + gained, y.weight + y.weight * tangent_squared};
    return {by_y * factor, by_x * second_factor};
  }
};

// Takes from the shorter column its part along the longer. However close their lengths, and unlike
// a rotation, this changes nearly orthogonal columns very little.
template <bool IsWide>
struct PairProjection {
  static constexpr bool has_weights = false;

  template <class T, class R, class Judge>
  static __device__ __forceinline__ PairStep<T> step(T product, ColumnSize<R>& x, ColumnSize<R>& y,
                                                     Judge& judge) {
    // After cancellation a length must be too large, so that the next step does not overshoot.
    constexpr R nearly_all = 1 - R(0x1p-10);
    const R squared = real(product * conj(product));
    const bool acts = IsWide ? needs_wide_step(product, conj(product), x.squares, y.squares, judge)
                             : judge.needs_step(squared, x.squares * y.squares);
    const bool keeps_x = x.squares >= y.squares;
    const R inverse = quick_reciprocal(keeps_x ? x.squares : y.squares);
    const R for_x = acts & !keeps_x ? inverse : R(0), for_y = acts & keeps_x ? inverse : R(0);
    const auto lost = [&](R share) {
      return IsWide ? nearly_all * real((product * share) * conj(product))
                    : share * (nearly_all * squared);
    };
    x.squares -= lost(for_x);
    y.squares -= lost(for_y);
    return {conj(product) * for_x, product * -for_y};
  }
};
