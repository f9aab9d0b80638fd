// The products of block reflectors, by the tile product.
#pragma once
#include "core/product.cuh"
#include "householder/compact.cuh"

template <Part part, int Width, int Height, bool Tensor, class Team, class C, class A, class B>
__device__ __forceinline__ void multiply_out(Blocked<Width, Height, Tensor>, Team team, C c, A a,
                                             B b) {
  subtract_product<Height, Width, Tensor, part>(team, c, a, b);
  team.sync();
}
