// What the inverses ask of a schedule. They are written once, over panels, and the general
// schedule is the case of panels one column wide.
#pragma once
#include "triangular/substitute.cuh"

template <class Schedule>
struct Panels;

template <>
struct Panels<General> {
  static constexpr int width = 1;

  // c -= a * b in a part of c, where a is a panel. It ends with a barrier.
  template <Part part, class Team, class C, class A, class B>
  static __device__ __forceinline__ void subtract(Team team, C c, A a, B b) {
    subtract_outer<part>(team, c, a, b);
  }

  // b <- inverse(L) * b, for the lower triangle of a panel's corner.
  template <Diagonal diagonal, class Team, class L, class B>
  static __device__ __forceinline__ void solve(Team team, L l, B b) {
    if constexpr (diagonal != Diagonal::unit) {
      const DiagonalDivisor<diagonal, typename B::Value> pivot(l, 0);
      transform(team, b, [&](typename B::Value x) { return pivot.divide(x); });
    }
  }
};

// The width of the panel that starts at column k of n.
template <int Width>
__device__ __forceinline__ int panel_width(int n, int k) {
  return n % Width == 0 ? Width : lesser(Width, n - k);
}
