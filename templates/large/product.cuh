// Matrix products in which a block computes one tile of the result, through shared memory.
#pragma once
#include "core/product.cuh"
#include "large/matrices.cuh"

// Starts to copy an element to shared memory, or writes a zero there and reads nothing.
template <class T>
__device__ __forceinline__ void start_copy(T* to, const T* from, bool is_present) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile(
      "cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(unsigned(__cvta_generic_to_shared(to))),
      "l"(from), "n"(int(sizeof(T))), "r"(is_present ? int(sizeof(T)) : 0)
      : "memory");
#else
  *to = is_present ? *from : T(0);
#endif
}

// Makes a group of the copies that this thread has started since the last one.
__device__ __forceinline__ void group_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups but the latest Pending.
template <int Pending>
__device__ __forceinline__ void await_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// A block computes Rows x Cols, and each of its warps WarpRows x WarpCols of that. The operands
// pass through shared memory in slices of Depth, of which it holds Stages. Tensor is as in Blocked.
// Unless Run is 0, sums of that many slices are joined by `carry`, which takes more registers.
template <int Rows, int Cols, int WarpRows, int WarpCols, int Depth, int Stages, bool Tensor,
          int Run>
struct Tiling {
  static constexpr int rows = Rows, cols = Cols, warp_rows = WarpRows, warp_cols = WarpCols;
  static constexpr int depth = Depth, stages = Stages, run = Run;
  static constexpr int threads = Rows / WarpRows * (Cols / WarpCols) * warp_size;
  static constexpr bool tensor = Tensor;
  using Transposed = Tiling<Cols, Rows, WarpCols, WarpRows, Depth, Stages, Tensor, Run>;
};

// Moves a matrix of at most Length rows to shared memory, some columns at a time. They keep their
// order in memory, and are padded so that a warp's operands lie in different banks.
template <class Matrix, int Length, class Tiling>
struct Slices;

template <class T, bool ByRows, bool Conjugated, int Length, class Tiling>
struct Slices<View<T, T, ByRows, Conjugated>, Length, Tiling> {
  static constexpr int depth = Tiling::depth, line = ByRows ? depth : Length;
  static constexpr int ld = line + (ByRows ? 4 : 32 / sizeof(T));
  static constexpr int lines = ByRows ? Length : depth, elements = ld * lines;
  static constexpr int lines_at_once = Tiling::threads / line;
  static_assert(Tiling::threads % line == 0 && lines % lines_at_once == 0);

  View<T, T, ByRows, Conjugated> matrix;
  T* stages;

  __device__ __forceinline__ void fetch(int first_column, int stage) const {
    const int along = threadIdx.x % line, across = threadIdx.x / line;
    const auto own = ByRows ? matrix.from(across, first_column + along)
                            : matrix.from(along, first_column + across);
    const int lines_left = (ByRows ? own.cols : own.rows) <= 0 ? 0 : ByRows ? own.rows : own.cols;
    T* to = stages + stage * elements + across * ld + along;
#pragma unroll
    for (int at = 0; at < lines; at += lines_at_once)
      start_copy(to + at * ld, ByRows ? own.address(at, 0) : own.address(0, at), at < lines_left);
  }

  __device__ __forceinline__ View<T, T, ByRows, Conjugated> operator[](int stage) const {
    return {stages + stage * elements, Length, depth, ByRows ? ld : 1, ByRows ? 1 : ld};
  }
};

// The first tile of a * b, in the registers of a block.
template <class T, class Tiling>
struct TileProduct {
  using Sums = Accumulator<T, Tiling::warp_rows, Tiling::warp_cols, Tiling::tensor>;
  using Wide = typename Sums::Wide;

  Sums sums{int(threadIdx.x % warp_size)};
  int top, left;  // of this warp's part

  template <class A, class B>
  __device__ __forceinline__ TileProduct(A a, B b) {
    constexpr int depth = Tiling::depth, stages = Tiling::stages;
    constexpr int warps_down = Tiling::rows / Tiling::warp_rows;
    const int warp = warp_of<Tiling::threads>(threadIdx.x);
    top = warp % warps_down * Tiling::warp_rows, left = warp / warps_down * Tiling::warp_cols;
    const Slices<A, Tiling::rows, Tiling> of_a{a, dynamic_shared<T>()};
    const Slices<decltype(b.transposed()), Tiling::cols, Tiling> of_b{
        b.transposed(), of_a.stages + stages * of_a.elements};
    const auto fetch = [&](int k, int stage) {
      if (k < a.cols) of_a.fetch(k, stage), of_b.fetch(k, stage);
      group_copies();
    };

    sums.each([](Wide& x, int, int) { x = Wide(0); });
#pragma unroll
    for (int stage = 0; stage < stages - 1; ++stage) fetch(stage * depth, stage);
    int stage = 0;
    [[maybe_unused]] Wide totals[Sums::rows * Sums::cols] = {};
#pragma unroll 1
    for (int k = 0; k < a.cols; k += depth) {
      await_copies<stages - 2>();
      __syncthreads();
      fetch(k + (stages - 1) * depth, stage == 0 ? stages - 1 : stage - 1);
      if (top < a.rows && left < b.cols) {
        sums.add_product(of_a[stage].row_range(top, Tiling::warp_rows),
                         of_b[stage].row_range(left, Tiling::warp_cols).transposed());
      }
      stage = stage == stages - 1 ? 0 : stage + 1;
      if constexpr (Tiling::run > 0) {
        Wide* total = totals;
        if ((k + depth) % (Tiling::run * depth) == 0 && k + depth < a.cols)
          sums.each([&](Wide& part, int, int) { carry(*total++, part); });
      }
    }
    Wide* total = totals;
    if constexpr (Tiling::run > 0) sums.each([&](Wide& part, int, int) { part = *total++ + part; });
  }

  // c's first row is `below` rows below the diagonal that bounds the part.
  template <Part part, class C, class Result>
  __device__ __forceinline__ void store(C c, Result result, int below) {
    const bool is_all_in = is_in<part>(below + top, left + Tiling::warp_cols - 1) &&
                           is_in<part>(below + top + Tiling::warp_rows - 1, left);
    if (is_all_in && top + Tiling::warp_rows <= c.rows && left + Tiling::warp_cols <= c.cols)
      store_part<true, part>(c, result, below);
    else if (top < c.rows && left < c.cols)
      store_part<false, part>(c, result, below);
  }

 private:
  // All of a thread's results are found before the first is written, so that what they read is in
  // flight together.
  template <bool IsWhole, Part part, class C, class Result>
  __device__ __forceinline__ void store_part(C c, Result result, int below) {
    const int i0 = top + sums.row(0), j0 = left + sums.col(0);
    const auto own = c.from(i0, j0);
    const auto is_inside = [&](int i, int j) {
      return IsWhole || (i < own.rows && j < own.cols && is_in<part>(below + i0 + i, j0 + j));
    };
    T results[Sums::rows * Sums::cols];
    int at = 0;
    sums.each([&](Wide& x, int i, int j) {
      if (is_inside(i, j))
        results[at] = result(converted<T>(x), own.from(0, j).from(i, 0), i0 + i, j0 + j);
      ++at;
    });
    at = 0;
    sums.each([&](Wide&, int i, int j) {
      if (is_inside(i, j)) own.from(0, j).set(i, 0, results[at]);
      ++at;
    });
  }
};

// Sets each element (i, j) of c's first tile to result(x, here, i, j), where x is that of a * b and
// `here` is c from there on. The whole block calls it.
// It uses the dynamic shared memory, which is free again after the next barrier.
// Only a `part` is touched, with `below` as for TileProduct::store.
template <class Tiling, Part part = Part::whole, class C, class A, class B, class Result>
__device__ __forceinline__ void store_product(C c, A a, B b, Result result, int below = 0) {
  using T = typename A::Value;
  // A warp's stores fill whole sectors only if columns are contiguous.
  if constexpr (C::by_rows) {
    constexpr Part mirrored = part == Part::whole   ? part
                              : part == Part::lower ? Part::upper
                                                    : Part::lower;
    store_product<typename Tiling::Transposed, mirrored>(
        c.transposed(), b.transposed(), a.transposed(),
        [&](T x, decltype(c.transposed()) here, int i, int j) {
          return result(x, here.transposed(), j, i);
        },
        -below);
  } else {
    TileProduct<T, Tiling>(a, b).template store<part>(c, result, below);
  }
}

template <class Tiling, class C, class A, class B>
__device__ __forceinline__ void store_product(C c, A a, B b) {
  store_product<Tiling>(c, a, b, [](typename A::Value x, C, int, int) { return x; });
}

// c <- alpha * a * b + beta * c, with a block for each tile of c. If beta is 0, c is not read;
// nor a and b, if alpha is. Only a `part` of c is touched. A Hermitian c has a real diagonal.
template <class Tiling, Part part, bool Hermitian, class C, class A, class B, class T>
__device__ __forceinline__ void multiply_matrices(C c, A a, B b, T alpha, T beta) {
  BlockNumber block;
  const int top = block.next(ceil_div(c.rows, Tiling::rows)) * Tiling::rows;
  const int left = block.next(ceil_div(c.cols, Tiling::cols)) * Tiling::cols;
  const int problem = block.problem();
  if (part == Part::lower && top + Tiling::rows <= left) return;
  const auto tile = c[problem].from(top, left);
  if (real(alpha) == 0 && imag(alpha) == 0) a.cols = b.rows = 0;
  const bool reads_c = real(beta) != 0 || imag(beta) != 0;
  store_product<Tiling, part>(
      tile, a[problem].from(top, 0), b[problem].from(0, left),
      [&](T x, decltype(tile) here, int i, int j) {
        const T old = reads_c ? here(0, 0) : T(0);
        if (Hermitian && top + i == left + j)
          return T(real(beta) * real(old) + real(alpha) * real(x));
        return plus_product(beta * old, alpha, x);
      },
      top - left);
}
