// A tridiagonal solve that reads each element once, and keeps a lane's run in registers.
#pragma once
#include "tridiagonal/elimination.cuh"

// P lanes share a system. Each takes a run of R rows, with C right-hand sides at a time.
template <int P, int R, int C>
struct Runs {};

template <int P, int R, int C, class Team, class Matrix, class B>
__device__ __forceinline__ int solve_tridiagonal(Runs<P, R, C>, Team team, Matrix a, B b) {
  using T = typename B::Value;
  using Swept = Equation<T, C>;
  constexpr int N = Matrix::order;
  const int p = unsigned(team.rank) % P, first = p * R;

  return for_each_column_group<N, P, C>(team, b, [&](B x, int& failure) {
    // All loads start before the first division, whose slow path they could not be moved across.
    Row<T, C> rows[R];
#pragma unroll
    for (int r = 0; r < R; ++r) rows[r] = a.template row<C>(first, r, x);

    Swept swept[R];
#pragma unroll
    for (int r = 0; r < R; ++r) {
      if (r > 0) rows[r].eliminate_earlier(swept[r - 1]);
      swept[r] = rows[r].normalised(first + r, failure);
    }

    if constexpr (P > 1) {
      Swept head = swept[0];
#pragma unroll
      for (int r = 1; r < R - 1; ++r) head.substitute_later(swept[r]);
      swept[R - 1] = join_runs<P, R == 1>(p, head, swept[R - 1], first + R - 1, failure);
    }

#pragma unroll
    for (int c = 0; c < C; ++c) {
      T solved = swept[R - 1].value[c];
      const T earlier = R > 1 ? shuffle<P>(solved, p + P - 1) : solved;
#pragma unroll
      for (int r = R - 1; r >= 0; --r) {
        if (r < R - 1) {
          T value = swept[r].value[c];
          if constexpr (P > 1) value = minus_product(value, swept[r].before, earlier);
          solved = minus_product(value, swept[r].after, solved);
        }
        if (first < N - r && c < x.cols) x.from(first, 0).set(r, c, solved);
      }
    }
  });
}
