// gtsv_no_pivot, and the form of it that takes any order.
#pragma once
#include "core/loops.cuh"
#include "tridiagonal/elimination.cuh"

// P lanes share a system, in runs that are too long for registers.
template <int P>
struct LongRuns {};

__host__ __device__ constexpr int ceil_sqrt(int n) {
  int root = 1;
  while (root * root < n) ++root;
  return root;
}

// Thomas's algorithm on Length rows from `first`, between two known unknowns, for one column x.
// The way back needs the multipliers of the way down, and there is nowhere to keep them all. So one
// is kept for each stretch of sqrt(Length) rows, and the others are computed again from it.
template <int Length, class Matrix, class B, class T>
__device__ __forceinline__ void solve_run(Matrix a, B x, int first, T earlier, T later,
                                          int& failure) {
  constexpr int stretch = ceil_sqrt(Length), stretches = ceil_div(Length, stretch);
  const int end = lesser(first + Length, Matrix::order);
  Equation<T, 1> swept{T(0), T(0), {earlier}};
  const auto sweep = [&](int i, B column) {
    auto row = a.template row<1>(i, 0, column);
    row.eliminate_earlier(swept);
    swept = row.normalised(i, failure);
  };

  T kept[stretches], multipliers[stretch];
#pragma unroll 1
  for (int i = first; i < end; ++i) {
    if ((i - first) % stretch == 0) kept[(i - first) / stretch] = swept.after;
    sweep(i, x);
    x.set(i, swept.value[0]);
  }
#pragma unroll 1
  for (int s = ceil_div(end - first, stretch) - 1; s >= 0; --s) {
    const int top = first + s * stretch, count = lesser(stretch, end - top);
    swept.after = kept[s];
#pragma unroll 1
    for (int r = 0; r < count; ++r) {
      sweep(top + r, x.col_range(0, 0));
      multipliers[r] = swept.after;
    }
#pragma unroll 1
    for (int r = count - 1; r >= 0; --r) {
      later = minus_product(x(top + r), multipliers[r], later);
      x.set(top + r, later);
    }
  }
}

// b <- inverse(A) * b. Returns 0, or a row, from 1, whose pivot was zero. Each schedule has an
// overload. In this one a thread takes whole columns.
template <class Team, class Matrix, class B>
__device__ __forceinline__ int solve_tridiagonal(General, Team team, Matrix a, B b) {
  using T = typename B::Value;
  return for_each_column_group<Matrix::order, 1, 1>(team, b, [&](B x, int& failure) {
    if (x.cols > 0) solve_run<Matrix::order>(a, x, 0, T(0), T(0), failure);
  });
}

// A first pass keeps only the two ends of each run, which is enough to find the runs' last
// unknowns.
template <int P, class Team, class Matrix, class B>
__device__ __forceinline__ int solve_tridiagonal(LongRuns<P>, Team team, Matrix a, B b) {
  using T = typename B::Value;
  constexpr int N = Matrix::order, length = greater(2, ceil_div(N, P));
  const int p = unsigned(team.rank) % P, first = p * length, last = first + length - 1;

  return for_each_column_group<N, P, 1>(team, b, [&](B x, int& failure) {
    auto tail = a.template row<1>(first, 0, x).normalised(first, failure), head = tail;
#pragma unroll 1
    for (int r = 1; r < length; ++r) {
      if (r > 1) head.substitute_later(tail);
      auto row = a.template row<1>(first, r, x);
      row.eliminate_earlier(tail);
      tail = row.normalised(first + r, failure);
    }
    const T later = join_runs<P, false>(p, head, tail, last, failure).value[0];
    const T earlier = shuffle<P>(later, p + P - 1);
    if (x.cols > 0 && first < N) {
      solve_run<length - 1>(a, x, first, earlier, later, failure);
      if (last < N) x.set(last, later);
    }
  });
}

template <class Problem, class Schedule, class Team, class Lower, class Main, class Upper, class B,
          class Info>
__device__ __forceinline__ void gtsv(Schedule schedule, Team team, Lower dl, Main d, Upper du, B b,
                                     Info info) {
  const Tridiagonal<Problem::m_size, Lower, Main, Upper> a{dl, d, du};
  report(team, info, solve_tridiagonal(schedule, team, a, b));
}
