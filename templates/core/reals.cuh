// Real numbers in memory whose elements may be complex.
#pragma once
#include "core/view.cuh"

// The real parts of a matrix, which can be read and written without the imaginary ones.
template <class T, class Stored, bool ByRows, bool Conjugated, class Index>
__device__ __forceinline__ auto real_parts(View<T, Stored, ByRows, Conjugated, Index> a) {
  using R = Real<T>;
  constexpr int step = is_complex<T> ? 2 : 1;
  return View<R, R, ByRows, false, Index>{reinterpret_cast<R*>(a.data), a.rows, a.cols,
                                          step * a.row_stride, step * a.col_stride};
}
