// QR with column pivoting. As in LAPACK, the norms of the columns that remain are downdated at each
// step, and one is computed afresh when cancellation has taken half its digits (Drmac and
// Bujanovic).
#pragma once
#include "core/workspace.cuh"
#include "core/pivot.cuh"
#include "householder/reflector.cuh"

// A row of `norms` belongs to a column of the matrix, and holds these two numbers.
inline constexpr int current_norm = 0, last_computed_norm = 1;

template <class R>
inline constexpr R root_of_eps = sizeof(R) == 4 ? R(0x1p-12) : R(0x1.6a09e667f3bcdp-27);

// Computes the norm of each column j of a for which is_stale(j), which one thread asks once.
// A warp then takes that column together.
template <bool IsLong, class Team, class A, class Norms, class IsStale>
__device__ __forceinline__ void refresh_norms(Team team, A a, Norms norms, IsStale is_stale) {
#pragma unroll 1
  for (int first = 0; first + team.warp < a.cols; first += Team::size) {
    const int own = first + team.warp + team.lane() * Team::warps;
    unsigned stale = own < a.cols && is_stale(own);
    if constexpr (Team::size > 1) stale = __ballot_sync(whole_warp, stale);
#pragma unroll 1
    for (; stale != 0; stale &= stale - 1) {
      const int j = first + team.warp + (__ffs(stale) - 1) * Team::warps;
      const auto norm = euclidean_norm<IsLong>(team.own_warp(), a.col_range(j, 1));
      if (j == own) norms.set(j, current_norm, norm), norms.set(j, last_computed_norm, norm);
    }
  }
  team.sync();
}

// Takes `entry` out of norm j. Returns false, and changes nothing, if the result would be poor.
template <class Norms, class T>
__device__ __forceinline__ bool downdate_norm(Norms norms, int j, T entry) {
  using R = Real<T>;
  const R norm = real(norms(j, current_norm));
  if (norm == 0) return true;
  const Divisor<R> by(norm);
  const R kept = 1 - plus_square(R(0), entry * by.scale * by.inverse);
  const R shrinkage = by.divide(real(norms(j, last_computed_norm)));
  if (!(kept > root_of_eps<R> * shrinkage * shrinkage)) return false;
  norms.set(j, current_norm, norm * sqrt(kept));
  return true;
}

template <class Problem, class Team, class A, class Order, class Tau, class Work>
__device__ __forceinline__ void geqp3(General, Team team, A a, Order jpvt, Tau tau, Work work) {
  constexpr bool is_long = is_long_for<Team>(Problem::m_size);
  const auto norms = work.norms;
#pragma unroll 1
  for (int j = team.rank; j < a.cols; j += Team::size) jpvt.set(j, j + 1);
  refresh_norms<is_long>(team, a, norms, [](int) { return true; });

#pragma unroll 1
  for (int k = 0; k < tau.rows; ++k) {
    const int chosen = k + find_pivot(team, norms.block(k, current_norm, a.cols - k, 1)).index;
    if (chosen != k) {
      swap_elements(team, a.col_range(k, 1), a.col_range(chosen, 1));
      swap_rows(team, norms, k, chosen);
      swap_rows(team, jpvt, k, chosen);
    }
    const auto factor = reflect_column<is_long>(team, a.block(k, k, a.rows - k, 1));
    report(team, tau.from(k, 0), factor);

    const auto rest = a.from(k, k + 1);
    const auto rest_norms = norms.from(k + 1, 0);
    apply_reflector<is_long>(team, a.below_diagonal(k), conj(factor), rest);
    refresh_norms<is_long>(team, rest.from(1, 0), rest_norms,
                           [&](int j) { return !downdate_norm(rest_norms, j, rest(0, j)); });
  }
}
