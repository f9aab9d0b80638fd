// The bidiagonal iteration with the rows of the factors in a team's registers. One member runs a
// sweep and logs its rotations, and then every member turns its rows.
#pragma once
#include "core/tile.cuh"
#include "svd/bidiagonal.cuh"

// For a team within a warp.
struct HeldFactors {};

// A team's shared memory, and the `Factors` of its iteration. Its size is an odd count of turns,
// which keeps the teams of a warp in different banks.
template <class R, int N>
struct SweepLog {
  struct alignas(2 * sizeof(R)) Turn {
    R c, s;
  };
  Turn left[N], right[N];
  R d[N], e[N];
  Turn padding[1 + N % 2];

  __device__ __forceinline__ void rotate(int i, Rotation<R> from_left, Rotation<R> from_right) {
    left[i] = {from_left.c, from_left.s};
    right[i] = {from_right.c, from_right.s};
  }

  // Once the sweeps are over, the turns hold the sort: which column is now at a place, and a
  // column's last place and sign.
  __device__ __forceinline__ R& column_at(int place) { return left[place].c; }
  __device__ __forceinline__ R& place_of(int column) { return right[column].c; }
  __device__ __forceinline__ R& sign_of(int column) { return right[column].s; }

  __device__ __forceinline__ void place(int i, int j, bool negated) {
    const int column = int(column_at(j));
    column_at(j) = column_at(i);
    place_of(column) = R(i), sign_of(column) = negated ? -1 : 1;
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

template <int N, class Team, class D, class E, class Z>
__device__ __forceinline__ int bidiagonal_svd(HeldFactors, Team team, D d, E e, Z z) {
  using R = typename D::Value;
  using T = typename decltype(z.u)::Value;
  auto& log = team.template shared<SweepLog<R, N>>();
  const auto near_d = matrix_at<R, false>(log.d, N, 1, N);
  const auto near_e = matrix_at<R, false>(log.e, N - 1, 1, N);
  const BidiagonalScale<R> scale(bidiagonal_size(team, d, e));
  copy(team, d, near_d);
  copy(team, e, near_e);
  scale_bidiagonal(team, near_d, near_e, scale.forward);
  HeldRows<T, Z::u_rows, N, Team::size> u(team, z.u);
  HeldRows<T, Z::c_rows, N, Team::size> c(team, z.c);
  HeldRows<T, Z::v_rows, N, Team::size> v(team, z.v);

  const bool leads = team.active && scale.is_finite && team.rank == 0;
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
      if (i < first) continue;
      const auto left = log.left[i], right = log.right[i];
      u.rotate(i, Z::is_lower ? right : left);
      c.rotate(i, Z::is_lower ? right : left);
      v.rotate(i, Z::is_lower ? left : right);
    }
    team.sync();
  }

#pragma unroll 1
  for (int j = team.rank; j < N; j += Team::size)
    log.column_at(j) = log.place_of(j) = R(j), log.sign_of(j) = 1;
  team.sync();
  const int info = leads ? qr.finish(log) : N;
  team.sync();
  if (team.active) {
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const int place = int(log.place_of(j));
      u.store_column(j, z.u, place, 1);
      c.store_column(j, z.c, place, 1);
      v.store_column(j, z.v, place, log.sign_of(j));
    }
  }
  scale_bidiagonal(team, near_d, near_e, scale.back);
  copy(team, near_d, d);
  copy(team, near_e, e);
  return info;
}
