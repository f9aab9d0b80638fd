// Vectors with a run-time increment.
#pragma once
#include "core/view.cuh"

// Vector number `problem` of those that lie from `data`, each taking length * |inc| elements.
// As in the BLAS, a negative increment walks the same elements from the last to the first.
template <class T, class Stored>
__device__ __forceinline__ auto vector_at(Stored* data, int length, int inc, int problem) {
  const auto x = matrix_at<T, true>(data, length, 1, inc < 0 ? -inc : inc, problem);
  return View<T, Stored, false>{x.address(inc < 0 && length > 0 ? length - 1 : 0, 0), length, 1,
                                inc, 0};
}
