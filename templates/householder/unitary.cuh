// The routines that form or apply the Q of a QR, LQ or QL factorisation. That of LQ is the adjoint
// of the product of its reflectors.
#pragma once
#include "householder/sequence.cuh"
#include "householder/storage.cuh"

template <class Problem, class Stored, class Schedule, class Team, class A, class Tau>
__device__ __forceinline__ void form_stored_q(Schedule schedule, Team team, A a, Tau tau) {
  constexpr int order = Stored::row_wise ? Problem::n_size : Problem::m_size;
  form_q<order, Problem::k_size>(schedule, team, Stored::reflectors(a), Stored::factors(tau));
}

template <class Problem, class Stored, class Schedule, class Team, class A, class Tau, class C>
__device__ __forceinline__ void apply_stored_q(Schedule schedule, Team team, A a, Tau tau, C c) {
  using Left = FromTheLeft<Problem, Stored>;
  apply_q<Left::order, Problem::k_size, Left::adjoint != Stored::row_wise>(
      schedule, team, Stored::reflectors(a), Stored::factors(tau), Left::target(c));
}

template <class Problem, class... Arguments>
__device__ __forceinline__ void ungqr(Arguments... arguments) {
  form_stored_q<Problem, AsInQr>(arguments...);
}

template <class Problem, class... Arguments>
__device__ __forceinline__ void unmqr(Arguments... arguments) {
  apply_stored_q<Problem, AsInQr>(arguments...);
}

template <class Problem, class... Arguments>
__device__ __forceinline__ void unglq(Arguments... arguments) {
  form_stored_q<Problem, AsInLq>(arguments...);
}

template <class Problem, class... Arguments>
__device__ __forceinline__ void unmlq(Arguments... arguments) {
  apply_stored_q<Problem, AsInLq>(arguments...);
}

template <class Problem, class... Arguments>
__device__ __forceinline__ void ungql(Arguments... arguments) {
  form_stored_q<Problem, AsInQl>(arguments...);
}

template <class Problem, class... Arguments>
__device__ __forceinline__ void unmql(Arguments... arguments) {
  apply_stored_q<Problem, AsInQl>(arguments...);
}
