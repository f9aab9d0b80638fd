// Views of matrices in memory. Side, fill, transpose and arrangement all become index arithmetic
// here, so that an algorithm is written for one case. A vector is a view of one column.
#pragma once
#include "core/scalar.cuh"

// The elements of a matrix that a loop or a copy visits. A triangle includes the diagonal.
enum class Part { whole, lower, upper };

template <Part part>
__device__ __forceinline__ constexpr bool is_in(int i, int j) {
  return part == Part::whole || (part == Part::lower ? i >= j : i <= j);
}

// Elements are computed as T and lie in memory as Stored: for complex data, the caller's own pair
// of reals. ByRows says which index is the closer in memory. It guides loops and changes no result.
// Extents and strides are plain members, which fold to constants once a routine is inlined.
template <class T, class Stored, bool ByRows, bool Conjugated = false, class Index = int>
struct View {
  using Value = T;
  static constexpr bool by_rows = ByRows;

  Stored* data;
  int rows, cols;
  Index row_stride, col_stride;

  __device__ __forceinline__ Stored* address(int i, int j) const {
    return data + (i * row_stride + j * col_stride);
  }

  __device__ __forceinline__ T operator()(int i, int j = 0) const {
    const Stored stored = *address(i, j);
    if constexpr (is_complex<T>) {
      const auto* parts = reinterpret_cast<const Real<T>*>(&stored);
      return {parts[0], Conjugated ? -parts[1] : parts[1]};
    } else {
      return stored;
    }
  }

  __device__ __forceinline__ void set(int i, int j, T value) const {
    if constexpr (is_complex<T>) {
      Stored stored;
      auto* parts = reinterpret_cast<Real<T>*>(&stored);
      parts[0] = value.re;
      parts[1] = Conjugated ? -value.im : value.im;
      *address(i, j) = stored;
    } else {
      *address(i, j) = value;
    }
  }

  __device__ __forceinline__ void set(int i, T value) const { set(i, 0, value); }

  __device__ __forceinline__ View block(int i, int j, int height, int width) const {
    return {address(i, j), height, width, row_stride, col_stride};
  }
  // Indexing this by constants costs no address arithmetic, whatever i and j are.
  __device__ __forceinline__ View from(int i, int j) const {
    return block(i, j, rows - i, cols - j);
  }
  __device__ __forceinline__ View row_range(int i, int height) const {
    return block(i, 0, height, cols);
  }
  __device__ __forceinline__ View col_range(int j, int width) const {
    return block(0, j, rows, width);
  }
  __device__ __forceinline__ View trailing(int k) const { return from(k, k); }
  __device__ __forceinline__ View below_diagonal(int k) const {
    return block(k + 1, k, rows - k - 1, 1);
  }

  // Each of these is the view itself when its template argument is false.
  template <bool Really = true>
  __device__ __forceinline__ auto transposed() const {
    if constexpr (Really)
      return View<T, Stored, !ByRows, Conjugated, Index>{data, cols, rows, col_stride, row_stride};
    else
      return *this;
  }
  template <bool Really = true>
  __device__ __forceinline__ auto conjugated() const {
    return View<T, Stored, ByRows, is_complex<T> && Conjugated != Really, Index>{
        data, rows, cols, row_stride, col_stride};
  }
  template <bool Really = true>
  __device__ __forceinline__ View rows_reversed() const {
    return Really ? View{address(rows - 1, 0), rows, cols, -row_stride, col_stride} : *this;
  }
  template <bool Really = true>
  __device__ __forceinline__ View reversed() const {
    return Really ? View{address(rows - 1, cols - 1), rows, cols, -row_stride, -col_stride} : *this;
  }

  __device__ __forceinline__ auto adjoint() const { return transposed().conjugated(); }
};

// Matrix number `problem` of those that lie back to back from `data`, with leading dimension `ld`.
template <class T, bool ByRows, class Stored>
__device__ __forceinline__ View<T, Stored, ByRows> matrix_at(Stored* data, int rows, int cols,
                                                             int ld, int problem = 0) {
  static_assert(sizeof(Stored) == sizeof(T) && (!is_complex<T> || __is_class(Stored)),
                "a complex operand must be a pair of reals of the descriptor's precision");
  return {data + problem * ld * (ByRows ? rows : cols), rows, cols, ByRows ? ld : 1,
          ByRows ? 1 : ld};
}
