// All the eigenvalues of a tridiagonal matrix, to within rounding of its size. Each member bisects
// for a few of them, so nothing is serial and nothing diverges.
#pragma once
#include "bisection/minors.cuh"
#include "eigen/ql.cuh"
#include "eigen/unit_steps.cuh"

struct EigenBisection {};

// Takes each sequence through Length rows, for which `d` and `squares` are views.
template <int Length, class R, int Count, class D, class E>
__device__ __forceinline__ void advance(SturmSequence<R> (&sequence)[Count],
                                        const R (&point)[Count], D d, E squares) {
#pragma unroll
  for (int i = 0; i < Length; ++i) {
    const R diagonal = d(i), square = squares(i);
#pragma unroll
    for (int c = 0; c < Count; ++c) {
      sequence[c].step(diagonal - point[c], square);
      if (i % SturmSequence<R>::steps_in_range == 0) sequence[c].rescale();
      if (i == Length - 1) sequence[c].count(Length);
    }
  }
}

// Whether a small entry of d lies where the matrix all but splits, as in a graded one. Bisection
// would lose an eigenvalue that the entries determine well.
template <class Team, class D, class E, class R>
__device__ __forceinline__ bool is_graded(Team team, D d, E e, R to_unit) {
  constexpr R small = 0x1p-8, split = UnitRange<R>::eps * R(0x1p-10);
  bool is_found = false;
#pragma unroll 1
  for (int i = team.rank; i < e.rows; i += Team::size) {
    const R above = fabs(d(i)) * to_unit, below = fabs(d(i + 1)) * to_unit;
    const bool is_small = (above > 0 && above < small) || (below > 0 && below < small);
    is_found |= is_small && fabs(e(i)) * to_unit < split;
  }
  return team.reduce(int(!is_found), Least{}) == 0;
}

// w <- `scale` times the eigenvalues, ascending. d and e are overwritten, and w may be d.
// Members take the same midpoints until they part ways, so the order is right whatever the
// rounding.
template <int N, class Team, class D, class E, class W>
__device__ __forceinline__ int bisect_all(Team team, D d, E e, W w, typename D::Value scale) {
  using R = typename D::Value;
  using Sturm = SturmSequence<R>;
  constexpr int Count = ceil_div(N, Team::size), run = 16;
  const auto size = magnitude_of(team, d, e);
  const bool iterates = is_graded(team, d, e, size.to_unit()) && size.is_finite();
  team.sync();
  bool converged = true;
  if (__builtin_expect(iterates && team.active && team.rank == 0, 0)) {
    converged = implicit_ql(OneThread{}, d, e) == 0;
    const R factor = converged ? scale : scale * Outcome<R>(size, false, N).scale;
#pragma unroll 1
    for (int i = 0; i < N; ++i) w.set(i, d(i) * factor);
  }
  team.active &= !iterates;
  transform(team, d, [&](R x) { return x * size.to_unit() * Sturm::size; });
  transform(team, e, [&](R x) {
    const R entry = fmax(fabs(x) * size.to_unit() * Sturm::size, Sturm::least_e);
    return entry * entry;
  });

  R low[Count], width = 16 * Sturm::size;
#pragma unroll
  for (int c = 0; c < Count; ++c) low[c] = -width / 2;
#pragma unroll 1
  while (width > 2 * UnitRange<R>::eps * Sturm::size) {
    width /= 2;
    Sturm sequence[Count];
    R middle[Count];
#pragma unroll
    for (int c = 0; c < Count; ++c) {
      middle[c] = low[c] + width;
      sequence[c].step(d(0) - middle[c], 0);
      sequence[c].count(1);
    }
    constexpr int whole = (N - 1) / run * run;
#pragma unroll 1
    for (int i = 0; i != whole; i += run)
      advance<run>(sequence, middle, d.from(i + 1, 0), e.from(i, 0));
    if constexpr (whole < N - 1)
      advance<N - 1 - whole>(sequence, middle, d.from(whole + 1, 0), e.from(whole, 0));
#pragma unroll
    for (int c = 0; c < Count; ++c)
      if (sequence[c].changes <= c * Team::size + team.rank) low[c] = middle[c];
  }

  team.sync();
  const Outcome<R> outcome(size, converged, N);
#pragma unroll
  for (int c = 0; c < Count; ++c) {
    const int j = c * Team::size + team.rank;
    const R nearer_zero = low[c] < 0 ? low[c] + width : low[c];
    if (team.active && j < N) w.set(j, nearer_zero / Sturm::size * outcome.scale * scale);
  }
  team.sync();
  return outcome.info;
}

template <class Problem, class Team, class D, class E>
__device__ __forceinline__ int eigen_tridiagonal(EigenBisection, Team team, D d, E e, NoVectors) {
  return clear_off_diagonal(team, e, bisect_all<Problem::m_size>(team, d, e, d, 1));
}
