// Eigenvalues of a finite symmetric tridiagonal matrix, by bisection on Sturm counts.
//
// An interval is halved by how many floating-point numbers it holds, and not by its length, so as
// many steps as a number has bits find any eigenvalue to the last place. Each operation of a count
// is monotonic in x, and so is the count (Demmel, Dhillon and Ren): all searches agree.
// Those counts are dear, so rough ones lead the way, and leave them only the last bits, if any.
#pragma once
#include "bisection/blocks.cuh"
#include "bisection/rough.cuh"
#include "core/pivot.cuh"

// Consecutive floating-point numbers have consecutive ordinals, and both zeros have 0.
using Ordinal = long long;

template <class R>
__device__ __forceinline__ Ordinal ordinal_of(R x) {
  return x < 0 ? -Ordinal(key_of(x)) : Ordinal(key_of(x));
}

template <class R>
__device__ __forceinline__ R number_at(Ordinal ordinal) {
  const R size = size_of_key(PivotKey<R>(ordinal < 0 ? -ordinal : ordinal));
  return ordinal < 0 ? -size : size;
}

template <class R>
inline constexpr Ordinal ordinal_of_infinity = same_type<R, float> ? 0xffLL << 23 : 0x7ffLL << 52;

// Of the least R that is at least x / `scale`, for a power of two whose reciprocal is `back`.
template <class R>
__device__ __forceinline__ Ordinal ordinal_above(double x, double scale, double back) {
  const R nearest = R(x * back);
  return ordinal_of(nearest) + (nearest * scale < x);
}

// How many eigenvalues of a block are at most x.
//
// The pivots range from x to e^2 / x, which single precision could not hold for every x that it can
// itself, so they are always doubles. One that overflows gives the next its limit.
template <class Matrix>
__device__ __forceinline__ int count_up_to(ScaledBlock<Matrix> block, typename Matrix::R x) {
  constexpr double least = 0x1p-1074, beyond_all = 16;
  const double scale = block.scale;
  const double shift =
      x == 0 ? 0 : copysign(fmin(fmax(fabs(x) * scale, least), beyond_all), double(x));
  int count = 0;
  double pivot = 1, e = 0;
#pragma unroll 1
  for (int i = block.first; i < block.end; ++i) {
    if (i > block.first) e = block.t.beside(i - 1) * scale;
    pivot = fma(-e, e / pivot, fma(double(block.t.diagonal(i)), scale, -shift));
    if (pivot == 0) pivot = -least;
    count += pivot < 0;
  }
  return count;
}

// The same for a whole matrix.
template <class Matrix>
__device__ __forceinline__ int count_up_to(Matrix t, typename Matrix::R x) {
  int count = 0;
#pragma unroll 1
  for (int first = 0, end; first < t.order(); first = end) {
    end = end_of_block(t, first);
    count += count_up_to(ScaledBlock<Matrix>(t, first, end), x);
  }
  return count;
}

// The numbers above `low`, up to and including `high`.
struct Bracket {
  Ordinal low, high;

  __device__ __forceinline__ Ordinal clamp(Ordinal x) const {
    return x <= low ? low + 1 : x > high ? high : x;
  }
};

// Narrows a bracket around eigenvalue k, from 0, until it holds one number. At each step every
// member counts at a point of its own.
template <class Team, class Matrix>
__device__ __forceinline__ Bracket narrow(Team team, Matrix t, int k, Bracket bracket) {
  using Width = unsigned long long;
  Width low = bracket.low, width = bracket.high - low;
#pragma unroll 1
  while (width > 1) {
    const Width step = (width + Team::size) / (Team::size + 1), own = (team.rank + 1) * step;
    const bool is_below =
        own < width && count_up_to(t, number_at<typename Matrix::R>(low + own)) <= k;
    const Width passed = team.reduce(int(is_below), Sum{}) * step;
    low += passed;
    width = width - passed < step ? width - passed : step;
  }
  return {Ordinal(low), Ordinal(low + width)};
}

// Calls found(c, value) for the eigenvalues numbered k + c * stride of a block, c < count <= Count.
template <int Count, class Matrix, class R, class Found>
__device__ __forceinline__ void bisect(ScaledBlock<Matrix> block, int k, int stride, int count,
                                       Bracket bracket, R tolerance, Found found) {
  if (block.end == block.first + 1) return found(0, block.t.diagonal(block.first));
  const double allowed = double(tolerance) * block.scale;
  const bool is_rough = allowed >= least_rough_error;
  double middles[Count];
  const double width =
      bisect_roughly(block, k, stride, is_rough ? allowed : rough_width<R>, middles);
  const double reach = width / 2 + rough_count_error, back = 1 / double(block.scale);
#pragma unroll 1
  for (int c = 0; c < count; ++c) {
    double middle = middles[0];
#pragma unroll
    for (int other = 1; other < Count; ++other) middle = other == c ? middles[other] : middle;
    const Ordinal high =
        bracket.clamp(ordinal_above<R>(is_rough ? middle : middle + reach, block.scale, back));
    const Ordinal low =
        is_rough ? high : bracket.clamp(ordinal_above<R>(middle - reach, block.scale, back));
    const auto last = narrow(Team<1, 0>{}, block, k + c * stride, Bracket{low - 1, high});
    const bool overflows = last.low == -ordinal_of_infinity<R>;
    found(c, number_at<R>(overflows ? last.low : last.high));
  }
}

// Parts the spectrum after its `count` smallest values. Of equal values in different blocks, those
// of the earlier blocks come first.
template <class R>
struct Cut {
  Ordinal at;
  int side = 0;  // -1 before the whole spectrum, and 1 after it
  int ties = 0;  // values equal to `at` that still belong before the cut

  // `neighbour` is the number of an eigenvalue next to the cut: `count` or `count` - 1.
  template <class Team, class Matrix>
  __device__ __forceinline__ Cut(Team team, Matrix t, int count, int neighbour) {
    constexpr Ordinal infinity = ordinal_of_infinity<R>;
    if (count == 0 || count == t.order()) {
      at = count == 0 ? 1 - infinity : infinity;
      side = count == 0 ? -1 : 1;
    } else {
      at = narrow(team, t, neighbour, Bracket{-infinity, infinity}).high;
      ties = count - count_up_to(t, number_at<R>(at - 1));
    }
  }

  // How many of a block's values lie before the cut. Blocks must come in order.
  template <class Matrix>
  __device__ __forceinline__ int take_from(ScaledBlock<Matrix> block) {
    if (side != 0) return side < 0 ? 0 : block.end - block.first;
    const int below = count_up_to(block, number_at<R>(at - 1));
    const int tied = lesser(ties, count_up_to(block, number_at<R>(at)) - below);
    ties -= tied;
    return below + tied;
  }
};

// A selection is taken to be a small one.
template <class Problem>
inline constexpr int expected_values = Problem::range == soldx::range::all ? Problem::m_size : 1;

// Finds eigenvalues `first` to `end` - 1 of the whole matrix, for 0 <= first < end <= its order.
// They are numbered j = 0, 1, ... block after block, ascending in each, and one member calls
// found(j, value, block), with blocks counted from 1. Returns the number of blocks.
// About Expected values are wanted.
template <int Expected, class Team, class Matrix, class R, class Found>
__device__ __forceinline__ int find_eigenvalues(Team team, Matrix t, int first, int end,
                                                R tolerance, Found found) {
  constexpr int most = same_type<R, float> ? 8 : 4;  // that share each entry's load
  constexpr int each = ceil_div(Expected, Team::size),
                together = ceil_div(each, ceil_div(each, most));
  Cut<R> lower(team, t, first, first), upper(team, t, end, end - 1);
  const Bracket bracket{lower.at - 1, upper.at};
  int blocks = 0, done = 0;
#pragma unroll 1
  for (int row = 0; row < t.order();) {
    const ScaledBlock<Matrix> block(t, row, end_of_block(t, row));
    const int from = lower.take_from(block), count = upper.take_from(block) - from;
    ++blocks;
    // Value j falls to member j mod size, so that small blocks do not all fall to the same warp.
#pragma unroll 1
    for (int k = (team.rank + Team::size - done % Team::size) % Team::size; k < count;
         k += together * Team::size) {
      const int own = lesser(together, ceil_div(count - k, Team::size));
      bisect<together>(block, from + k, Team::size, own, bracket, tolerance,
                       [&](int c, R value) { found(done + k + c * Team::size, value, blocks); });
    }
    done += count;
    row = block.end;
  }
  team.sync();
  return blocks;
}
