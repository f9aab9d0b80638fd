// getrf, getrs, gesv and modified_lu, and the general form of the LU factorisation.
#pragma once
#include "core/pivot.cuh"
#include "core/spoil.cuh"
#include "triangular/substitute.cuh"

// The rules by which a factorisation comes by its pivots. `from(k)` is the rule for the trailing
// matrix that starts at (k, k).

// The diagonal as it is.
struct NoPivoting {
  static constexpr bool swaps = false, shifts = false;
  __device__ __forceinline__ NoPivoting from(int) const { return {}; }
};

// The largest entry of each column. `ipiv` counts rows from `origin`.
template <class Pivots>
struct PartialPivoting {
  static constexpr bool swaps = true, shifts = false;
  Pivots ipiv;
  int origin = 1;

  __device__ __forceinline__ PartialPivoting from(int k) const {
    return {ipiv.from(k, 0), origin + k};
  }
  __device__ __forceinline__ void record(int k, int row) const { ipiv.set(k, origin + row); }

  // Makes the first `count` interchanges in the rows of another matrix.
  template <class Team, class Matrix>
  __device__ __forceinline__ void repeat(Team team, Matrix b, int count) const {
    interchange_rows(team, b, *this, 0, count);
  }
  // Interchange k, counting from 1 in the trailing matrix.
  __device__ __forceinline__ unsigned operator()(int k) const {
    return unsigned(ipiv(k)) - origin + 1;
  }
};

// The diagonal, moved away from zero by one.
template <class Signs>
struct SignShifting {
  static constexpr bool swaps = false, shifts = true;
  Signs signs;

  __device__ __forceinline__ SignShifting from(int k) const { return {signs.from(k, 0)}; }

  template <class T>
  __device__ __forceinline__ T shifted(int k, T diagonal, bool records) const {
    const T sign = -copysign(Real<T>(1), real(diagonal));
    if (records) signs.set(k, sign);
    return diagonal - sign;
  }
};

// P * A = L * U in place, for at most M rows and N columns. Returns 0, or the 1-based column of the
// first zero pivot. As in LAPACK, the column below such a pivot is not divided, and work goes on.
// Each schedule has an overload.
template <int M, int N, class Team, class Matrix, class Rule>
__device__ __forceinline__ int lu(General, Team team, Matrix a, Rule rule) {
  using T = typename Matrix::Value;
  int info = 0;
#pragma unroll 1
  for (int k = 0; k < lesser(a.rows, a.cols); ++k) {
    if constexpr (Rule::swaps) {
      const int row = k + find_pivot(team, a.block(k, k, a.rows - k, 1)).index;
      if (team.rank == 0) rule.record(k, row);
      swap_rows(team, a, k, row);
    }
    if constexpr (Rule::shifts) {
      if (team.rank == 0) a.set(k, k, rule.shifted(k, a(k, k), true));
      team.sync();
    }
    const T pivot = a(k, k);
    const auto column = a.below_diagonal(k);
    if (!is_zero(pivot)) {
      const Divisor<T> divisor(pivot);
      transform(team, column, [&](T x) { return divisor.divide(x); });
    } else if (info == 0) {
      info = k + 1;
    }
    subtract_outer(team, a.trailing(k + 1), column, a.block(k, k + 1, 1, a.cols - k - 1));
  }
  return info;
}

// op(A)
template <transpose op, class Matrix>
__device__ __forceinline__ auto as_operator(Matrix a) {
  return a.template transposed<op != transpose::non_transposed>()
      .template conjugated<op == transpose::conj_transposed>();
}

// The most rows, and columns for a warp, that count as thin right-hand sides.
inline constexpr int max_thin_rows = 256, max_thin_columns = 4;

// Makes or undoes all interchanges in b, of at most N rows. Where that has few columns, each lane
// traces its rows back through them instead, so that no access to memory waits for another.
template <int N, bool Undo, class Team, class Rule, class B>
__device__ __forceinline__ void permute_sides(Team team, Rule rule, B b) {
  if constexpr (Team::lanes == warp_size && N <= max_thin_rows) {
    if (b.cols <= max_thin_columns * Team::warps) {
      constexpr int rows = ceil_div(N, warp_size);
      const int n = b.rows;
      int source[rows];
#pragma unroll
      for (int r = 0; r < rows; ++r) source[r] = lesser(r * warp_size + team.lane(), n - 1);
      if (team.active && team.warp < b.cols && n > 0) {
#pragma unroll 8
        for (int step = 0; step < n; ++step) {
          const int k = Undo ? step : n - 1 - step, partner = partner_of(rule, k, n);
#pragma unroll
          for (int r = 0; r < rows; ++r)
            source[r] = source[r] == k ? partner : source[r] == partner ? k : source[r];
        }
#pragma unroll 1
        for (int j = team.warp; j < b.cols; j += Team::warps) {
          typename B::Value held[rows];
#pragma unroll
          for (int r = 0; r < rows; ++r) held[r] = b(source[r], j);
          team.own_warp().sync();
#pragma unroll
          for (int r = 0, i = team.lane(); r < rows; ++r, i += warp_size)
            if (i < n) b.set(i, j, held[r]);
        }
      }
      return team.sync();
    }
  }
  interchange_rows<Undo>(team, b, rule, 0, b.rows);
}

// b <- inverse(op(A)) * b, where `a` holds the factors of A.
template <int N, transpose op, class Schedule, class Team, class A, class Rule, class B>
__device__ __forceinline__ void lu_solve(Schedule schedule, Team team, A a, Rule rule, B b) {
  constexpr bool flip = op != transpose::non_transposed;
  constexpr Diagonal lower = flip ? Diagonal::general : Diagonal::unit;
  constexpr Diagonal upper = flip ? Diagonal::unit : Diagonal::general;
  const auto factors = as_operator<op>(a);
  if constexpr (Rule::swaps && !flip) permute_sides<N, false>(team, rule, b);
  solve_triangular<N, false, lower>(schedule, team, factors, b);
  solve_triangular<N, true, upper>(schedule, team, factors, b);
  if constexpr (Rule::swaps && flip) permute_sides<N, true>(team, rule, b);
}

// Factors a and solves for the K columns of b, which is left alone if a pivot is zero.
template <int N, int K, transpose op, class Schedule, class Team, class A, class Rule, class B>
__device__ __forceinline__ int lu_and_solve(Schedule schedule, Team team, A a, Rule rule, B b) {
  const int info = lu<N, N>(schedule, team, a, rule);
  if (info == 0) lu_solve<N, op>(schedule, team, a, rule, b);
  return info;
}

// A cluster has its own overload.
template <class Team, class Info>
__device__ __forceinline__ void report_info(Team team, Info info, int value) {
  report(team, info, value);
}

template <class Problem, class Schedule, class Team, class A, class Info>
__device__ __forceinline__ void getrf_no_pivot(Schedule schedule, Team team, A a, Info info) {
  report_info(team, info, lu<Problem::m_size, Problem::n_size>(schedule, team, a, NoPivoting{}));
}

template <class Problem, class Schedule, class Team, class A, class Pivots, class Info>
__device__ __forceinline__ void getrf_partial_pivot(Schedule schedule, Team team, A a, Pivots ipiv,
                                                    Info info) {
  report_info(
      team, info,
      lu<Problem::m_size, Problem::n_size>(schedule, team, a, PartialPivoting<Pivots>{ipiv}));
}

template <class Problem, class Schedule, class Team, class A, class Signs>
__device__ __forceinline__ void modified_lu(Schedule schedule, Team team, A q, Signs s) {
  lu<Problem::m_size, Problem::n_size>(schedule, team, q, SignShifting<Signs>{s});
}

template <class Problem, class Schedule, class Team, class A, class B>
__device__ __forceinline__ void getrs_no_pivot(Schedule schedule, Team team, A a, B b) {
  lu_solve<Problem::m_size, Problem::transpose>(schedule, team, a, NoPivoting{}, b);
}

template <class Problem, class Schedule, class Team, class A, class Pivots, class B>
__device__ __forceinline__ void getrs_partial_pivot(Schedule schedule, Team team, A a, Pivots ipiv,
                                                    B b) {
  const int n = b.rows, stray = first_stray_pivot(team, ipiv, 0, n, n);
  lu_solve<Problem::m_size, Problem::transpose>(schedule, team, a, PartialPivoting<Pivots>{ipiv},
                                                b);
  spoil_if(team, stray < n, b);
}

template <class Problem, class Schedule, class Team, class A, class B, class Info>
__device__ __forceinline__ void gesv_no_pivot(Schedule schedule, Team team, A a, B b, Info info) {
  report_info(team, info,
              lu_and_solve<Problem::m_size, Problem::k_size, Problem::transpose>(schedule, team, a,
                                                                                 NoPivoting{}, b));
}

template <class Problem, class Schedule, class Team, class A, class Pivots, class B, class Info>
__device__ __forceinline__ void gesv_partial_pivot(Schedule schedule, Team team, A a, Pivots ipiv,
                                                   B b, Info info) {
  report_info(team, info,
              lu_and_solve<Problem::m_size, Problem::k_size, Problem::transpose>(
                  schedule, team, a, PartialPivoting<Pivots>{ipiv}, b));
}
