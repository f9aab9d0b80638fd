// The product of an M x K and a K x N matrix, whose elements a(i, k) and b(k, j) are computed or
// fetched as they are needed. One thread calls deliver(i, j, sum) for each element in `part`.
#pragma once
#include "core/product.cuh"
#include "fuse/computed.cuh"
#include "fuse/steps.cuh"

// Each thread takes Rows x Cols sums at a time.
template <int M, int N, int K, int Rows, int Cols, Part part, class Team, class A, class B,
          class Deliver>
__device__ __forceinline__ void multiply_by_threads(Team team, A a, B b, Deliver deliver) {
  using T = decltype(a(0, 0));
  constexpr int down = ceil_div(M, Rows), across = ceil_div(N, Cols);
  // Neighbouring threads take neighbouring columns, and a lone one keeps its own together.
  constexpr int step = Team::size == 1 ? 1 : across;
  [[maybe_unused]] constexpr int unrolled =
      Team::size == 1 && 1LL * M * N * K <= 4096 && !is_long_sum(K)
          ? K
          : lesser(K, greater(1, 32 / (Rows + Cols)));
#pragma unroll 1
  for (unsigned tile = team.rank; tile < down * across; tile += Team::size) {
    const int top = tile / across * Rows, left = tile % across * (step == 1 ? Cols : 1);
    T sums[Rows][Cols] = {};
    add_in_runs<is_long_sum(K)>(sums, K, [&](int first, int count) {
#pragma unroll unrolled
      for (int k = first; k < first + count; ++k) {
        T column[Rows];
#pragma unroll
        for (int r = 0; r < Rows; ++r)
          column[r] = -a(M % Rows ? lesser(top + r, M - 1) : top + r, k);
#pragma unroll
        for (int c = 0; c < Cols; ++c) {
          const T right = b(k, N % Cols ? lesser(left + c * step, N - 1) : left + c * step);
#pragma unroll
          for (int r = 0; r < Rows; ++r) sums[r][c] = minus_product(sums[r][c], column[r], right);
        }
      }
    });
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
#pragma unroll
      for (int c = 0; c < Cols; ++c) {
        const int i = top + r, j = left + c * step;
        if ((M % Rows == 0 || i < M) && (N % Cols == 0 || j < N) && is_in<part>(i, j))
          deliver(i, j, sums[r][c]);
      }
    }
  }
}

// Each warp takes Rows x Cols sums at a time, on the FP64 tensor cores if Tensor.
template <int M, int N, int K, int Rows, int Cols, bool Tensor, Part part, class Team, class A,
          class B, class Deliver>
__device__ __forceinline__ void multiply_by_warps(Team team, A a, B b, Deliver deliver) {
  using T = decltype(a(0, 0));
  using Sums = Accumulator<T, Rows, Cols, Tensor>;
  constexpr int across = ceil_div(N, Cols), tiles = ceil_div(M, Rows) * across;
  int dealt = 0;
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    const int top = tile / across * Rows, left = tile % across * Cols;
    if (!is_in<part>(top + Rows - 1, left) && !is_in<part>(top, left + Cols - 1)) continue;
    if (dealt++ % Team::warps != team.warp) continue;
    Sums sums(team.lane());
    sums.each([](typename Sums::Wide& x, int, int) { x = typename Sums::Wide(0); });
    sums.template add_product<K>(computed(M, K, a).from(top, 0), computed(K, N, b).from(0, left));
    sums.each([&](typename Sums::Wide& x, int below, int beside) {
      const int i = top + sums.row(0) + below, j = left + sums.col(0) + beside;
      if (i < M && j < N && is_in<part>(i, j)) deliver(i, j, converted<T>(x));
    });
  }
}
