// The fast phases of gesvd for a team.
#pragma once
#include "householder/slabs.cuh"
#include "svd/gesvd.cuh"
#include "svd/logged.cuh"
#include "svd/reduce_tile.cuh"

// A factor with storage of its own is formed already turned over.
template <class Svd, class Forming, int Sweeps, int Rows, class Team, class A, class Out, class U,
          class V, class Work>
__device__ __forceinline__ int iterate_on_factors(Forming forming, LoggedSweeps<Sweeps, Rows>,
                                                  Team team, A a, Out out, U u, V v, Work work) {
  auto& log = work.log.template as<RotationLog<typename decltype(work.d)::Value, Svd::n, Sweeps>>();
  form_both_factors<Svd>(forming, team, a, out, Svd::left_overwrites ? u : turned(u),
                         Svd::right_overwrites ? v : turned(v));
  if constexpr (Svd::left_overwrites) turn_over(team, u);
  if constexpr (Svd::right_overwrites) turn_over(team, v);
  const int info = bidiagonal_svd_with_log<Svd::n, Rows>(
      team, log, out.d, out.e, rotated_factors<Svd>(turned(u), turned(v)));
  turn_over(team, u);
  turn_over(team, v);
  return info;
}
