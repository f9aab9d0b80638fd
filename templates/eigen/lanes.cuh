// heev without vectors in two phases. Teams reduce a block's matrices in turn, and then each thread
// iterates on one of them, so that no lane idles in the serial part.
#pragma once
#include "core/diagonals.cuh"
#include "eigen/in_place.cuh"
#include "eigen/rows.cuh"

// Held entries of each row are in registers. The reduction needs Bytes of memory: the team's own
// static shared memory, or if InWork `work.room`.
template <int Held, int Bytes, bool InWork>
struct TridiagonaliseRows {};

struct IterateOnTridiagonal {};

template <int Bytes>
struct alignas(16) ReductionRoom {
  char bytes[Bytes];
};

template <class Scratch, int Bytes, bool InWork, class Team, class Work>
__device__ __forceinline__ Scratch& reduction_room([[maybe_unused]] Team team,
                                                   [[maybe_unused]] Work work) {
  static_assert(sizeof(Scratch) <= Bytes);
  if constexpr (InWork)
    return work.room.template as<Scratch>();
  else
    return *reinterpret_cast<Scratch*>(team.template shared<ReductionRoom<Bytes>>().bytes);
}

// The same rank, which the compiler takes for a new one. It would otherwise compute whatever
// follows from the rank before the first matrix, and hold all that in registers until after the
// last.
template <int Size>
__device__ __forceinline__ int renewed(int rank) {
#ifdef __CUDACC__
  asm volatile("" : "+r"(rank));
  __builtin_assume(rank >= 0 && rank < Size);
#endif
  return rank;
}

template <class Problem, int Held, int Bytes, bool InWork, class Team, class A, class W, class Work>
__device__ __forceinline__ int eigen_hermitian(TridiagonaliseRows<Held, Bytes, InWork>, Team team,
                                               A a, W, Work work) {
  using T = typename A::Value;
  constexpr int N = Problem::m_size;
  constexpr bool upper = Problem::fill_mode == fill_mode::upper;
  using Rows = OwnRows<T, N, Team::size, Held>;
  using Scratch = RowScratch<T, N>;
  static_assert(sizeof(Scratch) + (N - Held) * Rows::count * Team::size * sizeof(T) <= Bytes);
  auto& scratch = reduction_room<Scratch, Bytes, InWork>(team, work);

  team.rank = renewed<Team::size>(team.rank);
  Rows rows(team, reinterpret_cast<T*>(&scratch + 1));
  const auto size =
      load_hermitian(team, rows, a.template transposed<upper>().template conjugated<upper>());
  reduce_rows(team, rows, scratch, NoVectors{}, StepsTo<ceil_div(N - 1, phase_length<Rows>)>{});
  report(team, work.back, size.from_unit());
  copy(team, scratch.band.diagonal(), work.d);
  copy(team, scratch.band.off_diagonal(), work.e);
  return 0;
}

template <class Problem, class Team, class A, class W, class Work>
__device__ __forceinline__ int eigen_hermitian(IterateOnTridiagonal, Team team, A, W w, Work work) {
  constexpr int N = Problem::m_size;
  const int info = eigen_tridiagonal<Problem>(EigenInPlace{}, team, work.d, work.e, NoVectors{});
  return deliver_diagonal<N>(work, w) ? info : info_for_not_finite(N);
}
