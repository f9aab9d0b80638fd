// Selected eigenvalues of a symmetric tridiagonal matrix.
#pragma once
#include "core/workspace.cuh"
#include "bisection/sturm.cuh"
#include "core/ranking.cuh"

template <class Matrix, class R>
__device__ __forceinline__ R tolerance_for(Matrix t, R abstol) {
  if (!(abstol < 0)) return abstol;
  const ScaledBlock<Matrix> whole(t, 0, t.order());
  return UnitRange<R>::eps * whole.one_norm() / whole.scale;
}

template <class Problem, class Team, class D, class E, class Count, class Blocks, class W,
          class BlockOf, class Ends, class R, class Work, class Info>
__device__ __forceinline__ void stebz(General, Team team, D d, E e, Count nev, Blocks nsplit, W w,
                                      BlockOf iblock, Ends isplit, R vl, R vu, int il, int iu,
                                      R abstol, Work work, Info info) {
  const SymmetricTridiagonal<D, E> t{d, e};
  const int n = d.rows;
  const bool is_finite = magnitude_of(team, d, e).is_finite();
  report(team, info, !is_finite);

  int blocks = 0;
  if (is_finite && team.rank == 0) {
#pragma unroll 1
    for (int row = 0; row < n; ++blocks) isplit.set(blocks, row = end_of_block(t, row));
  }
  report(team, nsplit, blocks);

  int first = 0, end = n;
  if constexpr (Problem::range == soldx::range::value)
    first = count_up_to(t, vl), end = count_up_to(t, vu);
  else if constexpr (Problem::range == soldx::range::index)
    first = greater(il, 1) - 1, end = lesser(iu, n);
  const int count = is_finite && end > first ? end - first : 0;
  report(team, nev, count);
  if (count == 0) return;

  const R tolerance = tolerance_for(t, abstol);
  if constexpr (Problem::order == soldx::order::blocks) {
    find_eigenvalues<expected_values<Problem>>(team, t, first, end, tolerance,
                                               [&](int j, R value, int block) {
                                                 w.set(j, value);
                                                 iblock.set(j, block);
                                               });
  } else {
    const auto values = work.values, owners = work.owners;
    blocks = find_eigenvalues<expected_values<Problem>>(team, t, first, end, tolerance,
                                                        [&](int j, R value, int block) {
                                                          values.set(j, value);
                                                          owners.set(j, R(block));
                                                        });
#pragma unroll 1
    for (int j = team.rank; j < count; j += Team::size) {
      const int place = blocks == 1 ? j : sorted_place(values, j, 0, count);
      w.set(place, values(j));
      iblock.set(place, int(owners(j)));
    }
    team.sync();
  }
}
