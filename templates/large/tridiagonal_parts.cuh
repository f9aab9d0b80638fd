// Divide and conquer for a long tridiagonal matrix of size near 1: its leaves and its deflation.
#pragma once
#include "eigen/ql.cuh"
#include "large/deflation.cuh"

// Makes a band of size near 1 from d and e, with the factor that undoes that; or if they are not
// finite, zeros and NaN. `cleared`, which may be e, gets zeros.
template <int Threads, class Band, class Info>
__device__ __forceinline__ void take_tridiagonal(Band bands, Band scales, Band d, Band e,
                                                 Band cleared, Info info) {
  using R = typename Band::Value;
  const auto team = whole_block<Threads>();
  const int n = d.rows, problem = blockIdx.x;
  const auto size = magnitude_of(team, d[problem], e[problem]);
  const auto scaled = [&](R x) { return size.is_finite() ? x * size.to_unit() : R(0); };
  for (int i = team.rank; i < n; i += Threads) {
    bands[problem].set(i, 0, scaled(d[problem](i)));
    bands[problem].set(i, 1, i < n - 1 ? scaled(e[problem](i)) : R(0));
    if (i < n - 1) cleared[problem].set(i, 0);
  }
  report(team, scales[problem], size.from_unit());
  report(team, info[problem], size.is_finite() ? 0 : info_for_not_finite(n));
}

// Diagonalises the parts of the lowest level, of at most 32 rows, with a warp for each.
template <class Band, class Z, class Info>
__device__ __forceinline__ void solve_tridiagonal_leaves(Band bands, Z z, Info info, int pairs) {
  using R = typename Band::Value;
  const auto team = whole_block<warp_size>();
  BlockNumber block;
  const LevelPart part({int(bands.rows), pairs}, block.next(2 * pairs));
  const int problem = block.problem(), first = part.first, size = part.size;
  const auto band = bands[problem];
  const auto near = matrix_at<R, false>(dynamic_shared<R>(), size, size + 2, size);
  const auto d = near.col_range(0, 1), e = near.block(0, 1, size - 1, 1);
  const auto vectors = near.col_range(2, size);

  // The entry between two parts becomes a term of rank one, which adds its size to the diagonal.
  for_each_element(team, d, [&](int i, int) {
    const R above = i == 0 && first > 0 ? fabs(band(first - 1, 1)) : 0, below = band(first + i, 1);
    d.set(i, band(first + i, 0) - above - (i == size - 1 ? fabs(below) : 0)), near.set(i, 1, below);
  });
  set_identity(team, vectors);
  const int unconverged = implicit_ql(team, d, e, vectors);
  if (unconverged && team.rank == 0) atomicAdd(info[problem].data, unconverged);
  copy(team, d, band.block(first, 0, size, 1));
  copy(team, vectors, z[problem].from(first, 0));
}

// A block sorts and deflates a pair.
template <int Threads, class Band, class Z, class Memory>
__device__ __forceinline__ void deflate_tridiagonal(Band bands, Z z, Memory memory, int pairs) {
  using R = typename Band::Value;
  constexpr R tolerance = 4 * UnitRange<R>::eps;
  const auto team = whole_block<Threads>();
  const PairOfBlock<Band, Z> own(bands, z, memory, pairs);
  const int middle = own.pair.middle - own.pair.first;
  const R coupling = own.band(middle - 1, 1), strength = sqrt(fabs(coupling));
  MergeItem<R>* const items = dynamic_shared<MergeItem<R>>();
  const auto item = [&](int j) {
    const R weight = j < middle ? own.vectors(middle - 1, j) * strength
                                : own.vectors(middle, j - middle) * copysign(strength, coupling);
    return MergeItem<R>{own.band(j), weight, R(j)};
  };
  merge_runs(team, middle, own.state.size, own.band, item, items);
  for (int i = team.rank; i < own.state.size; i += Threads)
    own.state.column.set(i, items[i].column);
  if (team.rank > 0) return;
  Deflation<R> deflation{own.state};
#pragma unroll 2
  for (int i = 0; i < own.state.size; ++i) {
    const auto next = items[i];
    if (strength * fabs(next.weight) <= tolerance)
      deflation.drop(i, next.pole);
    else
      deflation.take(i, next.pole, next.weight, tolerance);
  }
  deflation.finish();
}
