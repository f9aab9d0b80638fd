// Gathers Householder reflectors into blocks, H(1) ... H(width) = I - V T V^H, which products
// apply.
#pragma once
#include "large/product.cuh"

// Writes T to `factor`. `g` has tau on its diagonal and V^H V above that, and is free below it.
template <class Team, class Gram, class Factor>
__device__ __forceinline__ void triangular_factor(Team team, Gram g, Factor factor) {
  using T = typename Gram::Value;
  const int width = g.rows;
  const auto t = g.transposed();
  // A row of T depends on no other.
#pragma unroll 1
  for (int i = team.rank; i < width; i += Team::size) {
#pragma unroll 1
    for (int j = 0; j < width; ++j) {
      T sum = 0;
#pragma unroll 8
      for (int k = i; k < j; ++k) sum = minus_product(sum, t(i, k), g(k, j));
      if (i < j) t.set(i, j, sum * t(j, j));
      factor.set(i, j, i <= j ? t(i, j) : T(0));
    }
  }
  team.sync();
}

// A block of threads takes as many reflectors as `factors` has rows. Reflector j lies below the
// diagonal in column j of `reflectors`, as geqrf leaves it. Its leading 1 and the zeros above that
// are written there, as far as the block's first row; and V T, or V T^H if Adjoint, is written to
// the same places of `scaled`.
template <class Tiling, bool Adjoint, class V, class Tau, class Factors, class Scaled>
__device__ __forceinline__ void gather_reflectors(V reflectors, Tau tau, Factors factors,
                                                  Scaled scaled) {
  using T = typename V::Value;
  const auto team = whole_block<Tiling::threads>();
  BlockNumber block;
  const int first = block.next(ceil_div(reflectors.cols, factors.rows)) * factors.rows;
  const int problem = block.problem(), width = lesser(factors.rows, reflectors.cols - first);
  const auto v = reflectors[problem].trailing(first).col_range(0, width);
  const auto y = scaled[problem].trailing(first).col_range(0, width);
  const auto t = factors[problem].block(0, first, width, width);

  for (int j = team.warp; j < width; j += team.warps) {
    for (int i = team.lane(); i <= j; i += warp_size) v.set(i, j, T(i == j));
  }
  team.sync();
#pragma unroll 1
  for (int left = 0; left < width; left += Tiling::cols) {
#pragma unroll 1
    for (int top = 0; top < lesser(width, left + Tiling::cols); top += Tiling::rows) {
      store_product<Tiling>(t.from(top, left), v.from(left, top).adjoint(), v.trailing(left));
      team.sync();
    }
  }
  const auto gram = matrix_at<T, false>(dynamic_shared<T>(), width, width, width | 1);
  for (int j = team.warp; j < width; j += team.warps) {
    for (int i = team.lane(); i <= j; i += warp_size)
      gram.set(i, j, i < j ? t(i, j) : tau[problem](first + j));
  }
  team.sync();
  triangular_factor(team, gram, t);
  const auto factor = t.template transposed<Adjoint>().template conjugated<Adjoint>();
#pragma unroll 1
  for (int top = 0; top < v.rows; top += Tiling::rows) {
#pragma unroll 1
    for (int left = 0; left < width; left += Tiling::cols) {
      store_product<Tiling>(y.from(top, left), v.from(top, 0), factor.from(0, left));
      team.sync();
    }
  }
}
