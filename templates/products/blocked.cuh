// Products by the update kernel of the blocked factorisations, on FP64 tensor cores.
#pragma once
#include "core/product.cuh"
#include "products/update.cuh"

// A view that reads as a multiple of another.
template <class A, class Scale>
struct Multiple {
  A a;
  Scale factor;
  int rows = a.rows, cols = a.cols;

  __device__ __forceinline__ Multiple from(int i, int j) const { return {a.from(i, j), factor}; }
  __device__ __forceinline__ auto operator()(int i, int j) const { return a(i, j) * factor; }
};

template <int M, int N, int K, Part part, int Width, int Height, bool Tensor, class Team,
          class Scale, class A, class B, class C>
__device__ __forceinline__ void add_product(Blocked<Width, Height, Tensor>, Team team, Scale alpha,
                                            A a, B b, C c) {
  const Multiple<A, Scale> negated{a.col_range(0, is_zero(alpha) ? 0 : K), -alpha};
  subtract_product<Height, Width, Tensor, part, K>(team, c, negated, b);
  team.sync();
}
