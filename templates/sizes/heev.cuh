// heev under RuntimeSize.
#pragma once
#include "eigen/heev.cuh"
#include "sizes/any_size.cuh"

template <class Problem, class Team, class A, class W, class Work, class Info>
__device__ __forceinline__ void heev(AnySize, Team team, A a, W w, Work work, Info info) {
  const int n = a.rows;
  const Work own{work.tau.row_range(0, n - 1), work.e.row_range(0, n - 1)};
  const int found = n > 0 ? eigen_hermitian<Problem>(General{}, team, a, w, own) : 0;
  report(team, info, lesser(found, info_for_not_finite(n)));
}
