// The scaling of qr/least_squares.cuh, with a block for each tile.
#pragma once
#include "large/copy.cuh"
#include "qr/least_squares.cuh"

// Multiplies a `part` of c by the scale for one size that `measure_matrices` found, over that for
// another. Sizes with no rows have a scale of 1.
template <Part part, class C, class Sizes>
__device__ __forceinline__ void rescale_matrices(C c, Sizes applied, Sizes undone) {
  using R = Real<typename C::Value>;
  const CopyTile tile(c);
  const auto scale = [&](Sizes sizes) {
    return sizes.rows ? scale_for_size(Magnitude<R>{sizes[tile.problem](0)}.from_unit()) : R(1);
  };
  const R factor = scale(applied) / scale(undone);
  if (factor == 1) return;
  const auto own = tile.of(c);
  read_tile<C::by_rows>(own, [&](typename C::Value x, int i, int j) {
    if (is_in<part>(tile.top + i, tile.left + j)) own.set(i, j, x * factor);
  });
}
