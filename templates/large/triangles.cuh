// The small triangles at the leaves of large solves and Cholesky factorisations. A block has Order
// threads for each band of 16 rows or columns, and a thread keeps 16 elements in registers.
#pragma once
#include "core/chunk.cuh"
#include "core/division.cuh"
#include "large/matrices.cuh"

inline constexpr int band_width = 16;

// b <- inverse(A) * b, for a triangle of at most Order rows. A block takes Order columns of b.
template <int Order, bool Upper, bool Unit, class A, class B>
__device__ __forceinline__ void substitute_triangle(A triangles, B sides) {
  using T = typename B::Value;
  constexpr int bands = Order / band_width;
  struct Near {
    T lower[Order][Order + 16 / sizeof(T)], solved[band_width][Order];  // the first by columns
    Divisor<T> divisors[Order];
  };
  Near& near = *dynamic_shared<Near>();
  BlockNumber block;
  const int own = threadIdx.x % Order,
            band = warp_of<Order * bands>(threadIdx.x) * warp_size / Order;
  const int j = block.next(ceil_div(sides.cols, Order)) * Order + own, top = band * band_width;
  // Backwards, upper is lower.
  const auto l = triangles[block.problem()].template reversed<Upper>();
  const auto b = sides[block.problem()].template rows_reversed<Upper>().from(top, j);
  const int n = l.rows, present = b.cols > 0 ? b.rows : 0;

  T x[band_width], entries[band_width];
#pragma unroll
  for (int r = 0; r < band_width; ++r) {
    const int i = l.by_rows ? top + r : own, k = l.by_rows ? own : top + r;
    entries[r] = k < i && i < n ? l(i, k) : T(0), x[r] = r < present ? b(r, 0) : T(0);
  }
  if (!Unit && band == 0) near.divisors[own] = Divisor<T>(own < n ? l(own, own) : T(1));
#pragma unroll
  for (int r = 0; r < band_width; ++r)
    (l.by_rows ? near.lower[own][top + r] : near.lower[top + r][own]) = entries[r];
  __syncthreads();

  const bool is_idle = j - own % warp_size >= sides.cols;
#pragma unroll 1
  for (int first = 0; first < n; first += band_width) {
    if (top == first && !is_idle) {
#pragma unroll
      for (int k = 0; k < band_width; ++k) {
        if (!Unit) x[k] = near.divisors[top + k].divide(x[k]);
        near.solved[k][own] = x[k];
        if (k < present) b.set(k, 0, x[k]);
#pragma unroll
        for (int r = k + 1; r < band_width; ++r)
          x[r] = minus_product(x[r], near.lower[top + k][top + r], x[k]);
      }
    }
    __syncthreads();
    if (top > first && top < n && !is_idle) {
#pragma unroll 4
      for (int k = 0; k < band_width; ++k) {
        const T solved = near.solved[k][own];
#pragma unroll
        for (int r = 0; r < band_width; ++r)
          x[r] = minus_product(x[r], near.lower[first + k][top + r], solved);
      }
    }
    __syncthreads();
  }
}

// A = L L^H in place, for a lower triangle of at most Order rows that follows `before` others of
// its matrix. `info` is set by the first, and keeps the first failure.
template <int Order, class A, class Info>
__device__ __forceinline__ void factor_triangle(A triangles, Info infos, int before) {
  using T = typename A::Value;
  using R = Real<T>;
  __shared__ __align__(16) T columns[2][Order];
  const auto a = triangles[blockIdx.x];
  const int i = threadIdx.x % Order, n = a.rows;
  const int left =
      warp_of<Order * Order / band_width>(threadIdx.x) * warp_size / Order * band_width;
  T row[band_width];
#pragma unroll
  for (int c = 0; c < band_width; ++c)
    row[c] = left + c <= i && i < n ? a(i, left + c) : T(left + c == i);

  int failure = 0;
#pragma unroll 1
  for (int first = 0; first < n; first += band_width) {
#pragma unroll
    for (int k = 0; k < band_width; ++k) {
      T* const column = columns[k % 2];
      if (left == first) column[i] = row[k];
      __syncthreads();
      if (left < first) continue;
      const auto across = *reinterpret_cast<const WideLine<T, band_width>*>(column + left);
      const R pivot = real(column[first + k]), inverse = inverse_root(pivot);
      if (!(pivot > 0) && failure == 0 && first + k < n) failure = before + first + k + 1;
      const T own = column[i] * inverse;
      across.template each<0, band_width>([&](int c, T entry) {
        const T updated = minus_product(row[c], own, conj(entry) * inverse);
        row[c] = c > k || left > first ? updated : row[c];
      });
      const T root = T(root_from_inverse(pivot, inverse));
      row[k] = left > first ? row[k] : i == first + k ? root : own;
    }
  }
#pragma unroll
  for (int c = 0; c < band_width; ++c)
    if (left + c <= i && i < n) a.set(i, left + c, row[c]);
  const auto info = infos[blockIdx.x];
  const bool saw_every_pivot = threadIdx.x == blockDim.x - 1;
  if (saw_every_pivot && (before == 0 || info(0) == 0)) info.set(0, failure);
}

// For hegv, with a warp for each problem: `info` becomes n + i if minor i of B has failed.
template <class Info, class L>
__device__ __forceinline__ void report_factor(Info infos, Info minors, L factors) {
  const auto team = whole_block<warp_size>();
  const auto l = factors[blockIdx.x];
  // An infinite pivot is positive, and would divide A to nothing.
  int first = l.rows;
  for (int k = team.rank; k < l.rows; k += warp_size)
    if (!isfinite(real(l(k, k)))) first = lesser(first, k);
  first = team.reduce(first, Least{});
  const int failed = minors[blockIdx.x](0), minor = failed || first == l.rows ? failed : first + 1;
  if (minor != 0) report(team, infos[blockIdx.x], l.rows + minor);
}
