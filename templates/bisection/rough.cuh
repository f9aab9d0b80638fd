// Bisection by length, on counts that take no division. Errors are small beside the block's size.
#pragma once
#include "bisection/blocks.cuh"
#include "bisection/minors.cuh"

// In units of a block's scale. A count here, or an exact one, is that of a matrix within 44
// roundoffs of the block: 32 from the shifted diagonal, which is below 16, and 12 from e.
inline constexpr double rough_count_error = 0x1p-46, least_rough_error = 4 * rough_count_error;

// The width below which exact counts are the quicker way to the last bit of an R.
template <class R>
inline constexpr double rough_width = same_type<R, float> ? 0x1p-33 : 0x1p-47;

// Takes each sequence through Length rows of a block, from `row` on.
template <int Length, class Matrix, class W, int Count>
__device__ __forceinline__ void count_rows(ScaledBlock<Matrix> block, int row,
                                           SturmSequence<W> (&sequence)[Count],
                                           const W (&point)[Count]) {
  using Sturm = SturmSequence<W>;
#pragma unroll
  for (int step = 0; step < Length; ++step) {
    const int i = row + step;
    const W diagonal = W(block.diagonal(i)) * Sturm::size;
    const W beside = step > 0 || i > block.first ? W(block.t.beside(i - 1) * block.scale) : 0;
    const W square =
        beside * (Sturm::size * Sturm::size) * beside + Sturm::least_e * Sturm::least_e;
#pragma unroll
    for (int c = 0; c < Count; ++c) sequence[c].step(diagonal - point[c], square);
  }
#pragma unroll
  for (int c = 0; c < Count; ++c) {
    sequence[c].rescale();
    sequence[c].count(Length);
  }
}

// Halves the intervals of this `width` from each `low`, which hold the eigenvalues numbered k,
// k + stride and so on, until they are at most `wanted` wide. Returns their width. All are in units
// of the block's scale over SturmSequence's size, and are counted in the precision W.
template <class W, int Count, class Matrix>
__device__ __forceinline__ W halve_intervals(ScaledBlock<Matrix> block, int k, int stride,
                                             W (&low)[Count], W width, W wanted) {
  using Sturm = SturmSequence<W>;
  constexpr int run = Sturm::steps_in_range;
#pragma unroll 1
  while (width > wanted) {
    width /= 2;
    Sturm sequence[Count];
    W middle[Count];
#pragma unroll
    for (int c = 0; c < Count; ++c) middle[c] = low[c] + width;
    int row = block.first;
#pragma unroll 1
    for (; row + run <= block.end; row += run) count_rows<run>(block, row, sequence, middle);
#pragma unroll 1
    for (; row < block.end; ++row) count_rows<1>(block, row, sequence, middle);
#pragma unroll
    for (int c = 0; c < Count; ++c)
      if (sequence[c].changes <= k + c * stride) low[c] = middle[c];
  }
  return width;
}

// Those eigenvalues, in units of the block's scale, as the middles of intervals whose width it
// returns, and that is at most `error`. They lie on one grid, so they come in order.
template <int Count, class Matrix>
__device__ __forceinline__ double bisect_roughly(ScaledBlock<Matrix> block, int k, int stride,
                                                 double error, double (&middles)[Count]) {
  constexpr double size = SturmSequence<double>::size;
  double low[Count], width = 32 * size;  // entries are below 4
#pragma unroll
  for (int c = 0; c < Count; ++c) low[c] = -width / 2;
  if constexpr (same_type<typename Matrix::R, float>) {
    // Single precision finds the leading bits, to within half the width at which it stops.
    float first_low[Count];
#pragma unroll
    for (int c = 0; c < Count; ++c) first_low[c] = low[c];
    const float wanted = fmax(error / 2, 0x1p-17) * size;
    width = 2 * halve_intervals<float>(block, k, stride, first_low, width, wanted);
#pragma unroll
    for (int c = 0; c < Count; ++c) low[c] = first_low[c] - width / 4;
  }
  width = halve_intervals<double>(block, k, stride, low, width, error * size);
#pragma unroll
  for (int c = 0; c < Count; ++c) middles[c] = (low[c] + width / 2) / size;
  return width / size;
}
