// Kernels that fill or copy matrices, with a block for each tile.
#pragma once
#include "core/batch.cuh"
#include "core/loops.cuh"
#include "large/matrices.cuh"

inline constexpr int copy_threads = 256, copy_order = 64;

// Problems `first` and after of a call's array, which may have any strides or be a table of
// pointers.
template <class T, bool ByRows, Reach reach, int Rank>
struct AnyMatrices {
  StridedArray<T, 1, 1, ByRows, false, reach, Rank> array;
  Offset rows, cols, first;

  __device__ __forceinline__ auto operator[](Offset problem) const {
    return array[first + problem].block(0, 0, rows, cols);
  }
};

// Calls visit(problem, i, j) for each element of this block's tile of c.
template <class C, class Visit>
__device__ __forceinline__ void each_of_tile(C c, Visit visit) {
  BlockNumber block;
  const int top = block.next(ceil_div(c.rows, copy_order)) * copy_order;
  const int left = block.next(ceil_div(c.cols, copy_order)) * copy_order;
  const auto tile = c[block.problem()].block(top, left, lesser(copy_order, c.rows - top),
                                             lesser(copy_order, c.cols - left));
  for_each_element(whole_block<copy_threads>(), tile,
                   [&](int i, int j) { visit(block.problem(), top + i, left + j); });
}

template <class To, class From>
__device__ __forceinline__ void copy_matrices(To to, From from) {
  each_of_tile(to, [&](int problem, int i, int j) { to[problem].set(i, j, from[problem](i, j)); });
}

template <class C>
__device__ __forceinline__ void clear_matrices(C c) {
  each_of_tile(c, [&](int problem, int i, int j) { c[problem].set(i, j, typename C::Value(0)); });
}

// Makes c the identity, but for its leading `kept` rows and columns.
template <class C>
__device__ __forceinline__ void extend_by_identity(C c, int kept) {
  each_of_tile(c, [&](int problem, int i, int j) {
    if (i >= kept || j >= kept) c[problem].set(i, j, typename C::Value(i == j));
  });
}
