// The arrays of a batched call, as kernel parameters. Each gives the view of one problem.
#pragma once
#include "core/view.cuh"

template <class T>
struct Unqualified {
  using Type = T;
};
template <class T>
struct Unqualified<const T> {
  using Type = T;
};

// Matrices back to back without padding. Aligned says that the first starts on 16 bytes.
template <class Stored, int Rows, int Cols, bool ByRows, bool Aligned>
struct PackedArray {
  using Value = typename Unqualified<Stored>::Type;
  static constexpr bool by_rows = ByRows, copies_flat = Aligned;

  Stored* data;

  __device__ __forceinline__ auto operator[](Offset problem) const {
    return matrix_at<Value, ByRows>(data + problem * (Rows * Cols), Rows, Cols,
                                    ByRows ? Cols : Rows);
  }
};

// What a step along a batch axis moves through.
enum class Reach {
  direct,     // the matrices themselves
  addresses,  // a table of their addresses
  records,    // a table of (address, row stride, column stride)
};

// Any strides, over Rank batch axes. Compact says that each matrix is packed in itself.
template <class Stored, int Rows, int Cols, bool ByRows, bool Compact, Reach reach, int Rank>
struct StridedArray {
  using Value = typename Unqualified<Stored>::Type;
  static constexpr bool by_rows = ByRows, copies_flat = false;

  Either<reach == Reach::direct, Stored, const Offset>* data;
  Offset row_stride, col_stride;
  Offset extents[Rank], strides[Rank];

  __device__ __forceinline__ auto operator[](Offset problem) const {
    Offset offset = 0;
#pragma unroll
    for (int axis = Rank - 1; axis > 0; --axis) {
      offset += problem % extents[axis] * strides[axis];
      problem /= extents[axis];
    }
    const auto entry = data + (offset + problem * strides[0]);

    Stored* first;
    if constexpr (reach == Reach::direct)
      first = entry;
    else
      first = reinterpret_cast<Stored*>(entry[0]);

    using Strided = View<Value, Stored, ByRows, false, Offset>;
    if constexpr (Compact)
      return matrix_at<Value, ByRows>(first, Rows, Cols, ByRows ? Cols : Rows);
    else if constexpr (reach == Reach::records)
      return Strided{first, Rows, Cols, entry[1], entry[2]};
    else
      return Strided{first, Rows, Cols, row_stride, col_stride};
  }
};

// The grid has a second axis only when one cannot count all its blocks.
__device__ __forceinline__ Offset block_number() {
  return Offset(blockIdx.y) * gridDim.x + blockIdx.x;
}
