// Left-looking blocked Cholesky, in place in shared or global memory. Each element is written by
// one panel only, and everything to its left streams through the tile product.
#pragma once
#include "cholesky/registers.cuh"
#include "triangular/blocked.cuh"

template <int N, int Width, int Height, bool Tensor, class Team, class Matrix>
__device__ __forceinline__ int cholesky(Blocked<Width, Height, Tensor>, Team team, Matrix a) {
  using T = typename Matrix::Value;
  using WarpTile = Either<Matrix::by_rows, CholeskyTile<4, 8>, CholeskyTile<8, 4>>;
  int first_failure = N;
#pragma unroll 1
  for (int k = 0; k < a.cols; k += Width) {
    const int width = a.cols % Width == 0 ? Width : lesser(Width, a.cols - k);
    const auto panel = a.block(k, k, a.rows - k, width), done = a.block(k, 0, a.rows - k, k);
    const auto corner = panel.row_range(0, width);
    if (N > Width && k > 0)
      subtract_product<Height, Width, Tensor, Part::lower>(team, panel, done,
                                                           done.row_range(0, width).adjoint());

    // Warp 0 made the product's first tile. If that covers the corner, it need not wait for the
    // rest.
    if constexpr (Height < Width) team.sync();
    if (team.warp == 0) {
      team.own_warp().sync();
      const int failure = cholesky<lesser(N, Width)>(WarpTile{}, team.own_warp(), corner);
      if (failure != 0) first_failure = lesser(first_failure, k + failure - 1);
    }
    team.sync();
    if constexpr (N > Width)
      substitute<Width, Diagonal::roots>(PanelSlabs<T>{}, team, corner,
                                         panel.row_range(width, panel.rows - width).adjoint());
  }
  if constexpr (Team::warps > 1) first_failure = team.reduce(first_failure, Least{});
  return first_failure < N ? first_failure + 1 : 0;
}
