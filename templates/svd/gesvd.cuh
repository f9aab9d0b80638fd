// gesvd: reduce to bidiagonal form, form the factors, and iterate.
#pragma once
#include "core/reals.cuh"
#include "core/workspace.cuh"
#include "svd/bidiagonal.cuh"
#include "svd/bisection.cuh"
#include "svd/factors.cuh"
#include "svd/reduce.cuh"

// A schedule for each phase.
template <class Reducing, class Forming, class Iterating>
struct SvdPhases {};

// An M x N problem with M >= N, and the Jobs of its two sides.
template <int M, int N, job Left, job Right>
struct TallSvd {
  static constexpr int m = M, n = N;
  static constexpr bool has_left = Left != job::no_vectors, has_right = Right != job::no_vectors;
  static constexpr bool has_vectors = has_left || has_right;
  static constexpr bool left_overwrites = Left == job::overwrite_vectors;
  static constexpr bool right_overwrites = Right == job::overwrite_vectors;
  static constexpr int left_cols = Left == job::all_vectors ? M : N;

  template <class A, class U>
  static __device__ __forceinline__ auto left([[maybe_unused]] A a, [[maybe_unused]] U u) {
    if constexpr (left_overwrites)
      return a;
    else
      return u;
  }

  template <class A, class Vt>
  static __device__ __forceinline__ auto right([[maybe_unused]] A a, [[maybe_unused]] Vt vt) {
    if constexpr (right_overwrites)
      return a.row_range(0, a.cols).adjoint();
    else
      return vt.adjoint();
  }
};

// Reduces A under its ReductionScale, and returns the factor that undoes the scaling.
// The reflectors are left in A if Stores. Each schedule has an overload.
template <int M, int N, bool Stores, class Team, class A, class Out>
__device__ __forceinline__ auto bidiagonalise_scaled(General, Team team, A a, A, Out out) {
  using T = typename A::Value;
  Magnitude<Real<T>> size;
  for_each_element(team, a, [&](int i, int j) { size.include(a(i, j)); });
  size.share(team);
  const ReductionScale<Real<T>> scale(size);
  transform(team, a, [&](T x) { return x * scale.forward; });
  bidiagonalise<M, N>(General{}, team, a, out);
  return scale.back;
}

// A side that overwrites A comes last.
template <class Svd, class Schedule, class Team, class A, class Out, class U, class V>
__device__ __forceinline__ void form_both_factors([[maybe_unused]] Schedule schedule,
                                                  [[maybe_unused]] Team team, [[maybe_unused]] A a,
                                                  [[maybe_unused]] Out out, [[maybe_unused]] U u,
                                                  [[maybe_unused]] V v) {
  if constexpr (Svd::has_right && !Svd::right_overwrites)
    form_offset_q<Svd::n>(schedule, team, a.adjoint(), out.taup, v);
  if constexpr (Svd::has_left) {
    if constexpr (!Svd::left_overwrites) move_tails<0>(team, a, u, a.cols);
    form_q<Svd::m, Svd::n>(schedule, team, u, out.tauq);
  }
  if constexpr (Svd::right_overwrites) form_offset_q<Svd::n>(schedule, team, v, out.taup, v);
}

template <class Svd, class U, class V>
__device__ __forceinline__ auto rotated_factors(U u, V v) {
  return singular_factors<false, Svd::has_left * Svd::m, 0, Svd::has_right * Svd::n>(
      u.col_range(0, Svd::n), u, v);
}

// Forms the factors that are wanted, and diagonalises.
template <class Svd, class Forming, class Team, class A, class Out, class U, class V, class Work>
__device__ __forceinline__ int iterate_on_factors(Forming forming, General, Team team, A a, Out out,
                                                  U u, V v, Work) {
  form_both_factors<Svd>(forming, team, a, out, u, v);
  return bidiagonal_svd<Svd::n>(General{}, team, out.d, out.e, rotated_factors<Svd>(u, v));
}

// A = U * S * V^H.
template <class Svd, class Reducing, class Forming, class Iterating, class Team, class A, class S,
          class U, class V, class Work>
__device__ __forceinline__ int tall_svd(SvdPhases<Reducing, Forming, Iterating>, Team team, A a,
                                        S s, [[maybe_unused]] U u, [[maybe_unused]] V v,
                                        Work work) {
  using R = typename S::Value;
  constexpr int N = Svd::n;
  const auto d = work.d, e = work.e;
  const auto tauq = work.taus.col_range(0, 1), taup = work.taus.col_range(1, 1);
  const auto out = reduction_into(d, e.row_range(0, N - 1), tauq, taup);
  const R back = bidiagonalise_scaled<Svd::m, N, Svd::has_vectors>(Reducing{}, team, a, a, out);
  if constexpr (same_type<Iterating, Bisected>) {
    R* const in_place_of_taus = real_parts(work.taus).data;
    return bisect_singular_values<N>(team, out.d, out.e, s, back, in_place_of_taus);
  } else {
    const int info = iterate_on_factors<Svd>(Forming{}, Iterating{}, team, a, out, u, v, work);
    for_each_element(team, s, [&](int i, int) { s.set(i, d(i) * back); });
    return info;
  }
}

template <class Svd, class Team, class... Arguments>
__device__ __forceinline__ int tall_svd(General, Team team, Arguments... arguments) {
  using Iterating = Either<Svd::has_vectors || Team::size == 1, General, Bisected>;
  return tall_svd<Svd>(SvdPhases<General, General, Iterating>{}, team, arguments...);
}

// Transposing a wide A = U * S * VT exchanges the roles of U and VT.
template <class Problem, class Schedule, class Team, class A, class S, class U, class Vt,
          class Work, class Info>
__device__ __forceinline__ void gesvd(Schedule schedule, Team team, A a, S s, U u, Vt vt, Work work,
                                      Info info) {
  constexpr int M = Problem::m_size, N = Problem::n_size;
  if constexpr (M >= N) {
    using Svd = TallSvd<M, N, Problem::jobu, Problem::jobvt>;
    report(team, info,
           tall_svd<Svd>(schedule, team, a, s, Svd::left(a, u), Svd::right(a, vt), work));
  } else {
    using Svd = TallSvd<N, M, Problem::jobvt, Problem::jobu>;
    const auto tall = a.transposed();
    report(team, info,
           tall_svd<Svd>(schedule, team, tall, s, Svd::left(tall, vt.transposed()),
                         Svd::right(tall, u.transposed()), work));
  }
}
