// All the values of a long tridiagonal or bidiagonal matrix, by bisection with a thread for each.
#pragma once
#include "eigen/bisection.cuh"
#include "large/matrices.cuh"

// The next two find eigenvalue number `index`. Row i of `rows` has a diagonal entry and the entry
// that joins it to row i - 1, in the units of a SturmSequence.
inline constexpr int sturm_run = 16;

// To within rounding of the matrix's size. The joining entries are given as squares.
template <class Rows>
__device__ __forceinline__ auto bisect_evenly(Rows rows, int index) {
  using R = typename Rows::Value;
  using Sturm = SturmSequence<R>;
  R width = 32 * Sturm::size, low = -width / 2;
#pragma unroll 1
  while (width > 2 * UnitRange<R>::eps * Sturm::size) {
    width /= 2;
    Sturm sequence[1];
    const R middle[] = {low + width};
#pragma unroll 1
    for (int i = 0; i < rows.rows; i += sturm_run)
      advance<sturm_run>(sequence, middle, rows.from(i, 0), rows.from(i, 1));
    if (sequence[0].changes <= index) low = middle[0];
  }
  return low < 0 ? low + width : low;
}

// To the last bit, however small it is, at a few times the cost. It counts negative pivots.
template <class Rows>
__device__ __forceinline__ auto bisect_bits(Rows rows, int index) {
  using R = typename Rows::Value;
  using Bits = Either<same_type<R, float>, int, long long>;
  constexpr R unit = 1 / SturmSequence<R>::size, guard = 16 * SafeRange<R>::tiny;
  // Integers stand for the numbers of the same order.
  const auto number = [](Bits bits) {
    const Bits size = bits < 0 ? -bits : bits;
    R x;
    memcpy(&x, &size, sizeof x);
    return bits < 0 ? -x : x;
  };
  constexpr Bits sixteen = same_type<R, float> ? 131LL << 23 : 1027LL << 52;
  Bits low = -sixteen, high = sixteen;
#pragma unroll 1
  while (low + 1 < high) {
    const Bits middle = (low & high) + ((low ^ high) >> 1);
    const R point = number(middle);
    R pivot = 1;
    int count = 0;
#pragma unroll 4
    for (int i = 0; i < rows.rows; ++i) {
      const R e = rows(i, 1) * unit;
      pivot = (rows(i, 0) * unit - point) - e * (e * quick_reciprocal(pivot));
      count += pivot <= 0;
      pivot = pivot <= 0 ? fmin(pivot, -guard) : fmax(pivot, guard);
    }
    (count <= index ? low : high) = middle;
  }
  return fabs(number(high)) <= 2 * guard ? R(0) : number(high) / unit;
}

// values <- the eigenvalues, ascending, or the Singular values, descending, of a matrix that
// `normalise_band` has left. The latter are eigenvalues of a tridiagonal matrix of twice the order.
template <int Threads, bool Singular, class Values, class Band>
__device__ __forceinline__ void bisect_band(Values values, Band bands, Band scales) {
  using R = typename Band::Value;
  using Sturm = SturmSequence<R>;
  const auto team = whole_block<Threads>();
  BlockNumber block;
  const int n = bands.rows, j = block.next(ceil_div(n, Threads)) * Threads + team.rank;
  const int order = Singular ? 2 * n : n, length = ceil_div(order, sturm_run) * sturm_run;
  const auto band = bands[block.problem()], scale = scales[block.problem()];
  const auto rows = matrix_at<R, true>(dynamic_shared<R>(), length, 2, 2);

  // Rows past the end add eigenvalues above every point that is tried.
  bool splits = false;
  for (int i = team.rank; i < length; i += Threads) {
    const bool is_joined = 0 < i && i < order;
    const R e =
        !is_joined ? R(0) : fabs(Singular ? band((i - 1) / 2, (i - 1) % 2) : band(i - 1, 1));
    rows.set(i, 0, (i >= order ? R(20) : Singular ? R(0) : band(i)) * Sturm::size);
    rows.set(i, 1, e * Sturm::size);
    splits |= is_joined && e < UnitRange<R>::eps;
  }
  const int index = Singular ? order - 1 - j : j;
  R value;
  // Where the matrix splits, its entries may well determine values far below its size.
  if (__syncthreads_or(splits)) {
    value = bisect_bits(rows, index);
  } else {
    transform(team, rows.col_range(1, 1),
              [](R e) { return fmax(e, Sturm::least_e) * fmax(e, Sturm::least_e); });
    value = bisect_evenly(rows, index);
  }
  if (Singular) value = fmax(value, R(0));
  value /= Sturm::size;
  for (int k = 0; k < scale.rows; ++k) value *= scale(k);
  if (j < n) values[block.problem()].set(j, value);
}
