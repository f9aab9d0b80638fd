// Sums whose error does not grow with their length. A plain sum of n like terms is wrong by about
// n / 8 roundings, and a reduction that made it would give a singular matrix a value of that size.
#pragma once
#include "core/scalar.cuh"

// Whether a team needs them for reflectors of this length, on whose accuracy ranks depend.
template <class Team>
__host__ __device__ constexpr bool is_long_for(int length) {
  return length > (Team::size == 1 ? 32 : 128);
}

// Kahan's step: moves `part` into `total`, and leaves in it what rounding kept out. Nothing is left
// once the total is not finite, so Inf stays Inf.
template <class T>
__device__ __forceinline__ void carry(T& total, T& part) {
  if constexpr (is_complex<T>) {
    carry(total.re, part.re), carry(total.im, part.im);
  } else {
    const T sum = total + part, lost = part - (sum - total);
    total = sum, part = isfinite(lost) ? lost : T(0);
  }
}

// Folds sum = include(sum, i) over i = first, first + step, ... below `end`. If IsLong, short runs
// are summed plainly and joined by `carry`.
template <bool IsLong, class T, class Include>
__device__ __forceinline__ T sum_over(T sum, int first, int end, int step, Include include) {
  if constexpr (IsLong) {
    const int run = 16 * step;
    T part = T(0);
#pragma unroll 1
    for (; first < end; first += run) {
      part = sum_over<false>(part, first, lesser(first + run, end), step, include);
      carry(sum, part);
    }
  } else {
#pragma unroll 4
    for (int i = first; i < end; i += step) sum = include(sum, i);
  }
  return sum;
}

// Whether a product or a reduction needs them for this many terms, one after another.
__host__ __device__ constexpr bool is_long_sum(int terms) { return terms > 256; }

inline constexpr int terms_in_run = 64;

template <class T, int Rows, int Cols, class Visit>
__device__ __forceinline__ void each_pair(T (&x)[Rows][Cols], T (&y)[Rows][Cols], Visit visit) {
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
#pragma unroll
    for (int c = 0; c < Cols; ++c) visit(x[r][c], y[r][c]);
  }
}

// Adds `length` terms to each of a tile of sums. add_run(first, count) adds some of them plainly:
// all at once, or if IsLong, a run at a time.
template <bool IsLong, int Run = terms_in_run, class T, int Rows, int Cols, class AddRun>
__device__ __forceinline__ void add_in_runs(T (&sums)[Rows][Cols], int length, AddRun add_run) {
  if constexpr (IsLong) {
    T totals[Rows][Cols] = {};
#pragma unroll 1
    for (int run = 0; run < length / Run; ++run) {
      add_run(run * Run, Run);
      each_pair(totals, sums, [](T& total, T& part) { carry(total, part); });
    }
    add_run(length / Run * Run, length % Run);
    each_pair(totals, sums, [](T& total, T& part) { part = total + part; });
  } else {
    add_run(0, length);
  }
}
