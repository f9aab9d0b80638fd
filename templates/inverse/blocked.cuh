// Panels whose updates go through the tile product.
#pragma once
#include "inverse/panels.cuh"
#include "triangular/blocked.cuh"

template <int Width, int Height, bool Tensor>
struct Panels<Blocked<Width, Height, Tensor>> {
  static constexpr int width = Width;

  template <Part part, class Team, class C, class A, class B>
  static __device__ __forceinline__ void subtract(Team team, C c, A a, B b) {
    subtract_product<Height, Width, Tensor, part>(team, c, a, b);
    team.sync();
  }

  template <Diagonal diagonal, class Team, class L, class B>
  static __device__ __forceinline__ void solve(Team team, L l, B b) {
    substitute<Width, diagonal>(PanelSlabs<typename B::Value>{}, team, l, b);
  }
};
