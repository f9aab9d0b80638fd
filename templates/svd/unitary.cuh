// ungbr and unmbr, which form and apply the Q or P of gebrd.
#pragma once
#include "householder/storage.cuh"
#include "svd/factors.cuh"

// How gebrd leaves a factor of this Order, when the other extent of its matrix was k.
template <class Problem, int Order>
struct BidiagonalFactor : Storage<Problem::storev == storev::row_wise, false> {
  static constexpr int offset = Problem::k_size + (Problem::storev == storev::row_wise) > Order;
  static constexpr int count = offset ? Order - 1 : Problem::k_size;
};

template <class Problem, class Schedule, class Team, class A, class Tau>
__device__ __forceinline__ void ungbr(Schedule schedule, Team team, A a, Tau tau) {
  constexpr int order = Problem::storev == storev::row_wise ? Problem::n_size : Problem::m_size;
  using Factor = BidiagonalFactor<Problem, order>;
  const auto v = Factor::reflectors(a);
  if constexpr (Factor::offset)
    form_offset_q<order>(schedule, team, v, tau, v);
  else
    form_q<order, Factor::count>(schedule, team, v, tau);
}

template <class Problem, class Schedule, class Team, class A, class Tau, class C>
__device__ __forceinline__ void unmbr([[maybe_unused]] Schedule schedule,
                                      [[maybe_unused]] Team team, [[maybe_unused]] A a,
                                      [[maybe_unused]] Tau tau, [[maybe_unused]] C c) {
  using Left = FromTheLeft<Problem, AsInQr>;
  using Factor = BidiagonalFactor<Problem, Left::order>;
  if constexpr (Factor::count > 0)
    apply_q<Left::order - Factor::offset, Factor::count, Left::adjoint>(
        schedule, team, Factor::reflectors(a).from(Factor::offset, 0),
        tau.row_range(0, Factor::count), Left::target(c).from(Factor::offset, 0));
}
