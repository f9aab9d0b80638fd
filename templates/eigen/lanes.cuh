// heev without vectors in two phases. Teams reduce a block's matrices in turn, and then each thread
// iterates on one of them, so that no lane idles in the serial part.
#pragma once
#include "core/diagonals.cuh"
#include "eigen/in_place.cuh"
#include "eigen/rows.cuh"

// Held entries of each row are in registers. The reduction needs Bytes of memory: the team's own
// static shared memory, or if InWork the part of `work` that follows the diagonals.
template <int Held, int Bytes, bool InWork>
struct TridiagonaliseRows {};

struct IterateOnTridiagonal {};

template <int Bytes>
struct alignas(16) ReductionRoom {
  char bytes[Bytes];
};

template <class Scratch, int Bytes, bool InWork, class Team, class Work>
__device__ __forceinline__ Scratch& reduction_room([[maybe_unused]] Team team, Work work,
                                                   int taken) {
  static_assert(sizeof(Scratch) <= Bytes);
  char* start = reinterpret_cast<char*>(work.data) + taken;
  if constexpr (InWork)
    start += -reinterpret_cast<Offset>(start) & 15;
  else
    start = team.template shared<ReductionRoom<Bytes>>().bytes;
  return *reinterpret_cast<Scratch*>(start);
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
  const Diagonals<Real<T>, N> result(work);
  auto& scratch = reduction_room<Scratch, Bytes, InWork>(team, work, result.bytes);

  team.rank = renewed<Team::size>(team.rank);
  Rows rows(team, reinterpret_cast<T*>(&scratch + 1));
  const auto size =
      load_hermitian(team, rows, a.template transposed<upper>().template conjugated<upper>());
  reduce_rows(team, rows, scratch, NoVectors{}, StepsTo<ceil_div(N - 1, phase_length<Rows>)>{});
  report(team, result.back, size.from_unit());
  copy(team, scratch.band.diagonal(), result.d);
  copy(team, scratch.band.off_diagonal(), result.e);
  return 0;
}

template <class Problem, class Team, class A, class W, class Work>
__device__ __forceinline__ int eigen_hermitian(IterateOnTridiagonal, Team team, A, W w, Work work) {
  constexpr int N = Problem::m_size;
  const Diagonals<typename W::Value, N> given(work);
  const int info = eigen_tridiagonal<Problem>(EigenInPlace{}, team, given.d, given.e, NoVectors{});
  return given.deliver(w) ? info : info_for_not_finite(N);
}
