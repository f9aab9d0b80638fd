// Cholesky with the whole matrix in the registers of a P x Q grid of threads.
#pragma once
#include "cholesky/cholesky.cuh"
#include "core/tile.cuh"

template <int P, int Q>
struct CholeskyTile {};

// Finishes the Q columns of slot column kc, and updates those to their right. A failed pivot spoils
// only later columns, so the team carries on and stays in lockstep. Returns whether this thread's
// own pivot was positive.
template <int N, int kc, class Team, class Tile>
__device__ __forceinline__ bool eliminate_slot_column(Team team, Tile& a) {
  using R = Real<typename Tile::Value>;
  constexpr int P = Tile::grid_rows, Q = Tile::grid_cols, lanes = Team::lanes;
  R own_pivot = 1, own_inverse = 1;
#pragma unroll 2
  for (int kq = 0; kq < lesser(Q, N - kc * Q); ++kq) {
    const unsigned k = kc * Q + kq;
    if (Team::warps == 1 || team.warp == unsigned(kq) * P / warp_size) {
      const R pivot = shuffle<lanes>(real(a.near_diagonal(k, kc)), (kq * P + k % P) % lanes);
      const R inverse = inverse_root(pivot);
      if (a.q == kq) {
        own_pivot = pivot;
        own_inverse = inverse;
#pragma unroll
        for (int r = Tile::first_row(kc); r < Tile::rows; ++r)
          a.slot[r][kc] = a.slot[r][kc] * inverse;
      }
    }
    const SpreadColumn<Tile, kc> column(team, a, kq);
#pragma unroll
    for (int c = kc + (Q == 1); c < Tile::cols; ++c) {
#pragma unroll
      for (int r = Tile::first_row(kc); r < Tile::rows; ++r)
        if (r >= Tile::first_row(c) && (c > kc || a.q > kq))
          a.slot[r][c] = minus_product(a.slot[r][c], column.by_row[r], conj(column.by_col[c]));
    }
  }
  const R root = root_from_inverse(own_pivot, own_inverse);
#pragma unroll
  for (int r = Tile::diagonal_row(kc); r < Tile::diagonal_end(kc); ++r)
    if (a.p - a.q == kc * Q - r * P) a.slot[r][kc] = root;
  return own_pivot > 0;
}

// Factors the leading N x N block of a lower tile. Rows below it are multiplied by inverse(L^H).
template <int N, class Team, class Tile, int... kc>
__device__ __forceinline__ int cholesky_in_tile(Team team, Tile& a, Steps<kc...>) {
  int first_failure = N;
  ((first_failure =
        eliminate_slot_column<N, kc>(team, a) ? first_failure : lesser(first_failure, a.col(kc))),
   ...);
  if constexpr (Tile::grid_cols > 1) first_failure = team.reduce(first_failure, Least{});
  return first_failure < N ? first_failure + 1 : 0;
}

// The Q x Q block on the diagonal of slot column c, and a right-hand side for it, laid out so
// that each warp can solve with it alone: this lane has column `own` and that entry of the side.
template <class Tile, int c>
struct DiagonalBlock {
  using T = typename Tile::Value;
  static constexpr int P = Tile::grid_rows, Q = Tile::grid_cols;

  T column[Q], side;
  Real<T> root;
  int own;

  template <class Team>
  __device__ __forceinline__ DiagonalBlock(Team team, const Tile& l, T own_side) {
    if constexpr (Team::warps == 1) {
      own = l.q;
      side = own_side;
      root = shuffle<P>(real(l.near_diagonal(l.col(c), c)), l.col(c) % P);
#pragma unroll
      for (int i = 1; i < Q; ++i)
        column[i] = shuffle<P>(l.near_diagonal(c * Q + i, c), (c * Q + i) % P);
    } else {
      auto& block = team.template shared<T[2][Q + 1][Q]>()[c & 1];
#pragma unroll
      for (int r = Tile::diagonal_row(c); r < Tile::diagonal_end(c); ++r) {
        const unsigned i = l.row(r) - c * Q;
        if (i < Q) block[i][l.q] = l.slot[r][c];
      }
      if (l.p == 0) block[Q][l.q] = own_side;
      team.sync();
      own = team.lane() % Q;
      side = block[Q][own];
      root = real(block[own][own]);
#pragma unroll
      for (int i = 1; i < Q; ++i) column[i] = block[i][own];
    }
  }

  // `value` of the lane that has column j.
  template <class Team>
  static __device__ __forceinline__ T from_owner(Team, T value, int j) {
    if constexpr (Q == 1)
      return value;
    else
      return shuffle<Team::lanes>(value, Team::warps == 1 ? j * P : j);
  }
};

// Finds the entries of x that belong to slot column c, once all later ones are known.
template <int N, int c, class Team, class Tile>
__device__ __forceinline__ void solve_slot_column(Team team, const Tile& l, int y_row,
                                                  typename Tile::Value (&x)[Tile::rows]) {
  using T = typename Tile::Value;
  constexpr int P = Tile::grid_rows, Q = Tile::grid_cols;
  T remainder = T(0);
#pragma unroll
  for (int r = Tile::rows - 1; r >= Tile::first_row(c); --r) {
    const int i = l.row(r);
    if (i >= N && i == y_row) remainder = remainder + conj(l.slot[r][c]);
    if (i < N && i >= c * Q + Q) remainder = minus_product(remainder, conj(l.slot[r][c]), x[r]);
  }
  DiagonalBlock<Tile, c> block(team, l, reduce_lanes<P>(remainder, Sum{}));
  const Real<T> inverse = 1 / (c * Q + block.own < N ? block.root : Real<T>(1));
#pragma unroll
  for (int j = lesser(Q, N - c * Q) - 1; j >= 0; --j) {
    const int k = c * Q + j;
    const T solved = block.from_owner(team, block.side * inverse, j);
    if (l.p == k % P) x[k / P] = solved;
    if (j > 0) block.side = minus_product(block.side, conj(block.column[j]), solved);
  }
}

// Solves L^H * x = y, where the tile holds L and, in row `y_row` below it, y^H. Every thread gets
// the entries of x that match its rows.
template <int N, class Team, class Tile, int... step>
__device__ __forceinline__ void back_substitute_in_tile(Team team, const Tile& l, int y_row,
                                                        typename Tile::Value (&x)[Tile::rows],
                                                        Steps<step...>) {
  (solve_slot_column<N, Tile::cols - 1 - step>(team, l, y_row, x), ...);
}

// Pads `a` with the identity. A team without a problem gets it whole where the root of a zero pivot
// has a slow path, for which its neighbours in the warp would wait. Large tiles do without: there
// the selections slow every team, and small batches have a warp for each problem.
template <int N, class Team, class Tile, class Matrix>
__device__ __forceinline__ void load_definite(Team team, Tile& tile, Matrix a) {
  using T = typename Tile::Value;
  tile.load(team, a, T(1));
  if constexpr (N <= 16 && Team::size > 1 && Team::size < warp_size && same_type<Real<T>, double>)
    tile.each([&](T& x, int r, int c) {
      if (!team.active && tile.row(r) == tile.col(c)) x = T(1);
    });
}

template <int N, int P, int Q, class Team, class Matrix>
__device__ __forceinline__ int cholesky(CholeskyTile<P, Q>, Team team, Matrix a) {
  using T = typename Matrix::Value;
  Tile<T, N, N, P, Q, Part::lower> tile(team.rank);
  load_definite<N>(team, tile, a);
  const int info = cholesky_in_tile<N>(team, tile, StepsTo<tile.cols>{});
  tile.store(team, a);
  return info;
}

// B^H rides below A in the tile, so that the factorisation does the forward substitution too.
template <int N, int K, int P, int Q, class Team, class A, class B>
__device__ __forceinline__ int factor_and_solve(CholeskyTile<P, Q>, Team team, A a, B b) {
  using T = typename A::Value;
  Tile<T, N + K, N, P, Q, Part::lower> tile(team.rank);
  load_definite<N>(team, tile, a);
  const auto own_sides = b.adjoint().from(tile.p - N, tile.q);
  tile.each([&](T& x, int r, int c) {
    if (team.active && tile.row(r) >= N && tile.row(r) < N + K && tile.col(c) < N)
      x = own_sides(r * P, c * Q);
  });
  const int info = cholesky_in_tile<N>(team, tile, StepsTo<tile.cols>{});
  tile.store(team, a);
  if constexpr (Team::warps == 1) team.sync();  // b is read before other lanes overwrite it

  [[maybe_unused]] constexpr int unrolled =
      P * Q == 1 ? K : 1;  // a lone thread's b may be in registers
#pragma unroll unrolled
  for (int side = 0; side < K; ++side) {
    T x[tile.rows] = {};
    back_substitute_in_tile<N>(team, tile, N + side, x, StepsTo<tile.cols>{});
#pragma unroll
    for (int r = 0; r < tile.rows; ++r)
      if (team.active && info == 0 && tile.q == r % Q && tile.row(r) < N)
        b.set(tile.row(r), side, x[r]);
    if constexpr (K > 1) team.sync();
  }
  return info;
}
