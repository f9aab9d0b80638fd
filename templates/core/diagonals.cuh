// What a team's reduction leaves in `work` for the thread that iterates in the second phase.
#pragma once
#include "core/view.cuh"

// The two diagonals of a matrix of order N and of size near 1, in 2 * N reals.
template <class R, int N>
struct Diagonals {
  static constexpr int bytes = 2 * N * sizeof(R);
  View<R, R, false> d, e;
  View<R, R, false> back;  // one factor, which undoes the scaling; NaN if the input was not finite

  template <class Work>
  __device__ __forceinline__ explicit Diagonals(Work work) {
    const auto all = matrix_at<R, false>(reinterpret_cast<R*>(work.data), 2 * N, 1, 2 * N);
    d = all.row_range(0, N);
    e = all.row_range(N, N - 1);
    back = all.row_range(2 * N - 1, 1);
  }

  // Writes d at the input's scale. Returns whether the input was finite.
  template <class Values>
  __device__ __forceinline__ bool deliver(Values values) const {
    const R factor = back(0);
#pragma unroll 8
    for (int i = 0; i < N; ++i) values.set(i, d(i) * factor);
    return isfinite(factor);
  }
};
