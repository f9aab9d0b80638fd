// Loops over the indices of a matrix of order N. An algorithm written with them runs on a matrix in
// memory, for any team, and on one in a thread's registers, where every index must be a constant.
#pragma once
#include "core/loops.cuh"
#include "core/norm.cuh"

// Stands for a basis that is not wanted.
struct NoBasis {};
template <class Z>
inline constexpr bool is_basis = !same_type<Z, NoBasis>;

template <bool Wanted, class Z>
__device__ __forceinline__ auto basis_if([[maybe_unused]] Z z) {
  if constexpr (Wanted)
    return z;
  else
    return NoBasis{};
}

// |re| + |im|
template <class T>
__device__ __forceinline__ Real<T> taxicab(T x) {
  return is_complex<T> ? fabs(real(x)) + fabs(imag(x)) : fabs(real(x));
}

// Each loop is over first <= k < end, and has no barrier. The caller knows that Least <= k and that
// k < N - Spare, so that an unrolled loop names no element outside the matrix.
template <int N, class Team, bool Unrolled = false>
struct Walker {
  static constexpr int order = N, size = Team::size;
  static constexpr bool is_unrolled = Unrolled;

  Team team;

  __device__ __forceinline__ bool leads() const { return team.active && team.rank == 0; }

  // For a branch that any team of the warp needs. One that does not goes through it idly.
  __device__ __forceinline__ Walker only_if(bool is_needed) const {
    Walker idle = *this;
    if constexpr (1 < size && size < warp_size) idle.team.active &= is_needed;
    return idle;
  }

  // Every member visits every index.
  template <int Least = 0, int Spare = 0, class Visit>
  __device__ __forceinline__ void each(int first, int end, Visit visit) const {
    if constexpr (Unrolled) {
#pragma unroll
      for (int k = Least; k < N - Spare; ++k)
        if (first <= k && k < end) visit(k);
    } else {
#pragma unroll 4
      for (int k = first; k < end; ++k) visit(k);
    }
  }

  // The same, as store(k, make(k)). No load may pass a store, so several are made before any is
  // stored.
  template <class Make, class Store>
  __device__ __forceinline__ void rewrite(int first, int end, Make make, Store store) const {
    if constexpr (!Unrolled && N > 8) {
#pragma unroll 1
      for (; first + 4 <= end; first += 4) {
        const decltype(make(0)) made[] = {make(first), make(first + 1), make(first + 2),
                                          make(first + 3)};
#pragma unroll
        for (int at = 0; at < 4; ++at) store(first + at, made[at]);
      }
    }
    each(first, end, [&](int k) { store(k, make(k)); });
  }

  // For a `visit` that only copies entries out: unrolled, it sees the indices up to k in turn.
  template <int Least = 0, int Spare = 0, class Visit>
  __device__ __forceinline__ void at(int k, Visit visit) const {
    if constexpr (Unrolled)
      each<Least, Spare>(0, k + 1, visit);
    else
      visit(k);
  }

  // The members of an active team share the indices out.
  template <int Least = 0, int Spare = 0, class Visit>
  __device__ __forceinline__ void share(int first, int end, Visit visit) const {
    if constexpr (Unrolled) {
      each<Least, Spare>(first, end, visit);
    } else if constexpr (size >= N) {
      share_few<N>(first, end, visit);
    } else if (team.active) {
#pragma unroll 1
      for (int k = first + team.rank; k < end; k += size) visit(k);
    }
  }

  // The same for at most Most indices, without a loop.
  template <int Most, class Visit>
  __device__ __forceinline__ void share_few(int first, int end, Visit visit) const {
#pragma unroll
    for (int offset = 0; offset < Most; offset += size)
      if (const int k = first + offset + team.rank; team.active && k < end) visit(k);
  }

  // For steps that hold barriers: visit(k, is_due). A team whose range has ended keeps the others
  // of its warp company, with a k that may lie outside the matrix.
  template <int Least = 0, int Spare = 0, class Visit>
  __device__ __forceinline__ void in_step([[maybe_unused]] int first, [[maybe_unused]] int end,
                                          [[maybe_unused]] Visit visit) const {
    if constexpr (Unrolled && Least < N - Spare) {  // a pragma gives up on a body this long
      if (first <= Least && Least < end) visit(Least, true);
      in_step<Least + 1, Spare>(first, end, visit);
    } else if constexpr (!Unrolled) {
#pragma unroll 1
      for (int k = first; size < warp_size ? any_team_in_warp(team, k < end) : k < end; ++k)
        visit(k, k < end);
    }
  }

  __device__ __forceinline__ int greatest(int value) const { return -team.reduce(-value, Least{}); }
};
