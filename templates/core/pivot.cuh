// LAPACK's pivot search, and row interchanges.
#pragma once
#include "core/loops.cuh"

// |re| + |im|
template <class T>
__device__ __forceinline__ Real<T> pivot_size(T x) {
  if constexpr (is_complex<T>)
    return fabs(x.re) + fabs(x.im);
  else
    return fabs(x);
}

// Sizes are compared by their bits. That keeps their order and puts NaN above everything, so a
// search neither loses a NaN nor comes back empty. Negative keys stand for no candidate.
__device__ __forceinline__ int key_of(float size) { return __float_as_int(size) & 0x7fffffff; }
__device__ __forceinline__ long long key_of(double size) {
  return __double_as_longlong(size) & 0x7fffffffffffffffLL;
}
__device__ __forceinline__ float size_of_key(int key) { return __int_as_float(key); }
__device__ __forceinline__ double size_of_key(long long key) { return __longlong_as_double(key); }

template <class T>
using PivotKey = Either<sizeof(Real<T>) == 4, int, long long>;

struct GreatestKey {
  template <class Key>
  __device__ __forceinline__ Key operator()(Key a, Key b) const {
    return a < b ? b : a;
  }
};

template <class R>
struct Pivot {
  int index;
  R size;
};

// The first entry of largest |re| + |im| in a column, for a team of one thread or of whole warps.
// An empty column gives index 0 and size 0. Every member has read the column before any returns.
template <class Team, class Column>
__device__ __forceinline__ auto find_pivot(Team team, Column x) {
  using T = typename Column::Value;
  PivotKey<T> own = 0;
  int index = 0;
#pragma unroll 1
  for (int i = team.rank; i < x.rows; i += Team::size) {
    const auto key = key_of(pivot_size(x(i, 0)));
    if (key > own) own = key, index = i;
  }
  const auto best = team.reduce(own, GreatestKey{});
  index = team.reduce(own == best ? index : x.rows, Least{});
  if constexpr (Team::warps == 1) team.sync();
  return Pivot<Real<T>>{index, size_of_key(best)};
}

// Exchanges the elements of two views of one shape, which are the same or do not overlap.
template <class Team, class X, class Y>
__device__ __forceinline__ void swap_elements(Team team, X x, Y y) {
  if (team.active) {
#pragma unroll 1
    for (int j = 0; j < x.cols; ++j) {
#pragma unroll 2
      for (int i = team.rank; i < x.rows; i += Team::size) {
        const auto held = x(i, j);
        x.set(i, j, y(i, j));
        y.set(i, j, held);
      }
    }
  }
  team.sync();
}

template <class Team, class Matrix>
__device__ __forceinline__ void swap_rows(Team team, Matrix a, int i, int j) {
  swap_elements(team, a.row_range(i, 1).transposed(), a.row_range(j, 1).transposed());
}

// The row, counted from 0, that `ipiv` exchanges with row k. An entry that names no row of the
// matrix exchanges nothing.
template <class Pivots>
__device__ __forceinline__ int partner_of(Pivots ipiv, int k, int rows) {
  const unsigned partner = unsigned(ipiv(k)) - 1;
  return partner < unsigned(rows) ? int(partner) : k;
}

// Makes the interchanges first to end - 1 of `ipiv` in the rows of a, or undoes them. Each thread
// takes whole columns, so any team will do.
template <bool Undo = false, class Team, class Matrix, class Pivots>
__device__ __forceinline__ void interchange_rows(Team team, Matrix a, Pivots ipiv, int first,
                                                 int end) {
  if (team.active) {
#pragma unroll 1
    for (int j = team.rank; j < a.cols; j += Team::size) {
#pragma unroll 2
      for (int step = first; step < end; ++step) {
        const int k = Undo ? first + end - 1 - step : step, partner = partner_of(ipiv, k, a.rows);
        const auto held = a(k, j);
        a.set(k, j, a(partner, j));
        a.set(partner, j, held);
      }
    }
  }
  team.sync();
}
