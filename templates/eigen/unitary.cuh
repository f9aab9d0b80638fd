// Forms and applies the Q of hetrd. It is diag(1, Q') with the Q' of a QR factorisation (lower),
// or diag(Q', 1) with that of a QL factorisation (upper).
#pragma once
#include "householder/sequence.cuh"
#include "householder/storage.cuh"

template <class Problem>
using AsInHetrd = Storage<false, Problem::fill_mode == fill_mode::upper>;

template <class Problem, class Schedule, class Team, class A, class Tau>
__device__ __forceinline__ void ungtr(Schedule schedule, Team team, A stored, Tau tau) {
  using T = typename A::Value;
  constexpr int n = Problem::m_size;
  const auto a = AsInHetrd<Problem>::reflectors(stored);
  // Each reflector moves one column to the right.
  for_each_element(team, a.col_range(0, 1), [&](int i, int) {
    for (int j = i - 1; j > 0; --j) a.set(i, j, a(i, j - 1));
    a.set(i, 0, T(i == 0));
    a.set(0, i, T(i == 0));
  });
  if constexpr (n > 1)
    form_q<n - 1, n - 1>(schedule, team, a.trailing(1), AsInHetrd<Problem>::factors(tau));
}

template <class Problem, class Schedule, class Team, class A, class Tau, class C>
__device__ __forceinline__ void unmtr(Schedule schedule, Team team, A a, Tau tau, C c) {
  using Stored = AsInHetrd<Problem>;
  using Left = FromTheLeft<Problem, Stored>;
  constexpr int order = Left::order - 1;
  apply_q<order, order, Left::adjoint>(schedule, team,
                                       Stored::reflectors(a).block(1, 0, order, order),
                                       Stored::factors(tau), Left::target(c).from(1, 0));
}
