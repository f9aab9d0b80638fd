// Right-looking blocked QR, in place in shared or global memory.
#pragma once
#include "qr/compact_wy.cuh"
#include "qr/registers.cuh"
#include "triangular/blocked.cuh"

// Panel is the schedule that factors Width columns at a time. The base serves triangular solves.
template <int Width, bool Tensor, class Panel>
struct BlockedQr : Blocked<16, 16, Tensor> {};

// Factors a. With HasSides, it also replaces b by Q^H * b.
template <int M, int N, bool HasSides, int Width, bool Tensor, class Panel, class Team, class A,
          class Tau, class B>
__device__ __forceinline__ void factor_by_panels(BlockedQr<Width, Tensor, Panel>, Team team, A a,
                                                 Tau tau, B b) {
  constexpr int order = lesser(M, N);
  constexpr bool applies_last = HasSides || N > M;
  const auto factor = team.template shared<WySquare<typename A::Value, Width>>().view();
#pragma unroll 1
  for (int k = 0; k < order; k += Width) {
    const int width = order % Width == 0 ? Width : lesser(Width, order - k);
    const auto rest = a.trailing(k);
    const auto taus = tau.row_range(k, width);
    factor_qr<M, lesser(order, Width)>(Panel{}, team, rest.col_range(0, width), taus);
    if (!applies_last && k + Width >= order) break;

    const Reflectors<A> v(rest.col_range(0, applies_last ? width : Width), 0);
    form_gram<M, Width, Tensor>(team, v, factor);
    gram_to_factor<Width>(team, factor, taus);
    apply_panel<M, Width, Tensor>(team, v, factor, rest.from(0, v.cols));
    if constexpr (HasSides) {
      const int idle_warp = ceil_div(rest.cols - width, slab_width) % Team::warps;
      apply_panel<M, Width, Tensor>(team, v, factor, b.from(k, 0), idle_warp);
    }
    team.sync();
  }
}

template <int M, int N, int Width, bool Tensor, class Panel, class Team, class A, class Tau>
__device__ __forceinline__ void factor_qr(BlockedQr<Width, Tensor, Panel> schedule, Team team, A a,
                                          Tau tau) {
  factor_by_panels<M, N, false>(schedule, team, a, tau, a.col_range(0, 0));
}

template <int M, int N, int Width, bool Tensor, class Panel, class Team, class A, class Tau,
          class B>
__device__ __forceinline__ void factor_and_project(BlockedQr<Width, Tensor, Panel> schedule,
                                                   Team team, A a, Tau tau, B b) {
  factor_by_panels<M, N, true>(schedule, team, a, tau, b);
}
