// gels under RuntimeSize, where a problem may be tall or wide whatever its bounds are.
#pragma once
#include "qr/least_squares.cuh"
#include "sizes/any_size.cuh"

template <class Problem, class Team, class A, class Tau, class B>
__device__ __forceinline__ void gels(AnySize, Team team, A a, Tau tau, B b) {
  if (a.rows < a.cols)
    gels_as<Problem, true>(General{}, team, a, tau, b);
  else
    gels_as<Problem, false>(General{}, team, a, tau, b);
}
