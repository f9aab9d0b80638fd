// Symmetric tridiagonal matrices that are only read, and the blocks into which they split.
#pragma once
#include "core/scaling.cuh"

template <class D, class E>
struct SymmetricTridiagonal {
  using R = typename D::Value;
  D d;
  E e;

  __device__ __forceinline__ int order() const { return d.rows; }
  __device__ __forceinline__ R diagonal(int i) const { return d(i); }
  __device__ __forceinline__ R beside(int i) const { return e(i); }  // joins rows i and i + 1
};

// Where the block that starts at row `first` ends. The test is LAPACK's, which keeps relative
// accuracy, less its absolute term.
template <class Matrix, class R = typename Matrix::R>
__device__ __forceinline__ int end_of_block(Matrix t, int first,
                                            R tolerance = 2 * UnitRange<R>::eps) {
  int i = first;
#pragma unroll 1
  for (; i < t.order() - 1; ++i) {
    const auto beside = fabs(t.beside(i));
    const auto above = fabs(t.diagonal(i)), below = fabs(t.diagonal(i + 1));
    if (beside > 2 * tolerance * fmax(above, below)) continue;  // which spares most rows the roots
    if (!(beside > tolerance * sqrt(above) * sqrt(below))) break;
  }
  return i + 1;
}

// Rows `first` to `end` - 1, and the power of two that brings their entries below 4.
template <class Matrix>
struct ScaledBlock {
  using R = typename Matrix::R;
  Matrix t;
  int first, end;
  R scale;

  __device__ __forceinline__ ScaledBlock(Matrix whole, int from, int to)
      : t(whole), first(from), end(to), scale(magnitude(whole, from, to).to_unit()) {}

  static __device__ __forceinline__ Magnitude<R> magnitude(Matrix t, int first, int end) {
    Magnitude<R> size;
#pragma unroll 1
    for (int i = first; i < end; ++i) {
      size.include(t.diagonal(i));
      if (i > first) size.include(t.beside(i - 1));
    }
    return size;
  }

  __device__ __forceinline__ R diagonal(int i) const { return t.diagonal(i) * scale; }
  // Zero at the block's edges, for i = first - 1 and i = end - 1.
  __device__ __forceinline__ R beside(int i) const {
    return i >= first && i < end - 1 ? t.beside(i) * scale : 0;
  }

  __device__ __forceinline__ R one_norm() const {
    R norm = 0;
#pragma unroll 1
    for (int i = first; i < end; ++i)
      norm = fmax(norm, fabs(beside(i - 1)) + fabs(diagonal(i)) + fabs(beside(i)));
    return norm;
  }
};
