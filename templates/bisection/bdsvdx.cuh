// Selected singular values and vectors of a bidiagonal matrix B, from Golub and Kahan's tridiagonal
// form. Its eigenvalues are -s and s, and for an upper B its eigenvectors are (v1, u1, v2, u2,
// ...).
#pragma once
#include "core/workspace.cuh"
#include "bisection/inverse_iteration.cuh"
#include "bisection/sturm.cuh"
#include "core/ranking.cuh"

template <class D, class E>
struct GolubKahan {
  using R = typename D::Value;
  D d;
  E e;

  __device__ __forceinline__ int order() const { return 2 * d.rows; }
  __device__ __forceinline__ R diagonal(int) const { return 0; }
  __device__ __forceinline__ R beside(int i) const { return i & 1 ? e(i >> 1) : d(i >> 1); }
};

// The two halves of each eigenvector are orthonormalised apart. That makes it orthogonal to the
// vectors of -s too, and keeps U and V orthonormal where s is too small to be told from -s.
template <class Matrix, class S, class Z>
struct SingularVectors {
  using R = typename Matrix::R;
  Matrix t;
  S s;
  Z even, odd;

  struct Column {
    Z even, odd;
    int j;
    __device__ __forceinline__ R& operator()(int i) const {
      return *(i & 1 ? odd.address(i >> 1, j) : even.address(i >> 1, j));
    }
  };

  __device__ __forceinline__ InverseIteration<Matrix, Column> iteration(int j) const {
    return {ScaledBlock<Matrix>(t, 0, t.order()), s(j), Column{even, odd, j}, -1};
  }

  template <class Team, class Scratch>
  __device__ __forceinline__ void orthonormalise(Team team, int j, Scratch scratch) const {
    orthonormalise_column(team, even, j, scratch);
    orthonormalise_column(team, odd, j, scratch);
  }
};

template <class Problem, class Team, class D, class E, class R, class Count, class S, class Z,
          class Failures, class Work, class Info>
__device__ __forceinline__ void bdsvdx(General, Team team, D d, E e, Count nsv, S s, Z z,
                                       Failures ifail, R vl, R vu, int il, int iu, Work work,
                                       Info info) {
  using Matrix = GolubKahan<D, E>;
  const Matrix t{d, e};
  const int n = d.rows;
  const bool is_finite = magnitude_of(team, d, e).is_finite();

  // The n smallest eigenvalues are the singular values in their own order, negated.
  int first = 0, end = n;
  if constexpr (Problem::range == soldx::range::value)
    first = count_up_to(t, -vu), end = lesser(count_up_to(t, -vl), n);
  else if constexpr (Problem::range == soldx::range::index)
    first = greater(il, 1) - 1, end = lesser(iu, n);
  const int count = is_finite && end > first ? end - first : 0;
  report(team, nsv, count);

  if (count > 0) {
    const auto found = work.reals;
    const int blocks = find_eigenvalues<expected_values<Problem>>(
        team, t, first, end, R(0), [&](int j, R value, int) { found.set(j, value); });
#pragma unroll 1
    for (int j = team.rank; j < count; j += Team::size)
      s.set(blocks == 1 ? j : sorted_place(found, j, 0, count), found(j) < 0 ? -found(j) : 0);
    team.sync();
  }

  int failures = 0;
  if constexpr (Problem::job != soldx::job::no_vectors) {
    constexpr bool is_upper = Problem::fill_mode == soldx::fill_mode::upper;
    const Z u = z.row_range(0, n), v = z.row_range(n, n);
    const SingularVectors<Matrix, S, Z> vectors{t, s, is_upper ? v : u, is_upper ? u : v};
    failures = iterate_inversely(team, vectors, 2 * n, count, ifail, work.reals);
  }
  report(team, info, is_finite ? failures : 2 * n + 1);
}
