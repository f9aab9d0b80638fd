// Kernels that fill or copy matrices, with a block for each tile.
#pragma once
#include "core/batch.cuh"
#include "core/loops.cuh"
#include "core/scaling.cuh"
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

// Calls visit(x, i, j) for each element of a tile, with neighbouring threads along a row if ByRows.
template <bool ByRows, class Tile, class Visit>
__device__ __forceinline__ void read_tile(Tile tile, Visit visit) {
  constexpr int together = 8, step = copy_threads / copy_order;  // loads in flight
  const auto lines = tile.template transposed<ByRows>();
  const int along = threadIdx.x % copy_order;
#pragma unroll 1
  for (int j = threadIdx.x / copy_order; j < lines.cols && along < lines.rows;
       j += together * step) {
    typename Tile::Value held[together];
#pragma unroll
    for (int k = 0, line = j; k < together; ++k, line += step)
      if (line < lines.cols) held[k] = lines(along, line);
#pragma unroll
    for (int k = 0, line = j; k < together; ++k, line += step)
      if (line < lines.cols) visit(held[k], ByRows ? line : along, ByRows ? along : line);
  }
}

// What lies outside `part` becomes 0.
template <Part part, class To, class From>
__device__ __forceinline__ void copy_matrices(To to, From from) {
  const CopyTile tile(to);
  const auto target = tile.of(to);
  using T = typename decltype(target)::Value;
  read_tile<decltype(target)::by_rows>(tile.of(from), [&](T x, int i, int j) {
    target.set(i, j, is_in<part>(tile.top + i, tile.left + j) ? x : T(0));
  });
}

// The whole of the Hermitian matrix that has from's lower triangle.
template <class To, class From>
__device__ __forceinline__ void expand_hermitian(To to, From from) {
  using T = typename To::Value;
  const CopyTile tile(to);
  if (tile.top < tile.left) return;
  const auto below = tile.of(to);
  const auto above = to[tile.problem].adjoint().from(tile.top, tile.left);
  const auto source = tile.of(from);
  read_tile<decltype(source)::by_rows>(source, [&](T x, int i, int j) {
    if (tile.top + i > tile.left + j) below.set(i, j, x), above.set(i, j, x);
    if (tile.top + i == tile.left + j) below.set(i, j, real(x));
  });
}

// Copies only the problems whose `info` is not 0.
template <class To, class From, class Info>
__device__ __forceinline__ void restore_failed(To to, From from, Info info) {
  if (info[CopyTile(to).problem](0) != 0) copy_matrices<Part::whole>(to, from);
}

// Copies only a `part`, and only of the problems whose `info` is 0.
template <Part part, bool HasDiagonal, class To, class From, class Info>
__device__ __forceinline__ void copy_unless_failed(To to, From from, Info info) {
  const CopyTile tile(to);
  if (info[tile.problem](0) != 0 || !is_in<part>(tile.top, tile.left)) return;
  const auto target = tile.of(to);
  read_tile<To::by_rows>(tile.of(from), [&](typename To::Value x, int i, int j) {
    const int row = tile.top + i, col = tile.left + j;
    if (is_in<part>(row, col) && (HasDiagonal || row != col)) target.set(i, j, x);
  });
}

// Raises each problem's int to the bits of its Magnitude.
template <class Sizes, class A>
__device__ __forceinline__ void measure_matrices(Sizes sizes, A a) {
  using T = typename A::Value;
  const CopyTile tile(a);
  const auto source = tile.of(a);
  Magnitude<Real<T>> size;
  read_tile<decltype(source)::by_rows>(source, [&](T x, int, int) { size.include(x); });
  size.share(whole_block<copy_threads>());
  if (threadIdx.x == 0) atomicMax(sizes[tile.problem].data, size.bits);
}

// Scales measured matrices to a size near 1, and writes the factor that undoes that.
template <class To, class From, class Sizes, class Scales>
__device__ __forceinline__ void copy_normalised(To to, From from, Sizes sizes, Scales scales) {
  using T = typename To::Value;
  const CopyTile tile(to);
  const auto target = tile.of(to);
  const Magnitude<Real<T>> size{sizes[tile.problem](0)};
  read_tile<decltype(target)::by_rows>(tile.of(from), [&](T x, int i, int j) {
    target.set(i, j, x * (size.to_unit() + size.from_unit() * 0));  // NaN if one is not finite
  });
  if (tile.top + tile.left + threadIdx.x == 0) scales[tile.problem].set(0, size.from_unit());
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
