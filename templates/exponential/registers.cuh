// The exponential with all its sums in the team's registers.
#pragma once
#include "exponential/expm.cuh"

// The members form a grid of Down x Across, and each has every Down-th row of every Across-th
// column. A lone thread holds the factors in registers too.
template <int Down, int Across>
struct MemberSums {};

template <int N, class T, int Down, int Across>
struct SumsOfMember {
  using Wide = T;
  static constexpr int rows = ceil_div(N, Down), cols = ceil_div(N, Across), size = Down * Across;
  int rank;
  int top = unsigned(rank) / Across, left = unsigned(rank) % Across;
  T sum[rows][cols] = {};

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int r = 0; r < rows; ++r) {
#pragma unroll
      for (int c = 0; c < cols; ++c) {
        const int i = top + r * Down, j = left + c * Across;
        if ((r < N / Down || i < N) && (c < N / Across || j < N)) visit(sum[r][c], i, j);
      }
    }
  }

  template <class Visit>
  __device__ __forceinline__ void each_row(Visit visit) const {
#pragma unroll
    for (int first = 0; first < N; first += size)
      if (first + rank < N) visit(first + rank);
  }

  // The last row and column stand in for those past the edge.
  template <class M>
  __device__ __forceinline__ void add(M x, M y) {
    [[maybe_unused]] constexpr int unrolled = size == 1 ? N : greater(2, 128 / (rows * cols));
#pragma unroll unrolled
    for (int k = 0; k < N; ++k) {
      T column[rows];
#pragma unroll
      for (int r = 0; r < rows; ++r)
        column[r] = -x(r < N / Down ? top + r * Down : lesser(top + r * Down, N - 1), k);
#pragma unroll
      for (int c = 0; c < cols; ++c) {
        const T right = y(k, c < N / Across ? left + c * Across : lesser(left + c * Across, N - 1));
#pragma unroll
        for (int r = 0; r < rows; ++r) sum[r][c] = minus_product(sum[r][c], column[r], right);
      }
    }
  }
};

template <int N, int Down, int Across, class Team, class A, class E, class Work>
__device__ __forceinline__ int exponential_by(MemberSums<Down, Across>, Team team, A a, E e,
                                              [[maybe_unused]] Work work) {
  using T = typename E::Value;
  SumsOfMember<N, T, Down, Across> sums{Team::size == 1 ? 0 : team.rank};
  if constexpr (Team::size == 1) {
    T x[N * N], y[N * N];
    Real<T> ones[N];
    return exponentiate<N>(team, sums, a, e, matrix_at<T, true>(x, N, N, N),
                           matrix_at<T, true>(y, N, N, N),
                           matrix_at<Real<T>, false>(ones, N, 1, N));
  } else {
    return exponentiate<N>(team, sums, a, e, work.x.transposed(), work.y.transposed(), work.ones);
  }
}

// Each warp has one tile of Rows x Cols, for the FP64 tensor cores.
template <int Rows, int Cols>
struct WarpSums {};

template <int N, class T, int Rows, int Cols, class Team>
struct SumsOfWarp {
  using Tile = Accumulator<T, Rows, Cols, true>;
  using Wide = typename Tile::Wide;
  static constexpr int down = ceil_div(N, Rows), across = ceil_div(N, Cols);
  static_assert(down * across == Team::warps);
  Tile tile;
  int rank, top, left;

  __device__ __forceinline__ explicit SumsOfWarp(Team team)
      : tile(team.lane()),
        rank(team.rank),
        top(down == 1 ? 0 : unsigned(team.warp) / across * Rows),
        left(across == 1 ? 0 : unsigned(team.warp) % across * Cols) {
    tile.each([](Wide& sum, int, int) { sum = Wide(0); });
  }

  // Whether these many rows or columns from a tile's corner lie inside the matrix in every warp.
  static __device__ __forceinline__ bool has_rows(int count) {
    return (down - 1) * Rows + count <= N;
  }
  static __device__ __forceinline__ bool has_cols(int count) {
    return (across - 1) * Cols + count <= N;
  }

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
    tile.each([&](Wide& sum, int below, int beside) {
      const int i = top + tile.row(0) + below, j = left + tile.col(0) + beside;
      if ((has_rows(below + 8) || i < N) && (has_cols(beside + 7) || j < N)) visit(sum, i, j);
    });
  }

  template <class Visit>
  __device__ __forceinline__ void each_row(Visit visit) const {
#pragma unroll
    for (int first = 0; first < N; first += Team::size)
      if (first + rank < N) visit(first + rank);
  }

  template <class M>
  __device__ __forceinline__ void add(M x, M y) {
    if constexpr (Tile::tensor) {
      [[maybe_unused]] constexpr int unrolled = N <= 24 ? 6 : 2;
#pragma unroll unrolled
      for (int k = 0; k + 4 <= N; k += 4) add_four_terms(x, y, k + tile.t, true);
      if constexpr (N % 4 != 0)
        add_four_terms(x, y, lesser(N / 4 * 4 + tile.t, N - 1), tile.t < N % 4);
    } else {
      tile.add_product(x.from(top, 0), y.from(0, left));
    }
  }

 private:
  // The last row and column stand in for those past the edge.
  template <class M>
  __device__ __forceinline__ void add_four_terms(M x, M y, int k, bool is_term) {
    Wide column[Tile::rows];
#pragma unroll
    for (int r = 0; r < Tile::rows; ++r) {
      const int i = top + tile.row(r);
      column[r] =
          converted<Wide>(is_term ? x(has_rows(8 * r + 8) ? i : lesser(i, N - 1), k) : T(0));
    }
#pragma unroll
    for (int c = 0; c < Tile::cols; c += 2) {
      const int j = left + tile.g + 4 * c;
      const Wide right = converted<Wide>(y(k, has_cols(4 * c + 8) ? j : lesser(j, N - 1)));
#pragma unroll
      for (int r = 0; r < Tile::rows; r += 2) tile.add_tile(r, c, column[r], column[r + 1], right);
    }
  }
};

template <int N, int Rows, int Cols, class Team, class A, class E, class Work>
__device__ __forceinline__ int exponential_by(WarpSums<Rows, Cols>, Team team, A a, E e,
                                              Work work) {
  SumsOfWarp<N, typename E::Value, Rows, Cols, Team> sums(team);
  return exponentiate<N>(team, sums, a, e, work.x.transposed(), work.y.transposed(), work.ones);
}
