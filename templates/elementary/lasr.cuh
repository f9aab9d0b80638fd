// Sequences of plane rotations.
#pragma once
#include "core/loops.cuh"

// a <- P * a. Each thread takes whole columns. Successive rotations share a row, whose element
// stays in a register, so that each of the others is read and written once.
template <pivot Plane, bool Backward, class Team, class Cosines, class Sines, class A>
__device__ __forceinline__ void rotate_rows(Team team, Cosines cosines, Sines sines, A a) {
  using T = typename A::Value;
  constexpr bool holds_upper = Plane == pivot::top || (Plane == pivot::variable && !Backward);
  const int count = a.rows - 1;
#pragma unroll 1
  for (int j = team.rank; team.active && j < a.cols; j += Team::size) {
    int held_row = holds_upper ? 0 : count;
    T held = a(held_row, j);
#pragma unroll 4
    for (int step = 0; step < count; ++step) {
      const int k = Backward ? count - 1 - step : step, row = holds_upper ? k + 1 : k;
      const auto c = cosines(k), s = holds_upper ? sines(k) : -sines(k);
      // As in LAPACK, the identity does not spread an Inf or a NaN.
      const bool rotates = c != 1 || s != 0;
      const T met = a(row, j);
      const T new_held = rotates ? held * c + met * s : held;
      const T new_met = rotates ? met * c - held * s : met;
      if constexpr (Plane == pivot::variable) {
        a.set(held_row, j, new_held);
        held_row = row;
        held = new_met;
      } else {
        a.set(row, j, new_met);
        held = new_held;
      }
    }
    a.set(held_row, j, held);
  }
  team.sync();
}

// A * P^T is (P * A^T)^T.
template <class Problem, class Team, class Cosines, class Sines, class A>
__device__ __forceinline__ void lasr(General, Team team, Cosines c, Sines s, A a) {
  rotate_rows<Problem::pivot, Problem::direct == direct::backward>(
      team, c, s, a.template transposed<Problem::side == side::right>());
}
