// gesvd without vectors in two phases. Teams reduce a block's matrices in turn, and then each
// thread iterates on one of them, so that no lane idles in the serial part.
#pragma once
#include "core/diagonals.cuh"
#include "svd/gesvd.cuh"
#include "svd/reduce_tile.cuh"
#include "svd/values.cuh"

// Reducing is a ReducedInTile.
template <class Reducing>
struct BidiagonaliseOnly {};

// Iterating is a schedule of `bidiagonal_svd` for one thread.
template <class Iterating>
struct IterateOnBidiagonal {};

// Stands for a vector that nobody reads.
template <class T>
struct Discarded {
  using Value = T;
  __device__ __forceinline__ Discarded from(int, int) const { return {}; }
  __device__ __forceinline__ void set(int, T) const {}
};

template <class Svd, class Reducing, class Team, class A, class S, class U, class V, class Work>
__device__ __forceinline__ int tall_svd(BidiagonaliseOnly<Reducing>, Team team, A a, S, U, V,
                                        Work work) {
  const Discarded<typename A::Value> factors;
  const auto out = reduction_into(work.d, work.e, factors, factors);
  report(team, work.back, bidiagonalise_scaled<Svd::m, Svd::n, false>(Reducing{}, team, a, a, out));
  return 0;
}

template <class Svd, class Iterating, class Team, class A, class S, class U, class V, class Work>
__device__ __forceinline__ int tall_svd(IterateOnBidiagonal<Iterating>, Team team, A, S s, U u, V v,
                                        Work work) {
  const int info =
      bidiagonal_svd<Svd::n>(Iterating{}, team, work.d, work.e, rotated_factors<Svd>(u, v));
  return deliver_diagonal<Svd::n>(work, s) ? info : Svd::n;
}
