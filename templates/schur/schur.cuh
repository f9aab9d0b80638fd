// gehrd, hseqr, gees and geev. All work in place, for any team, and teams may share a warp.
#pragma once
#include "core/workspace.cuh"
#include "schur/blocks.cuh"
#include "schur/francis.cuh"
#include "schur/hessenberg.cuh"
#include "schur/residuals.cuh"

// One thread reduces and iterates in its registers, with at most one basis.
struct HeldSchur {};

template <bool IsWhole, bool Reduces, class Walk, class H, class Right, class Left, class R>
__device__ __forceinline__ int walk_to_schur(Walk walk, H h, Right right, Left left, R size) {
  if constexpr (Reduces) reduce_to_hessenberg(walk, h, right, left, [](int, typename H::Value) {});
  clear_below_subdiagonal(walk, h);
  const int info = francis_iteration<IsWhole>(walk, h, right, left, size);
  standardise_blocks<IsWhole>(walk, h, right, left, info == 0);
  return info;
}

// Room in registers for copies of a matrix and of its basis.
template <int N, class A, class Z>
struct HeldMatrices {
  using T = typename A::Value;
  T of_a[N * N], of_z[is_basis<Z> ? N * N : 1];

  __device__ __forceinline__ auto h() { return matrix_at<T, false>(of_a, N, N, N); }
  __device__ __forceinline__ auto z() {
    return basis_if<is_basis<Z>>(matrix_at<T, false>(of_z, N, N, N));
  }

  template <class From, class To>
  __device__ __forceinline__ void move([[maybe_unused]] From from, [[maybe_unused]] To to) {
    if constexpr (is_basis<From>) {
#pragma unroll
      for (int at = 0; at < N * N; ++at) to.set(at % N, at / N, from(at % N, at / N));
    }
  }
};

// h <- its Schur form, by a unitary matrix that multiplies the bases. Unless IsWhole, only the
// blocks on its diagonal have meaning. Unless Reduces, h is Hessenberg. Returns `info`.
template <int N, bool IsWhole, bool Reduces, class Team, class H, class Right, class Left, class R>
__device__ __forceinline__ int to_schur(General, Team team, H h, Right right, Left left, R size) {
  return walk_to_schur<IsWhole, Reduces>(Walker<N, Team>{team}, h, right, left, size);
}

template <int N, bool IsWhole, bool Reduces, class Team, class H, class Right, class R>
__device__ __forceinline__ int to_schur(HeldSchur, Team, H h, Right right, NoBasis, R size) {
  HeldMatrices<N, H, Right> held;
  held.move(h, held.h()), held.move(right, held.z());
  const int info =
      walk_to_schur<IsWhole, Reduces>(Walker<N, Team, true>{}, held.h(), held.z(), NoBasis{}, size);
  held.move(held.h(), h), held.move(held.z(), right);
  return info;
}

// The power of two that takes a matrix into SchurRange.
template <class R>
struct SchurScale {
  R up, down, size;  // `size` is that of the scaled matrix, or NaN if it is not finite

  template <class Team, class A>
  __device__ __forceinline__ SchurScale(Team team, A a, int depth) {
    const auto magnitude = magnitude_to_depth(team, a, depth);
    up = fmin(magnitude.to_unit() * SchurRange<R>::lift, 4 / SafeRange<R>::tiny);
    down = 1 / up, size = magnitude.from_unit() * up;
    transform(team, a, [&](typename A::Value x) { return x * up; });
  }
};

template <class Team, class Z>
__device__ __forceinline__ void start_basis(Team team, [[maybe_unused]] Z z) {
  if constexpr (is_basis<Z>)
    for_each_element(team, z, [&](int i, int j) { z.set(i, j, typename Z::Value(i == j)); });
}

template <int N, bool Reduces, class Schedule, class Team, class A, class W, class Z>
__device__ __forceinline__ int decompose_schur(Schedule schedule, Team team, A a, W w, Z z) {
  using T = typename A::Value;
  const SchurScale<Real<T>> scale(team, a, Reduces ? N : 1);
  const int info = to_schur<N, true, Reduces>(schedule, team, a, z, NoBasis{}, scale.size);
  for_each_element(team, a, [&](int i, int j) {
    T entry = a(i, j) * scale.down;
    if constexpr (!is_complex<T>)  // a block of order 2 must stay in standard form
      entry = j == i + 1 ? kept_nonzero(entry, a(i, j)) : entry;
    a.set(i, j, entry);
  });
  read_eigenvalues(Walker<N, Team>{team}, a, w, info == 0);
  return info;
}

template <class Problem, class Schedule, class Team, class A, class Tau>
__device__ __forceinline__ void gehrd(Schedule, Team team, A a, Tau tau) {
  using T = typename A::Value;
  constexpr int n = Problem::m_size;
  if constexpr (n > 1 && !is_complex<T>) report(team, tau.from(n - 2, 0), T(0));
  const auto keep = [&](int k, T factor) { report(team, tau.from(k, 0), factor); };
  if constexpr (same_type<Schedule, HeldSchur>) {
    HeldMatrices<n, A, NoBasis> held;
    held.move(a, held.h());
    reduce_to_hessenberg(Walker<n, Team, true>{}, held.h(), NoBasis{}, NoBasis{}, keep);
    held.move(held.h(), a);
  } else {
    reduce_to_hessenberg(Walker<n, Team>{team}, a, NoBasis{}, NoBasis{}, keep);
  }
}

template <class Problem, class Schedule, class Team, class H, class W, class Z, class Info>
__device__ __forceinline__ void hseqr(Schedule schedule, Team team, H h, W w, Z z, Info info) {
  start_basis(team, basis_if<Problem::job == job::all_vectors>(z));
  const auto basis = basis_if<Problem::job != job::no_vectors>(z);
  report(team, info, decompose_schur<Problem::m_size, false>(schedule, team, h, w, basis));
}

template <class Problem, class Schedule, class Team, class A, class W, class Z, class Info>
__device__ __forceinline__ void gees(Schedule schedule, Team team, A a, W w, Z vs, Info info) {
  constexpr int n = Problem::m_size;
  const auto basis = basis_if<Problem::job != job::no_vectors>(vs);
  start_basis(team, basis);
  isolate_eigenvalues(Walker<n, Team>{team}, a, basis, NoBasis{});
  report(team, info, decompose_schur<n, true>(schedule, team, a, w, basis));
}

template <class Problem, class Schedule, class Team, class A, class W, class Vl, class Vr,
          class Work, class Info>
__device__ __forceinline__ void geev(Schedule schedule, Team team, A a, W w, Vl vl, Vr vr,
                                     [[maybe_unused]] Work work, Info info) {
  using R = Real<typename A::Value>;
  constexpr int n = Problem::m_size;
  constexpr bool has_left = Problem::jobu != job::no_vectors;
  constexpr bool has_right = Problem::jobvt != job::no_vectors;
  const Walker<n, Team> walk{team};
  const auto left = basis_if<has_left>(vl);
  const auto right = basis_if<has_right>(vr);
  start_basis(team, left), start_basis(team, right);
  balance_norms(walk, a, isolate_eigenvalues(walk, a, right, left), right, left, w);
  const bool is_doubtful = (has_left || has_right) && may_spoil_vectors(walk, w);
  [[maybe_unused]] const auto doubtful = walk.only_if(is_doubtful);
  if constexpr (has_left || has_right) {
    if (any_team_in_warp(team, is_doubtful)) {
      if constexpr (has_right)
        undo_balancing(doubtful, a, vr, w, work.original);
      else
        undo_balancing(doubtful, a, vl, w, work.original);
    }
  }
  const SchurScale<R> scale(team, a, n);
  int status;
  if constexpr (has_right)
    status = to_schur<n, true, true>(schedule, team, a, right, left, scale.size);
  else
    status = to_schur<n, has_left, true>(schedule, team, a, left, right, scale.size);
  read_eigenvalues(walk, a, w, status == 0);
  if constexpr (has_right) {
    multiply_by_eigenvectors(walk, a, w, vr);
    normalise_eigenvectors(walk, w, vr);
  }
  if constexpr (has_left) {
    // They are the right ones of the adjoint, which is a Schur form when read backwards. That
    // exchanges the parts of a real pair, and so gives a multiple of its conjugate, as is needed.
    multiply_by_eigenvectors(walk, a.adjoint().reversed(), w.conjugated().rows_reversed(),
                             vl.transposed().rows_reversed().transposed());
    normalise_eigenvectors(walk, w, vl);
  }
  // The imaginary parts mark the pairs among real vectors, so none may underflow to 0.
  transform(team, w, [&](Complex<R> x) {
    const Complex<R> value = x * scale.down;
    return is_complex<typename A::Value> ? value
                                         : Complex<R>(value.re, kept_nonzero(value.im, x.im));
  });
  if constexpr (has_left || has_right) {
    if (any_team_in_warp(team, is_doubtful)) {
      const ComplexParts<A, decltype(work.imaginary)> factors{a, work.imaginary};
      if constexpr (has_right) mend_eigenvectors<false>(doubtful, work.original, w, vr, factors);
      if constexpr (has_left)
        mend_eigenvectors<true>(doubtful, work.original.adjoint(), w, vl, factors);
    }
  }
  report(team, info, status);
}
