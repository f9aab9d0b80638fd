// bdsqr and bdsvd, and the general form of the SVD of a bidiagonal matrix.
#pragma once
#include "core/swizzled.cuh"
#include "svd/iteration.cuh"

// What the rotations of B = Q * S * P^T act on: U <- U * Q, C <- C * Q and V <- V * P. Each has
// the given number of rows, which may be 0. A lower B is the upper one with Q and P exchanged.
template <bool Lower, int URows, int CRows, int VRows, class U, class C, class V>
struct SingularFactors {
  static constexpr bool is_lower = Lower, is_empty = URows + CRows + VRows == 0;
  static constexpr int u_rows = URows, c_rows = CRows, v_rows = VRows;
  U u;
  C c;
  V v;
};

template <bool Lower, int URows, int CRows, int VRows, class U, class C, class V>
__device__ __forceinline__ auto singular_factors(U u, C c, V v) {
  return SingularFactors<Lower, URows, CRows, VRows, U, C, V>{
      u.row_range(0, URows), c.row_range(0, CRows), v.row_range(0, VRows)};
}

// `place` on the rows of z that match a member's rank.
template <class Team, class Z>
__device__ __forceinline__ void place_column(Team team, Z z, int i, int j, bool negated) {
  if (i == j && !negated) return;
#pragma unroll 1
  for (int row = team.rank; row < z.rows; row += Team::size) {
    const auto displaced = z(row, i), placed = z(row, j);
    z.set(row, j, displaced);
    z.set(row, i, negated ? -placed : placed);
  }
}

// Follows the iteration at once, in memory. Each member keeps to its own rows.
template <class Team, class Z>
struct FactorsInMemory {
  Team team;
  Z z;

  template <class R>
  __device__ __forceinline__ void rotate(int i, Rotation<R> left, Rotation<R> right) const {
    (Z::is_lower ? right : left).apply_to_columns(team, z.u, i, i + 1);
    (Z::is_lower ? right : left).apply_to_columns(team, z.c, i, i + 1);
    (Z::is_lower ? left : right).apply_to_columns(team, z.v, i, i + 1);
  }

  __device__ __forceinline__ void place(int i, int j, bool negated) const {
    place_column(team, z.u, i, j, false);
    place_column(team, z.c, i, j, false);
    place_column(team, z.v, i, j, negated);
  }
};

// A vector on which every member of a team does the same work, and that one of them writes.
template <class Team, class Vector>
struct InUnison : Vector {
  Team team;

  __device__ __forceinline__ void set(int i, typename Vector::Value value) const {
    team.sync();
    if (team.rank == 0) Vector::set(i, value);
    team.sync();
  }
};

template <class D, class E, class Factors>
__device__ __forceinline__ int iterate_to_the_end(D d, E e, Factors factors) {
  BidiagonalQr<D, E> qr(d, e);
  while (qr.advance()) qr.sweep(factors);
  return qr.finish(factors);
}

// Replaces d by the singular values of the bidiagonal matrix of order N, and updates z. The first
// member gets LAPACK's `info`, or N for Inf or NaN. Each schedule has an overload.
template <int N, class Team, class D, class E, class Z>
__device__ __forceinline__ int bidiagonal_svd(General, Team team, D d, E e, Z z) {
  const BidiagonalScale<typename D::Value> scale(bidiagonal_size(team, d, e));
  scale_bidiagonal(team, d, e, scale.forward);
  int info = N;
  if constexpr (Z::is_empty) {
    if (scale.is_finite && team.active && team.rank == 0)
      info = iterate_to_the_end(d, e, NoFactors{});
  } else if (scale.is_finite) {
    info = iterate_to_the_end(InUnison<Team, D>{d, team}, InUnison<Team, E>{e, team},
                              FactorsInMemory<Team, Z>{team, z});
  }
  team.sync();
  scale_bidiagonal(team, d, e, scale.back);
  return info;
}

template <int N, int Period, class Team, class D, class E, class Z>
__device__ __forceinline__ int bidiagonal_svd(SwizzledDiagonal<Period, General>, Team team, D d,
                                              E e, Z z) {
  const Swizzled<Period, D> swizzled{d};
  swizzled.exchange();
  const int info = bidiagonal_svd<N>(General{}, team, swizzled, e, z);
  swizzled.exchange();
  return info;
}

template <class Problem, class Schedule, class Team, class D, class E, class V, class U, class C,
          class Info>
__device__ __forceinline__ void bdsqr(Schedule schedule, Team team, D d, E e, V v, U u, C c,
                                      Info info) {
  constexpr bool lower = Problem::fill_mode == fill_mode::lower;
  const auto z = singular_factors<lower, Problem::nu, Problem::nc, Problem::nv>(u, c.transposed(),
                                                                                v.transposed());
  report(team, info, bidiagonal_svd<Problem::m_size>(schedule, team, d, e, z));
}

template <job Job, class Team, class Z>
__device__ __forceinline__ void start_vectors(Team team, Z z) {
  if constexpr (Job == job::all_vectors || Job == job::some_vectors)
    for_each_element(team, z, [&](int i, int j) { z.set(i, j, i == j); });
}

template <class Problem, class Schedule, class Team, class D, class E, class U, class Vt,
          class Info>
__device__ __forceinline__ void bdsvd(Schedule schedule, Team team, D d, E e, U u, Vt vt,
                                      Info info) {
  constexpr int N = Problem::m_size, u_rows = Problem::jobu == job::no_vectors ? 0 : N,
                v_rows = Problem::jobvt == job::no_vectors ? 0 : N;
  start_vectors<Problem::jobu>(team, u);
  start_vectors<Problem::jobvt>(team, vt);
  const auto z = singular_factors<false, u_rows, 0, v_rows>(u, u, vt.transposed());
  report(team, info, bidiagonal_svd<N>(schedule, team, d, e, z));
}
