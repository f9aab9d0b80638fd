// Triangular solves. Every side, fill and transpose is one forward substitution on other views.
#pragma once
#include "core/division.cuh"
#include "core/loops.cuh"

enum class Diagonal {
  unit,     // all ones, and not read
  general,  // anything
  roots,    // square roots of positive reals, whose reciprocals are always in range
};

// Divides by entry i of a triangle's diagonal, or by one if `i` is past its end.
template <Diagonal diagonal, class T>
struct DiagonalDivisor : Divisor<T> {
  template <class L>
  __device__ __forceinline__ DiagonalDivisor(L l, int i)
      : Divisor<T>(i < l.rows ? l(i, i) : T(1)) {}
};

template <class T>
struct DiagonalDivisor<Diagonal::unit, T> {
  template <class L>
  __device__ __forceinline__ DiagonalDivisor(L, int) {}
  __device__ __forceinline__ T divide(T x) const { return x; }
};

template <class T>
struct DiagonalDivisor<Diagonal::roots, T> {
  Real<T> inverse;
  template <class L>
  __device__ __forceinline__ DiagonalDivisor(L l, int i)
      : inverse(1 / (i < l.rows ? real(l(i, i)) : Real<T>(1))) {}
  __device__ __forceinline__ T divide(T x) const { return x * inverse; }
};

// b <- inverse(L) * b, for the lower triangle of l, whose order is at most N.
// Each schedule has an overload, and all return with b visible to the team.
template <int N, Diagonal diagonal, class Team, class L, class B>
__device__ __forceinline__ void substitute(General, Team team, L l, B b) {
  using T = typename B::Value;
#pragma unroll 1
  for (int k = 0; k < l.rows; ++k) {
    const auto solved = b.row_range(k, 1);
    if constexpr (diagonal != Diagonal::unit) {
      const DiagonalDivisor<diagonal, T> pivot(l, k);
      transform(team, solved, [&](T x) { return pivot.divide(x); });
    }
    subtract_outer(team, b.row_range(k + 1, b.rows - k - 1), l.below_diagonal(k), solved);
  }
}

// b <- inverse(A) * b, for the lower or upper triangle of a. Backwards, upper is lower.
template <int N, bool Upper, Diagonal diagonal, class Schedule, class Team, class A, class B>
__device__ __forceinline__ void solve_triangular(Schedule schedule, Team team, A a, B b) {
  substitute<N, diagonal>(schedule, team, a.template reversed<Upper>(),
                          b.template rows_reversed<Upper>());
}
