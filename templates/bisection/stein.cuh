// Eigenvectors of a symmetric tridiagonal matrix, for eigenvalues and blocks as stebz gives them.
#pragma once
#include "bisection/inverse_iteration.cuh"
#include "core/reals.cuh"
#include "core/workspace.cuh"

template <class Matrix, class W, class BlockOf, class Ends, class Z>
struct BlockEigenvectors {
  using R = typename Matrix::R;
  Matrix t;
  W w;
  BlockOf iblock;
  Ends isplit;
  Z z;

  struct Column {
    Z z;
    int j;
    __device__ __forceinline__ R& operator()(int i) const { return *z.address(i, j); }
  };

  struct Rows {
    int first, end;
  };

  // None, if iblock and isplit name no block of the matrix.
  __device__ __forceinline__ Rows rows_of(int j) const {
    const int block = iblock(j);
    if (block < 1 || block > t.order()) return {0, 0};
    const int first = block > 1 ? isplit(block - 2) : 0, end = isplit(block - 1);
    return 0 <= first && first < end && end <= t.order() ? Rows{first, end} : Rows{0, 0};
  }

  __device__ __forceinline__ InverseIteration<Matrix, Column> iteration(int j) const {
    const Rows rows = rows_of(j);
    return {ScaledBlock<Matrix>(t, rows.first, rows.end), w(j), Column{z, j}, 1};
  }

  // The vectors of other blocks are zero in these rows, so the blocks may be interleaved.
  template <class Team, class Scratch>
  __device__ __forceinline__ void orthonormalise(Team team, int j, Scratch scratch) const {
    const Rows rows = rows_of(j);
    orthonormalise_column(team, z.row_range(rows.first, rows.end - rows.first), j, scratch);
  }
};

template <class Problem, class Team, class D, class E, class Count, class W, class BlockOf,
          class Ends, class Z, class Failures, class Work, class Info>
__device__ __forceinline__ void stein(General, Team team, D d, E e, Count nev, W w, BlockOf iblock,
                                      Ends isplit, Z z, Failures ifail, Work work, Info info) {
  using T = typename Z::Value;
  const int n = d.rows, count = greater(0, lesser(nev(0), n));
  for_each_element(team, z.col_range(0, count), [&](int i, int j) { z.set(i, j, T(0)); });
  if (!magnitude_of(team, d, e).is_finite()) {
    for_each_element(team, ifail, [&](int j, int) { ifail.set(j, j < count ? j + 1 : 0); });
    return report(team, info, greater(count, 1));
  }
  using Matrix = SymmetricTridiagonal<D, E>;
  const BlockEigenvectors<Matrix, W, BlockOf, Ends, decltype(real_parts(z))> vectors{
      {d, e}, w, iblock, isplit, real_parts(z)};
  report(team, info, iterate_inversely(team, vectors, n, count, ifail, work.reals));
}
