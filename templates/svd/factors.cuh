// Forms the factors of a reduction to bidiagonal form. On one side of the reduction the
// reflectors start a place below the diagonal, and the factor is 1 beside one of smaller order.
#pragma once
#include "householder/sequence.cuh"

// Copies the tails of the first `count` reflectors Shift columns to the right. `to` may be `from`.
template <int Shift, class Team, class From, class To>
__device__ __forceinline__ void move_tails(Team team, From from, To to, int count) {
  constexpr int together = 8;  // copies whose loads overlap
#pragma unroll 1
  for (int i = team.rank; team.active && i < to.rows; i += Team::size) {
#pragma unroll 1
    for (int end = lesser(i - Shift, count); end > 0; end -= together) {
      typename To::Value held[together];
#pragma unroll
      for (int k = 0; k < together; ++k)
        if (k < end) held[k] = from(i, end - 1 - k);
#pragma unroll
      for (int k = 0; k < together; ++k)
        if (k < end) to.set(i, end - 1 - k + Shift, held[k]);
    }
  }
  team.sync();
}

// The square factor of at most Order rows, from reflectors that start below the diagonal.
template <int Order, class Schedule, class Team, class From, class Tau, class To>
__device__ __forceinline__ void form_offset_q(Schedule schedule, Team team, From from, Tau tau,
                                              To to) {
  using T = typename To::Value;
  move_tails<1>(team, from, to, to.rows - 1);
  for_each_element(team, to.col_range(0, 1), [&](int i, int) {
    to.set(i, 0, T(i == 0));
    to.set(0, i, T(i == 0));
  });
  if constexpr (Order > 1)
    form_q<Order - 1, Order - 1>(schedule, team, to.trailing(1), tau.row_range(0, to.rows - 1));
}
