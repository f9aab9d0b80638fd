// gebrd and labrd, and the general form of the reduction to a real bidiagonal matrix.
//
// A reflector from the right is one from the left of A^H, which leaves its conjugate in a row of A
// as LAPACK does. A wide matrix is the adjoint of a tall one, with Q and P exchanged.
#pragma once
#include "householder/reflector.cuh"

// The results of a reduction that do not lie in the matrix.
template <class D, class E, class Left, class Right>
struct Reduction {
  D d;
  E e;
  Left tauq;
  Right taup;
};

template <class D, class E, class Left, class Right>
__device__ __forceinline__ auto reduction_into(D d, E e, Left tauq, Right taup) {
  return Reduction<D, E, Left, Right>{d, e, tauq, taup};
}

// Reflects the first column of `a` onto its first entry, and the other columns with it.
template <bool IsLong, class Team, class A, class Beta, class Tau>
__device__ __forceinline__ void reflect_first_column(Team team, A a, Beta beta, Tau tau) {
  const auto factor = reflect_column<IsLong>(team, a.col_range(0, 1));
  report(team, beta, real(a(0, 0)));
  report(team, tau, factor);
  apply_reflector<IsLong>(team, a.below_diagonal(0), conj(factor), a.from(0, 1));
}

// A = Q * B * P^H in place, in LAPACK's form, for M >= N. Each schedule has an overload.
template <int M, int N, class Team, class A, class Out>
__device__ __forceinline__ void bidiagonalise(General, Team team, A a, Out out) {
#pragma unroll 1
  for (int k = 0; k < a.cols; ++k) {
    reflect_first_column<is_long_for<Team>(M)>(team, a.trailing(k), out.d.from(k, 0),
                                               out.tauq.from(k, 0));
    if (k + 1 < a.cols)
      reflect_first_column<is_long_for<Team>(N)>(team, a.from(k, k + 1).adjoint(), out.e.from(k, 0),
                                                 out.taup.from(k, 0));
  }
  report(team, out.taup.from(a.cols - 1, 0), 0);
  team.sync();
}

template <class Problem, class Schedule, class Team, class A, class D, class E, class Q, class P>
__device__ __forceinline__ void gebrd(Schedule schedule, Team team, A a, D d, E e, Q tauq, P taup) {
  constexpr int M = Problem::m_size, N = Problem::n_size;
  if constexpr (M >= N)
    bidiagonalise<M, N>(schedule, team, a, reduction_into(d, e, tauq, taup));
  else
    bidiagonalise<N, M>(schedule, team, a.adjoint(), reduction_into(d, e, taup, tauq));
}

// y <- factor * A * x, or y plus that if `adds`.
template <class Team, class Y, class T, class A, class X>
__device__ __forceinline__ void add_matrix_vector(Team team, bool adds, Y y, T factor, A a, X x) {
#pragma unroll 1
  for (int i = team.rank; i < y.rows; i += Team::size) {
    T sum = T(0);
#pragma unroll 4
    for (int j = 0; j < a.cols; ++j) sum = minus_product(sum, a(i, j), x(j));
    y.set(i, minus_product(adds ? y(i) : T(0), factor, sum));
  }
  team.sync();
}

// One reflector of a panel whose updates A - V * Y^H - X * U^H are put off. It brings column j up
// to date from row `top`, reflects it, and makes column j of Y, whose head serves as scratch.
template <class Team, class A, class X, class Y, class Beta, class Tau>
__device__ __forceinline__ void reflect_in_panel(Team team, A a, X x, Y y, int top, int j,
                                                 Beta beta, Tau tau) {
  using T = typename A::Value;
  const int length = a.rows - top, rest = a.cols - j - 1;
  const auto v = a.block(top, j, length, 1);
  const auto earlier_v = a.block(top, 0, length, j);
  const auto earlier_x = x.block(top, 0, length, top);
  add_matrix_vector(team, true, v, T(-1), earlier_v, y.block(j, 0, 1, j).adjoint());
  add_matrix_vector(team, true, v, T(-1), earlier_x, a.block(0, j, top, 1));
  const auto h = make_reflector(team, v(0), v.row_range(1, length - 1));
  report(team, beta.from(j, 0), h.beta);
  report(team, tau.from(j, 0), h.tau);
  report(team, v, rest > 0 || top > j ? T(1) : T(h.beta));
  team.sync();

  const auto own = y.block(j + 1, j, rest, 1), head = y.block(0, j, j + 1, 1);
  add_matrix_vector(team, false, own, h.tau, a.from(top, j + 1).adjoint(), v);
  add_matrix_vector(team, false, head.row_range(0, j), h.tau, earlier_v.adjoint(), v);
  add_matrix_vector(team, true, own, T(-1), y.block(j + 1, 0, rest, j), head);
  add_matrix_vector(team, false, head.row_range(0, top), h.tau, earlier_x.adjoint(), v);
  add_matrix_vector(team, true, own, T(-1), a.block(0, j + 1, top, rest).adjoint(), head);
  for_each_element(team, head, [&](int i, int) { head.set(i, T(0)); });
}

template <class Team, class A, class X, class Y, class Out>
__device__ __forceinline__ void reduce_panel(Team team, A a, X x, Y y, Out out) {
#pragma unroll 1
  for (int k = 0; k < out.d.rows; ++k) {
    reflect_in_panel(team, a, x, y, k, k, out.d, out.tauq);
    if (k + 1 < a.cols) {
      reflect_in_panel(team, a.adjoint(), y, x, k + 1, k, out.e, out.taup);
    } else {
      report(team, out.e.from(k, 0), 0);
      report(team, out.taup.from(k, 0), 0);
      for_each_element(team, x.col_range(k, 1), [&](int i, int) { x.set(i, k, 0); });
    }
  }
}

template <class Problem, class Team, class A, class D, class E, class Q, class P, class X, class Y>
__device__ __forceinline__ void labrd(General, Team team, A a, D d, E e, Q tauq, P taup, X x, Y y) {
  if constexpr (Problem::m_size >= Problem::n_size)
    reduce_panel(team, a, x, y, reduction_into(d, e, tauq, taup));
  else
    reduce_panel(team, a.adjoint(), y, x, reduction_into(d, e, taup, tauq));
}
