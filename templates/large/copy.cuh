// Kernels that fill or copy matrices, with a block for each tile.
#pragma once
#include "core/batch.cuh"
#include "core/loops.cuh"
#include "large/matrices.cuh"

inline constexpr int copy_threads = 256, copy_order = 64;

// A call's array, which may have any strides or be a table of pointers.
template <class T, bool ByRows, Reach reach, int Rank>
struct AnyMatrices {
  StridedArray<T, 1, 1, ByRows, false, reach, Rank> array;
  Offset rows, cols;

  __device__ __forceinline__ auto operator[](Offset problem) const {
    return array[problem].block(0, 0, rows, cols);
  }
};

// This block's tile of matrices that have the shape of c.
struct CopyTile {
  int top, left, problem;

  template <class C>
  __device__ __forceinline__ explicit CopyTile(C c) {
    BlockNumber block;
    top = block.next(ceil_div(c.rows, copy_order)) * copy_order;
    left = block.next(ceil_div(c.cols, copy_order)) * copy_order, problem = block.problem();
  }

  template <class C>
  __device__ __forceinline__ auto of(C c) const {
    return c[problem].block(top, left, lesser(copy_order, c.rows - top),
                            lesser(copy_order, c.cols - left));
  }
};

template <class To, class From>
__device__ __forceinline__ void copy_matrices(To to, From from) {
  const CopyTile tile(to);
  const auto target = tile.of(to);
  const auto source = tile.of(from);
  constexpr int together = 8;  // loads in flight
  constexpr bool by_rows = decltype(target)::by_rows;
  const int along = threadIdx.x % copy_order, step = copy_threads / copy_order;
  const auto lines = target.template transposed<by_rows>();
  const auto from_lines = source.template transposed<by_rows>();
#pragma unroll 1
  for (int j = threadIdx.x / copy_order; j < lines.cols && along < lines.rows;
       j += together * step) {
    typename decltype(lines)::Value held[together];
#pragma unroll
    for (int k = 0; k < together; ++k)
      if (j + k * step < lines.cols) held[k] = from_lines(along, j + k * step);
#pragma unroll
    for (int k = 0; k < together; ++k)
      if (j + k * step < lines.cols) lines.set(along, j + k * step, held[k]);
  }
}

template <class C>
__device__ __forceinline__ void clear_matrices(C c) {
  const auto own = CopyTile(c).of(c);
  for_each_element(whole_block<copy_threads>(), own, [&](int i, int j) { own.set(i, j, 0); });
}

// Makes c the identity, but for its leading `kept` rows and columns.
template <class C>
__device__ __forceinline__ void extend_by_identity(C c, int kept) {
  const CopyTile tile(c);
  const auto own = tile.of(c);
  for_each_element(whole_block<copy_threads>(), own, [&](int i, int j) {
    const int row = tile.top + i, col = tile.left + j;
    if (row >= kept || col >= kept) own.set(i, j, typename C::Value(row == col));
  });
}
