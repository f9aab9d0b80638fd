// Divide and conquer for a long upper bidiagonal matrix of size near 1: its leaves and its
// deflation, after Gu and Eisenstat.
//
// Every part but the last is wide: it lacks its last row, which joins it to the next part. Its last
// right vector is then its null vector, and its last left one is that row's unit vector. The values
// ascend, and leave that row's place on the diagonal as it is.
#pragma once
#include "large/deflation.cuh"
#include "svd/bidiagonal.cuh"

// Decomposes the parts of the lowest level, of at most 32 columns, with a warp for each.
template <class Band, class Z, class Info>
__device__ __forceinline__ void solve_bidiagonal_leaves(Band bands, Z lefts, Z rights, Info info,
                                                        int pairs) {
  using R = typename Band::Value;
  const auto team = whole_block<warp_size>();
  BlockNumber block;
  const LevelPart part({int(bands.rows), pairs}, block.next(2 * pairs));
  const int problem = block.problem(), size = part.size;
  const int rows = size - (part.first + size < bands.rows);
  const auto band = bands[problem].row_range(part.first, rows);
  const auto near = matrix_at<R, false>(dynamic_shared<R>(), size, 2 * size + 2, size);
  const auto d = near.block(0, 0, rows, 1), e = near.block(0, 1, rows - 1, 1);
  const auto u = near.col_range(2, size), v = near.col_range(2 + size, size);
  for_each_element(team, u, [&](int i, int j) { u.set(i, j, i == j), v.set(i, j, i == j); });

  // Rotations from the right empty the last column of a wide part. In the last part it is 0.
  R beyond = band(rows - 1, 1), diagonal = 0, above = 0;
#pragma unroll 1
  for (int i = rows - 1; i >= 0; --i) {
    const auto rotation =
        rows < size ? Rotation<R>::of(band(i), beyond) : Rotation<R>{1, 0, band(i)};
    if (rows < size) rotation.apply_to_columns(team, v, i, rows);
    const R next = i > 0 ? band(i - 1, 1) : R(0);
    if (team.rank == i) diagonal = rotation.r;
    if (team.rank == i - 1) above = rotation.c * next;
    beyond = -rotation.s * next;
  }
  if (team.rank < rows) near.set(team.rank, 0, diagonal), near.set(team.rank, 1, above);
  team.sync();

  using Factors = SingularFactors<false, 1, 0, 1, decltype(u), decltype(u), decltype(v)>;
  const int unconverged =
      bidiagonal_svd<1>(General{}, team, d, e, Factors{u, u.row_range(0, 0), v});
  if (unconverged && team.rank == 0) atomicAdd(info[problem].data, unconverged);
  copy(team, d.rows_reversed(), band);
  for_each_element(team, u, [&](int i, int j) {
    const int from = j < rows ? rows - 1 - j : j;
    lefts[problem].set(part.first + i, j, u(i, from));
    rights[problem].set(part.first + i, j, v(i, from));
  });
}

// A block sorts and deflates a pair. The row between its parts gives the weights. The first slot
// has a pole of 0, and gets the weight of both null vectors; what is left of those fills the last.
template <int Threads, class Band, class Z, class Memory>
__device__ __forceinline__ void deflate_bidiagonal(Band bands, Z rights, Memory memory, int pairs) {
  using R = typename Band::Value;
  constexpr R tolerance = 4 * UnitRange<R>::eps;
  const auto team = whole_block<Threads>();
  const PairOfBlock<Band, Z> own(bands, rights, memory, pairs);
  const int joint = own.pair.middle - own.pair.first - 1, nulls = 1 + (own.pair.end < bands.rows);
  const auto item = [&](int j) {
    const R weight = j <= joint ? own.vectors(joint, j) * own.band(joint, 0)
                                : own.vectors(joint + 1, j - joint - 1) * own.band(joint, 1);
    return MergeItem<R>{own.band(j), weight, R(j)};
  };
  MergeItem<R>* const items = dynamic_shared<MergeItem<R>>();
  if (team.rank < nulls)
    items[team.rank] = item(team.rank == nulls - 1 ? joint : own.state.size - 1);
  merge_runs(
      team, joint, own.state.size - nulls, [&](int j) { return own.band(j + (j >= joint)); },
      [&](int j) { return item(j + (j >= joint)); }, items + nulls);
  for (int i = team.rank; i < own.state.size; i += Threads)
    own.state.column.set(i, items[i].column);
  if (team.rank > 0) return;

  Deflation<R> deflation{own.state};
  deflation.keep(0, 0, items[0].weight);
  if (nulls == 2)
    deflation.absorb(1, Rotation<R>::of(items[1].weight, items[0].weight), own.state.no_value, 0);
  deflation.close();
#pragma unroll 2
  for (int i = nulls; i < own.state.size; ++i) {
    const auto next = items[i];
    if (fabs(next.weight) <= tolerance)
      deflation.drop(i, next.pole);
    else
      deflation.take(i, fmax(next.pole, tolerance / 2), next.weight, tolerance);
  }
  deflation.finish();
  if (deflation.kept > 1 && fabs(own.state.weight(0)) < tolerance / 2)
    own.state.weight.set(0, tolerance / 2);
}
