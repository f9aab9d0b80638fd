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

// All the reals that `work` has room for, as one column.
template <class Work>
__device__ __forceinline__ auto as_reals(Work work) {
  using R = Real<typename Work::Value>;
  const int count = (is_complex<typename Work::Value> ? 2 : 1) * work.rows;
  return matrix_at<R, false>(reinterpret_cast<R*>(work.data), count, 1, count);
}
