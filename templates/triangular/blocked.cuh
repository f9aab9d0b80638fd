// Substitution at any order: a product brings each band of rows up to date, and slabs finish it.
#pragma once
#include "core/product.cuh"
#include "triangular/slabs.cuh"

// The slabs for a diagonal block of a blocked routine, which fit beside its accumulator.
template <class T>
using PanelSlabs = Slabs<4, is_complex<T> ? 2 : 4>;

template <int N, Diagonal diagonal, int Width, int Height, bool Tensor, class Team, class L,
          class B>
__device__ __forceinline__ void substitute(Blocked<Width, Height, Tensor>, Team team, L l, B b) {
#pragma unroll 1
  for (int k = 0; k < l.rows; k += Width) {
    const int width = l.rows % Width == 0 ? Width : lesser(Width, l.rows - k);
    const auto band = b.row_range(k, width);
    if (N > Width && k > 0) {
      subtract_product<Width, Height, Tensor>(team, band, l.block(k, 0, width, k),
                                              b.row_range(0, k));
      team.sync();
    }
    substitute<lesser(N, Width), diagonal>(PanelSlabs<typename B::Value>{}, team,
                                           l.block(k, k, width, width), band);
  }
}
