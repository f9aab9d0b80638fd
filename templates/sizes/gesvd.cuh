// gesvd under RuntimeSize, where a problem may be tall or wide whatever its bounds are.
#pragma once
#include "sizes/any_size.cuh"
#include "svd/gesvd.cuh"

// As tall_svd, for a matrix of at most Svd's size.
template <class Svd, class Team, class A, class S, class U, class Vt, class Work>
__device__ __forceinline__ int any_tall_svd(Team team, A a, S s, U given_u, Vt vt, Work work) {
  const auto u = Svd::left(a, given_u);
  const auto v = Svd::right(a, vt);
  const int n = a.cols;
  if (n == 0) {
    for_each_element(team, u, [&](int i, int j) { u.set(i, j, typename A::Value(i == j)); });
    return 0;
  }
  const auto out = reduction_into(work.d.row_range(0, n), work.e.row_range(0, n - 1),
                                  work.taus.block(0, 0, n, 1), work.taus.block(0, 1, n, 1));
  const auto back =
      bidiagonalise_scaled<Svd::m, Svd::n, Svd::has_vectors>(General{}, team, a, a, out);
  form_both_factors<Svd>(General{}, team, a, out, u, v);
  const decltype(rotated_factors<Svd>(u, v)) z{u.col_range(0, n), u.row_range(0, 0), v};
  const int info = bidiagonal_svd<Svd::n>(General{}, team, out.d, out.e, z);
  for_each_element(team, s, [&](int i, int) { s.set(i, out.d(i) * back); });
  return lesser(info, n);
}

template <class Problem, class Team, class A, class S, class U, class Vt, class Work, class Info>
__device__ __forceinline__ void gesvd(AnySize, Team team, A a, S s, U u, Vt vt, Work work,
                                      Info info) {
  constexpr int M = Problem::m_size, N = Problem::n_size, R = lesser(M, N);
  using Tall = TallSvd<M, R, Problem::jobu, Problem::jobvt>;
  using Wide = TallSvd<N, R, Problem::jobvt, Problem::jobu>;
  report(team, info,
         a.rows >= a.cols
             ? any_tall_svd<Tall>(team, a, s, u, vt, work)
             : any_tall_svd<Wide>(team, a.transposed(), s, vt.transposed(), u.transposed(), work));
}
