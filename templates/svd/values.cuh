// The singular values of a bidiagonal matrix in memory, by one thread.
#pragma once
#include "svd/bidiagonal.cuh"
#include "svd/dqds.cuh"

// dqds, and the general form for the matrices that it declines.
struct DqdsFirst {};

template <int N, class Team, class D, class E, class Z>
__device__ __forceinline__ int bidiagonal_svd(DqdsFirst, Team team, D d, E e, Z z) {
  static_assert(Z::is_empty, "dqds makes no rotations");
  return values_by_dqds<N>(d, e) ? 0 : bidiagonal_svd<N>(General{}, team, d, e, z);
}
