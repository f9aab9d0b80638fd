// The tile product of blocked updates, on FP64 tensor cores where the plan asks for them.
#pragma once
#include "core/summation.cuh"
#include "core/team.cuh"
#include "core/view.cuh"

// Selects a routine's blocked form: panels of Width columns, and products in which a warp takes
// Height rows at a time. Tensor sends products to the FP64 tensor cores. Single precision is
// widened for them, which is as fast as its own units and rounds less.
template <int Width, int Height, bool Tensor>
struct Blocked {
  static constexpr int width = Width, height = Height;
  static constexpr bool tensor = Tensor;
};

// Text made for no particular GPU has an H100's plan, and so asks for them. Only the architectures
// with fast_fp64 in _architectures.py agree: elsewhere FP64 runs at as little as 1/64 of the rate.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 800 && __CUDA_ARCH__ != 900 && __CUDA_ARCH__ != 1000
inline constexpr bool has_tensor_cores = false;
#else
inline constexpr bool has_tensor_cores = true;
#endif

// C (16 x 8) += A (16 x 4) * B (4 x 8). With g = lane / 4 and t = lane % 4, a lane holds
// A(g, t), A(g + 8, t) and B(t, g), and columns 2t and 2t + 1 of C's rows g and g + 8.
__device__ __forceinline__ void tensor_product(double& c00, double& c01, double& c10, double& c11,
                                               double a0, double a1, double b) {
#ifndef __CUDACC__
  ::soldx_cpu::mma_16x8x4(c00, c01, c10, c11, a0, a1, b);
#elif __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+d"(c00), "+d"(c01), "+d"(c10), "+d"(c11)
      : "d"(a0), "d"(a1), "d"(b));
#elif __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+d"(c00), "+d"(c01)
               : "d"(a0), "d"(b));
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+d"(c10), "+d"(c11)
               : "d"(a1), "d"(b));
#endif
}

template <class To, class From>
__device__ __forceinline__ To converted(From x) {
  if constexpr (is_complex<To>)
    return {Real<To>(x.re), Real<To>(x.im)};
  else
    return To(x);
}

// A Rows x Cols sum of products in the registers of one warp, laid out as tensor cores want it.
template <class T, int Rows, int Cols, bool Tensor>
struct Accumulator {
  static_assert(Rows % 16 == 0 && Cols % 8 == 0, "a whole number of tensor-core tiles");
  static constexpr bool tensor = Tensor && has_tensor_cores;
  static constexpr int rows = Rows / 8, cols = Cols / 4;
  using Wide = Either<tensor, Either<is_complex<T>, Complex<double>, double>, T>;

  Wide sum[rows][cols];
  int g, t;

  __device__ __forceinline__ explicit Accumulator(int lane)
      : g(unsigned(lane) / 4), t(unsigned(lane) % 4) {}

  // This lane's first element is at (row(0), col(0)), and the others at constant steps from it.
  static __device__ __forceinline__ constexpr int down(int r) { return 8 * r; }
  static __device__ __forceinline__ constexpr int across(int c) { return c / 2 * 8 + c % 2; }
  __device__ __forceinline__ int row(int r) const { return g + down(r); }
  __device__ __forceinline__ int col(int c) const { return 2 * t + across(c); }

  // Calls visit(element, i, j) for each of this lane's elements, counting from its first.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int c = 0; c < cols; ++c) {
#pragma unroll
      for (int r = 0; r < rows; ++r) visit(sum[r][c], down(r), across(c));
    }
  }

  // Adds a * b. Where a has fewer rows or b fewer columns, the last one stands in for the rest, so
  // that the inner loop needs no guard; those sums are meaningless. Depth bounds a's columns,
  // where they may make a long sum.
  template <int Depth = 0, class A, class B>
  __device__ __forceinline__ void add_product(A a, B b) {
    // Tensor cores sum in double precision, which drifts later, and have few registers to spare.
    if constexpr (same_type<Wide, T> && is_long_sum(tensor ? Depth / 16 : Depth)) {
      add_in_runs<true, (tensor ? 4 : 1) * terms_in_run>(
          sum, a.cols, [&](int first, int count) { add_terms(a, b, first, first + count); });
    } else {
      add_terms(a, b, 0, a.cols);
    }
  }

  // One tensor_product, on the tile that starts at sum[r][c].
  __device__ __forceinline__ void add_tile(int r, int c, Wide a0, Wide a1, Wide b) {
    Wide &c00 = sum[r][c], &c01 = sum[r][c + 1], &c10 = sum[r + 1][c], &c11 = sum[r + 1][c + 1];
    if constexpr (is_complex<T>) {
      tensor_product(c00.re, c01.re, c10.re, c11.re, a0.re, a1.re, b.re);
      tensor_product(c00.im, c01.im, c10.im, c11.im, a0.re, a1.re, b.im);
      tensor_product(c00.re, c01.re, c10.re, c11.re, a0.im, a1.im, -b.im);
      tensor_product(c00.im, c01.im, c10.im, c11.im, a0.im, a1.im, b.re);
    } else {
      tensor_product(c00, c01, c10, c11, a0, a1, b);
    }
  }

 private:
  // `end` is a multiple of 4, or the number of a's columns.
  template <class A, class B>
  __device__ __forceinline__ void add_terms(A a, B b, int first, int end) {
    if constexpr (tensor) {
      constexpr int steps = sizeof(T) <= 8 ? 4 : 2;  // whose loads are in flight together
      int k = first;
#pragma unroll 1
      for (; k + 4 * steps <= end; k += 4 * steps) add_on_tensor_cores<steps, false>(a, b, k);
#pragma unroll 1
      for (; k < end; k += 4) add_on_tensor_cores<1, true>(a, b, k);
    } else {
#pragma unroll 2
      for (int k = first; k < end; ++k) add_outer(a, b, k);
    }
  }

  template <class A, class B>
  __device__ __forceinline__ void add_outer(A a, B b, int k) {
    T left[rows];
#pragma unroll
    for (int r = 0; r < rows; ++r) left[r] = -a(lesser(row(r), a.rows - 1), k);
#pragma unroll
    for (int c = 0; c < cols; ++c) {
      const T right = b(k, lesser(col(c), b.cols - 1));
#pragma unroll
      for (int r = 0; r < rows; ++r) sum[r][c] = minus_product(sum[r][c], left[r], right);
    }
  }

  template <int Steps, bool Ragged, class A, class B>
  __device__ __forceinline__ void add_on_tensor_cores(A a, B b, int first) {
    T left[Steps][rows], right[Steps][cols / 2];
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      const int k = first + t;
      const bool inside = !Ragged || k + 4 * step < a.cols;
#pragma unroll
      for (int r = 0; r < rows; ++r)
        left[step][r] = inside ? a.from(lesser(row(r), a.rows - 1), k)(0, 4 * step) : T(0);
#pragma unroll
      for (int c = 0; c < cols / 2; ++c)
        right[step][c] = inside ? b.from(k, lesser(8 * c + g, b.cols - 1))(4 * step, 0) : T(0);
    }
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
#pragma unroll
      for (int r = 0; r < rows; r += 2) {
#pragma unroll
        for (int c = 0; c < cols; c += 2)
          add_tile(r, c, converted<Wide>(left[step][r]), converted<Wide>(left[step][r + 1]),
                   converted<Wide>(right[step][c / 2]));
      }
    }
  }
};

// c -= a * b in the given part of c, for a team of whole warps. Tiles of Rows x Cols are dealt to
// the warps in turn, down each column of tiles, starting with warp 0. There is no barrier.
// Depth is as for add_product.
template <int Rows, int Cols, bool Tensor, Part part = Part::whole, int Depth = 0, class Team,
          class C, class A, class B>
__device__ __forceinline__ void subtract_product(Team team, C c, A a, B b) {
  using T = typename C::Value;
  using Sums = Accumulator<T, Rows, Cols, Tensor>;
  using Wide = typename Sums::Wide;
  const int down = ceil_div(c.rows, Rows), tiles = down * ceil_div(c.cols, Cols);
#pragma unroll 1
  for (int tile = team.warp; tile < tiles; tile += Team::warps) {
    const int top = tile % down * Rows, left = tile / down * Cols;
    if (!is_in<part>(top + Rows - 1, left) && !is_in<part>(top, left + Cols - 1)) continue;
    Sums sums(team.lane());
    const auto target = c.from(top + sums.row(0), left + sums.col(0));
    const int below_diagonal = top + sums.row(0) - left - sums.col(0);
    const auto wanted = [&](int i, int j) {
      return i < target.rows && j < target.cols && is_in<part>(below_diagonal, j - i);
    };

    // Starting from -c lets its loads overlap the first of the product's.
    sums.each(
        [&](Wide& x, int i, int j) { x = converted<Wide>(wanted(i, j) ? -target(i, j) : T(0)); });
    sums.template add_product<Depth>(a.from(top, 0), b.from(0, left));
    sums.each([&](Wide& x, int i, int j) {
      if (wanted(i, j)) target.set(i, j, T(0) - converted<T>(x));
    });
  }
}
