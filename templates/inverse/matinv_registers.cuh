// matinv with the whole matrix in the registers of a team.
#pragma once
#include "inverse/matinv.cuh"
#include "inverse/registers.cuh"
#include "lu/grid.cuh"

// A P x Q grid for the factorisation. In the substitution, Lanes lanes share a column.
template <int P, int Q, int Lanes>
struct MatinvGrid {};
struct MatinvAlone {};

// Partial pivoting whose interchanges are not wanted.
struct UnrecordedPivoting {
  __device__ __forceinline__ void record(int, int) const {}
};

template <int N, int P, int Q, int Lanes, class Team, class Matrix, class Work>
__device__ __forceinline__ int factor_and_invert(MatinvGrid<P, Q, Lanes>, Team team, Matrix a,
                                                 Work) {
  using T = typename Matrix::Value;
  constexpr int across = Team::size / Lanes;
  GridLu<Team, T, N, N, P, Q> grid(team, a);
  const int info = grid.factor(a, UnrecordedPivoting{});

  const auto lower = inverse_in_tile<N, Diagonal::unit, Lanes, across>(team, a);
  Tile<T, N, N, Lanes, across> x(team.rank);
  x.each([&](T& element, int r, int c) {
    element = r >= lower.first_row(c) ? lower.slot[r][c] : T(0);
  });
  solve_upper_upside_down<N>(a, x);
  team.sync();
  store_in_columns(team, x, a.rows_reversed(),
                   [&](int c) { return grid.order().origin[x.col(c)]; });
  return info;
}

template <class T>
__device__ __forceinline__ void swap_if(bool swaps, T& x, T& y) {
  const T held = x;
  x = swaps ? y : x;
  y = swaps ? held : y;
}

// A lone thread really exchanges its rows, and in the end its columns. It does so by selection,
// since a run-time index would send the matrix to local memory.
template <class T, int N>
struct LoneInverse {
  Tile<T, N, N, 1, 1> a{0};
  int partners[N], info = 0;

  template <int... k>
  __device__ __forceinline__ void run(Steps<k...>) {
    (eliminate<k>(), ...);
    (substitute_row<N - 1 - k>(), ...);
    (exchange_columns<N - 1 - k>(), ...);
  }

 private:
  // Once eliminated, column k makes room for that of inverse(L).
  template <int k>
  __device__ __forceinline__ void eliminate() {
    partners[k] = k;
    auto largest = key_of(pivot_size(a.slot[k][k]));
#pragma unroll
    for (int i = k + 1; i < N; ++i) {
      const auto key = key_of(pivot_size(a.slot[i][k]));
      if (key > largest) largest = key, partners[k] = i;
    }
    a.each([&](T& x, int i, int j) {
      if (i > k) swap_if(partners[k] == i, x, a.slot[k][j]);
    });
    if (largest == 0 && info == 0) info = k + 1;
    const Divisor<T> divisor(a.slot[k][k]);
#pragma unroll
    for (int i = k + 1; i < N; ++i) {
      const T multiplier = divisor.divide(a.slot[i][k]);
#pragma unroll
      for (int j = 0; j < N; ++j)
        a.slot[i][j] =
            j == k ? T(0) - multiplier : minus_product(a.slot[i][j], multiplier, a.slot[k][j]);
    }
  }

  template <int i>
  __device__ __forceinline__ void substitute_row() {
    const auto u = a;
    const Divisor<T> divisor(u.slot[i][i]);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      T rest = j < i ? a.slot[i][j] : T(j == i ? 1 : 0);
#pragma unroll
      for (int k = N - 1; k > i; --k) rest = minus_product(rest, u.slot[i][k], a.slot[k][j]);
      a.slot[i][j] = divisor.divide(rest);
    }
  }

  template <int k>
  __device__ __forceinline__ void exchange_columns() {
    a.each([&](T& x, int i, int j) {
      if (j > k) swap_if(partners[k] == j, x, a.slot[i][k]);
    });
  }
};

template <int N, class Team, class Matrix, class Work>
__device__ __forceinline__ int factor_and_invert(MatinvAlone, Team team, Matrix a, Work) {
  LoneInverse<typename Matrix::Value, N> inverse;
  inverse.a.load(team, a);
  inverse.run(StepsTo<N>{});
  inverse.a.store(team, a);
  return inverse.info;
}
