// Wide panels, which update the rest of the matrix through the tile product.
#pragma once
#include "core/product.cuh"
#include "indefinite/factor.cuh"

template <int Width, int Height, bool Tensor>
inline constexpr int symmetric_panel_width<Blocked<Width, Height, Tensor>> = Width;

template <int Width, int Height, bool Tensor, class Team, class C, class L, class W>
__device__ __forceinline__ void subtract_panel(Blocked<Width, Height, Tensor>, Team team, C c, L l,
                                               W w) {
  subtract_product<Height, Width, Tensor, Part::lower>(team, c, l, w.transposed());
  team.sync();
}
