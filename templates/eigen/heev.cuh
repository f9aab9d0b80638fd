// heev, and its general form.
#pragma once
#include "core/workspace.cuh"
#include "eigen/jobs.cuh"
#include "eigen/reduction.cuh"
#include "eigen/unitary.cuh"

// Scales the lower triangle to a size near 1.
template <class Team, class A>
__device__ __forceinline__ auto normalise_lower(Team team, A a) {
  using T = typename A::Value;
  Magnitude<Real<T>> size;
  for_each_element<Part::lower>(
      team, a, [&](int i, int j) { size.include(i == j ? T(real(a(i, j))) : a(i, j)); });
  size.share(team);
  for_each_element<Part::lower>(team, a,
                                [&](int i, int j) { a.set(i, j, a(i, j) * size.to_unit()); });
  return size;
}

// w <- eigenvalues, ascending; a <- eigenvectors, if the Job asks. Returns `info`. Each schedule
// has an overload.
template <class Problem, class Team, class A, class W, class Work>
__device__ __forceinline__ int eigen_hermitian(General, Team team, A a, W w, Work work) {
  using R = typename W::Value;
  constexpr int n = Problem::m_size;
  const auto size = normalise_lower(team, reversed_if_upper<Problem>(a));
  hetrd<Problem>(General{}, team, a, w, work.e, work.tau);
  if constexpr (wants_vectors<Problem>) ungtr<Problem>(General{}, team, a, work.tau);
  const int info = implicit_ql(team, w, work.e, vectors_in<Problem>(a));
  transform(team, w, [&](R x) { return x * size.from_unit(); });
  return size.is_finite() ? info : info_for_not_finite(n);
}

template <class Problem, class Schedule, class Team, class A, class W, class Work, class Info>
__device__ __forceinline__ void heev(Schedule schedule, Team team, A a, W w, Work work, Info info) {
  report(team, info, eigen_hermitian<Problem>(schedule, team, a, w, work));
}
