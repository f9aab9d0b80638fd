// The bidiagonal iteration with the rows of the factors in registers, and one text for all sweeps.
// In a team, one member runs a sweep and logs its rotations, and then every member turns its rows.
#pragma once
#include "core/tile.cuh"
#include "svd/bidiagonal.cuh"

// For one thread, or a team within a warp.
struct HeldFactors {};

// Follows the sort of the singular values, for columns that are moved once, as they are stored.
template <int N>
struct ColumnOrder {
  int column_at[N];
  int place_of[N];  // ~place for one that is negated

  template <class Team>
  __device__ __forceinline__ void clear(Team team) {
    for (int j = team.rank; j < N; j += Team::size) column_at[j] = place_of[j] = j;
    team.sync();
  }

  __device__ __forceinline__ void place(int i, int j, bool negated) {
    const int column = column_at[j];
    column_at[j] = column_at[i];
    place_of[column] = negated ? ~i : i;
  }
};

// A team's shared memory. Its size is an odd count of turns, which keeps the teams of a warp in
// different banks.
template <class R, int N>
struct SweepLog {
  struct alignas(2 * sizeof(R)) Turn {
    R c, s;
  };
  Turn left[N];
  union {
    Turn right[N];
    ColumnOrder<N> order;  // once the sweeps are over
  };
  R d[N], e[N];
  Turn padding[1 + N % 2];

  __device__ __forceinline__ void rotate(int i, Rotation<R> from_left, Rotation<R> from_right) {
    left[i] = {from_left.c, from_left.s};
    right[i] = {from_right.c, from_right.s};
  }
};

// Rows of a factor, which has none if it is not wanted.
template <class T, int Rows, int N, int Size>
struct HeldRows : Tile<T, greater(Rows, 1), N, Size, 1> {
  using Base = Tile<T, greater(Rows, 1), N, Size, 1>;
  static constexpr int count = ceil_div(Rows, Size);

  template <class Team, class Z>
  __device__ __forceinline__ HeldRows(Team team, Z z) : Base(team.rank) {
    if constexpr (Rows > 0) this->load(team, z);
  }

  template <class Turn>
  __device__ __forceinline__ void rotate([[maybe_unused]] int i, [[maybe_unused]] Turn turn) {
    if constexpr (Rows > 0) {
#pragma unroll
      for (int r = 0; r < count; ++r)
        Rotation<Real<T>>{turn.c, turn.s, 0}.apply(this->slot[r][i], this->slot[r][i + 1]);
    }
  }

  template <class Z>
  __device__ __forceinline__ void store_column([[maybe_unused]] int j, [[maybe_unused]] Z z,
                                               [[maybe_unused]] int place,
                                               [[maybe_unused]] Real<T> sign) {
    if constexpr (Rows > 0) {
      const auto own = z.from(this->p, place);
#pragma unroll
      for (int r = 0; r < count; ++r)
        if ((r + 1) * Size <= Rows || this->row(r) < Rows)
          own.set(r * Size, this->slot[r][j] * sign);
    }
  }
};

// Those of a SingularFactors type Z.
template <int N, int Size, class Z>
struct RowsOfFactors {
  using T = typename decltype(Z::u)::Value;
  HeldRows<T, Z::u_rows, N, Size> u;
  HeldRows<T, Z::c_rows, N, Size> c;
  HeldRows<T, Z::v_rows, N, Size> v;

  template <class Team>
  __device__ __forceinline__ RowsOfFactors(Team team, Z z)
      : u(team, z.u), c(team, z.c), v(team, z.v) {}

  template <class Turn>
  __device__ __forceinline__ void rotate(int i, Turn left, Turn right) {
    u.rotate(i, Z::is_lower ? right : left);
    c.rotate(i, Z::is_lower ? right : left);
    v.rotate(i, Z::is_lower ? left : right);
  }

  // Has the member that `leads` sort the values, and stores the columns in their order. Returns
  // `info` to that member.
  template <class Team, class Qr>
  __device__ __forceinline__ int finish(Team team, bool leads, Qr& qr, ColumnOrder<N>& order, Z z) {
    order.clear(team);
    const int info = leads ? qr.finish(order) : N;
    team.sync();
    if (!team.active) return info;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const int code = order.place_of[j], place = code < 0 ? ~code : code;
      u.store_column(j, z.u, place, 1);
      c.store_column(j, z.c, place, 1);
      v.store_column(j, z.v, place, code < 0 ? -1 : 1);
    }
    return info;
  }
};

template <int N, class Team, class D, class E, class Z>
__device__ __forceinline__ int iterate_alone(Team team, bool is_finite, D d, E e, Z z) {
  RowsOfFactors<N, 1, Z> rows(team, z);
  BidiagonalQr<D, E> qr(d, e);
#pragma unroll 1
  while (is_finite && qr.advance()) qr.template sweep<0, N - 1>(rows);
  ColumnOrder<N> order;
  return rows.finish(team, is_finite, qr, order, z);
}

template <int N, class Team, class D, class E, class Z>
__device__ __forceinline__ int iterate_with_log(Team team, bool is_finite, D d, E e, Z z) {
  using R = typename D::Value;
  auto& log = team.template shared<SweepLog<R, N>>();
  const auto near_d = matrix_at<R, false>(log.d, N, 1, N);
  const auto near_e = matrix_at<R, false>(log.e, N - 1, 1, N);
  copy(team, d, near_d);
  copy(team, e, near_e);
  RowsOfFactors<N, Team::size, Z> rows(team, z);
  const bool leads = team.active && is_finite && team.rank == 0;
  BidiagonalQr<View<R, R, false>, View<R, R, false>> qr(near_d, near_e);
#pragma unroll 1
  for (bool sweeps = leads;;) {
    sweeps = sweeps && qr.advance();
    if (!any_team_in_warp(team, sweeps)) break;
    if (sweeps) qr.sweep(log);
    team.sync();
    const int first = team.fetch(qr.lo, 0), end = team.fetch(sweeps ? qr.hi : 0, 0);
#pragma unroll
    for (int i = 0; i < N - 1; ++i) {
      if (i >= end) break;
      if (i >= first) rows.rotate(i, log.left[i], log.right[i]);
    }
    team.sync();
  }
  const int info = rows.finish(team, leads, qr, log.order, z);
  copy(team, near_d, d);
  copy(team, near_e, e);
  return info;
}

template <int N, class Team, class D, class E, class Z>
__device__ __forceinline__ int bidiagonal_svd(HeldFactors, Team team, D d, E e, Z z) {
  const BidiagonalScale<typename D::Value> scale(bidiagonal_size(team, d, e));
  scale_bidiagonal(team, d, e, scale.forward);
  int info;
  if constexpr (Team::size == 1)
    info = iterate_alone<N>(team, scale.is_finite, d, e, z);
  else
    info = iterate_with_log<N>(team, scale.is_finite, d, e, z);
  scale_bidiagonal(team, d, e, scale.back);
  return info;
}
