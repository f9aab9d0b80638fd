// QR with the whole matrix in the registers of a P x Q grid of threads.
//
// A column is handed round before its norm is known, so that the products with it overlap the
// square root, and no step tests the range. That is right only for data of moderate size. A team
// that meets any other stores nothing, and starts again on the general schedule.
#pragma once
#include "core/moderate.cuh"
#include "qr/alone.cuh"
#include "qr/exchange.cuh"
#include "qr/least_squares.cuh"

// Shared sends columns through shared memory and not by shuffles. Whatever has no overload for
// this schedule runs on the general one.
template <int P, int Q, bool Shared>
struct QrTile : General {};

// What a thread keeps of the reflector of its own column until that column is scaled. The vector
// is `head` followed by the column's entries below the diagonal. A head of 0 means H = I.
template <class T>
struct PendingReflector {
  T head = T(0);
  Real<T> beta = 1;
};

// Whether each of this thread's columns is zero or of moderate size. Reflectors keep it so.
template <class Tile>
__device__ __forceinline__ bool has_moderate_columns(const Tile& a) {
  using R = Real<typename Tile::Value>;
  bool moderate = true;
#pragma unroll
  for (int c = 0; c < Tile::cols; ++c) {
    R size = 0;
#pragma unroll
    for (int r = 0; r < Tile::rows; ++r) {
      size += fabs(real(a.slot[r][c]));
      if constexpr (is_complex<typename Tile::Value>) size += fabs(imag(a.slot[r][c]));
    }
    size = reduce_lanes<Tile::grid_rows>(size, Sum{});
    moderate &= (size == 0) | ((size >= Moderate<R>::least) & (size <= Moderate<R>::most));
  }
  return moderate;
}

// Makes the reflector of column k, whose diagonal entry is in slot (kr, kc), and applies it to the
// columns on its right.
template <bool Shared, int kr, int kc, class Team, class Tile, class T>
__device__ __forceinline__ void reflect_in_tile(Team team, Tile& a, int k,
                                                PendingReflector<T>& own) {
  using R = Real<T>;
  constexpr int P = Tile::grid_rows, Q = Tile::grid_cols, next = kc + (Q == 1);
  const int kp = k - kr * P, kq = k - kc * Q;
  T u[Tile::rows], product[Tile::cols];
  spread_rows<Shared, kc, kr, Tile::rows>(team, a, k, u);
  const T alpha = shuffle<P>(u[kr], kp);
  if (P == 1 || a.p <= kp) u[kr] = T(0);

#pragma unroll
  for (int c = kc; c < Tile::cols; ++c) {
    product[c] = T(0);
#pragma unroll
    for (int r = kr + 1; r < Tile::rows; ++r)
      product[c] = minus_product(product[c], -conj(u[r]), a.slot[r][c]);
  }

  // The owners of column k have just summed its squares. Other warps do so for themselves.
  R tail = Team::warps == 1 ? real(product[kc]) : 0;
#pragma unroll
  for (int r = kr + (P == 1); r < (Team::warps == 1 ? kr + 1 : Tile::rows); ++r)
    tail = plus_square(tail, u[r]);
  tail = reduce_lanes<P>(tail, Sum{});
  if constexpr (Team::warps == 1 && Q > 1) tail = shuffle<P * Q>(tail, kq * P);

  // `tiny` keeps the root of a zero column finite, and is lost in any moderate one.
  const R beta = -copysign(quick_root(plus_square(SafeRange<R>::tiny, alpha) + tail), real(alpha));
  const T head = alpha - T(beta);
  const bool reflects = tail != 0 || imag(alpha) != 0;
  if (reflects && a.q == kq) own = {head, beta};
  if (a.p == kp) u[kr] = head;

  // H^H = I + weight * u * u^H
  const T weight = is_complex<T> ? quick_reciprocal(head) * quick_reciprocal(beta)
                                 : quick_reciprocal(head * beta);
#pragma unroll
  for (int c = next; c < Tile::cols; ++c)
    product[c] = minus_product(product[c], -conj(u[kr]), a.slot[kr][c]);
  scaled_sums<P, Tile::cols - next>(product + next, reflects ? weight : T(0), a.p);
  if (Q > 1 && a.q <= kq) product[kc] = T(0);
#pragma unroll
  for (int c = next; c < Tile::cols; ++c) {
#pragma unroll
    for (int r = kr; r < Tile::rows; ++r)
      a.slot[r][c] = minus_product(a.slot[r][c], -u[r], product[c]);
  }
}

// Puts this thread's column of slot column kc in LAPACK's form. Returns false if what was left of
// that column was too small for its squares.
template <int kc, class Team, class Tile, class T, class Tau>
__device__ __forceinline__ bool finish_reflector(Team team, Tile& a, PendingReflector<T> own,
                                                 Tau tau) {
  constexpr int P = Tile::grid_rows, Q = Tile::grid_cols;
  const bool is_wanted = a.q < tau.rows - kc * Q, reflects = !is_zero(own.head);
  const T factor = reflects ? quick_reciprocal(own.head) : T(1);
  bool has_tail = false;
#pragma unroll
  for (int r = Tile::diagonal_row(kc); r < Tile::rows; ++r) {
    T& x = a.slot[r][kc];
    if (r >= Tile::diagonal_end(kc) || a.p - a.q > kc * Q - r * P) {
      has_tail |= !is_zero(x);
      x = x * factor;
    } else if (reflects && a.p - a.q == kc * Q - r * P) {
      x = own.beta;
    }
  }
  if (team.active && a.p == 0 && is_wanted)
    tau.from(a.q, 0).set(kc * Q, T(0) - own.head * quick_reciprocal(own.beta));
  return reflects ? fabs(own.beta) >= Moderate<Real<T>>::least : !(has_tail && is_wanted);
}

// A run is the columns whose diagonal entries lie in one slot.
template <class Tile>
inline constexpr int reflectors_in_run = lesser(Tile::grid_rows, Tile::grid_cols);

template <int M, int N, bool Shared, int run, class Team, class Tile, class T, class Tau>
__device__ __forceinline__ bool reflect_run(Team team, Tile& a, PendingReflector<T>& own, Tau tau) {
  constexpr int first = run * reflectors_in_run<Tile>, end = first + reflectors_in_run<Tile>;
  constexpr int kr = first / Tile::grid_rows, kc = first / Tile::grid_cols;
  constexpr int reflectors = lesser(N, is_complex<T> ? M : M - 1);  // a lone real needs none
  if constexpr (first % Tile::grid_cols == 0) own = {};
#pragma unroll 1
  for (int k = first; k < lesser(end, reflectors); ++k)
    reflect_in_tile<Shared, kr, kc>(team, a, k, own);
  if constexpr (end % Tile::grid_cols == 0 || end >= lesser(M, N))
    return finish_reflector<kc>(team, a, own, tau);
  else
    return true;
}

// Factors the leading M x N block of a tile, and multiplies any columns after it by Q^H.
// Returns whether this thread met only moderate data.
template <int M, int N, bool Shared, class Team, class Tile, class Tau, int... run>
__device__ __forceinline__ bool qr_in_tile(Team team, Tile& a, Tau tau, Steps<run...>) {
  PendingReflector<typename Tile::Value> own;
  bool moderate = has_moderate_columns(a);
  ((moderate &= reflect_run<M, N, Shared, run>(team, a, own, tau)), ...);
  return moderate;
}

// Finds a run of unknowns, last to first, for all the columns from N on.
template <int N, bool Shared, int run, class Team, class Tile>
__device__ __forceinline__ bool solve_run(Team team, Tile& a) {
  using T = typename Tile::Value;
  constexpr int P = Tile::grid_rows, Q = Tile::grid_cols;
  constexpr int first = run * reflectors_in_run<Tile>, kr = first / P;
  bool moderate = true;
#pragma unroll 1
  for (int k = lesser(first + reflectors_in_run<Tile>, N) - 1; k >= first; --k) {
    const int kp = k - kr * P;
    T column[Tile::rows];
    spread_rows<Shared, first / Q, 0, kr + 1>(team, a, k, column);
    const Real<T> pivot = shuffle<P>(real(column[kr]), kp), inverse = quick_reciprocal(pivot);
    moderate &= fabs(pivot) >= Moderate<Real<T>>::least;
#pragma unroll
    for (int c = N / Q; c < Tile::cols; ++c) {
      const bool is_side = a.col(c) >= N;
      const T solved = shuffle<P>(a.slot[kr][c], kp) * inverse;
      if (is_side && a.p == kp) a.slot[kr][c] = solved;
#pragma unroll
      for (int r = 0; r <= kr; ++r)
        if (is_side && (r < kr || a.p < kp))
          a.slot[r][c] = minus_product(a.slot[r][c], column[r], solved);
    }
  }
  return moderate;
}

// Replaces the first N rows of the columns from N on by inverse(R) times them.
template <int N, bool Shared, class Team, class Tile, int... run>
__device__ __forceinline__ bool solve_upper_in_tile(Team team, Tile& a, Steps<run...>) {
  bool moderate = true;
  if constexpr (Team::warps > 1) team.sync();  // the lines take turns afresh
  ((moderate &= solve_run<N, Shared, sizeof...(run) - 1 - run>(team, a)), ...);
  return moderate;
}

// Calls keep(team) if every member met only moderate data, and otherwise redo(team).
template <class Team, class Keep, class Redo>
__device__ __forceinline__ void keep_or_redo(Team team, bool moderate, Keep keep, Redo redo) {
  const bool redoes = team.reduce(int(moderate || !team.active), Least{}) == 0;
  if constexpr (Team::size > 1 && Team::size < warp_size) {
    Team keeping = team, redoing = team;
    keeping.active &= !redoes;
    redoing.active = redoes;
    keep(keeping);
    if (any_team_in_warp(team, redoes)) {
      team.sync();
      redo(redoing);
    }
  } else if (redoes) {
    team.sync();
    redo(team);
  } else {
    keep(team);
  }
  team.sync();
}

template <int M, int N, int P, int Q, bool Shared, class Team, class A, class Tau>
__device__ __forceinline__ void factor_qr(QrTile<P, Q, Shared>, Team team, A a, Tau tau) {
  Tile<typename A::Value, M, N, P, Q> tile(team.rank);
  using Runs = StepsTo<ceil_div(lesser(M, N), lesser(P, Q))>;
  tile.load(team, a);
  if constexpr (Team::size == 1) {
    qr_alone(tile, tau, Runs{});
    tile.store(team, a);
  } else {
    keep_or_redo(
        team, qr_in_tile<M, N, Shared>(team, tile, tau, Runs{}),
        [&](Team some) { tile.store(some, a); },
        [&](Team some) { factor_qr<M, N>(General{}, some, a, tau); });
  }
}

// B rides beside A in the tile, so that the factorisation multiplies it by Q^H too.
template <int M, int N, int K, int P, int Q, bool Shared, class Team, class A, class Tau, class B>
__device__ __forceinline__ void least_squares(QrTile<P, Q, Shared>, Team team, A a, Tau tau, B b) {
  using T = typename A::Value;
  Tile<T, M, N + K, P, Q> tile(team.rank);
  using Runs = StepsTo<ceil_div(N, lesser(P, Q))>;
  const auto own_sides = b.from(tile.p, tile.q - N);
  const auto is_side = [&](int r, int c) {
    return tile.p < M - r * P && tile.q >= N - c * Q && tile.q < N + K - c * Q;
  };
  tile.load(team, a);
  tile.each([&](T& x, int r, int c) {
    if (team.active && is_side(r, c)) x = own_sides(r * P, c * Q);
  });
  bool moderate = qr_in_tile<M, N, Shared>(team, tile, tau, Runs{});
  moderate &= solve_upper_in_tile<N, Shared>(team, tile, Runs{});
  const auto keep = [&](Team some) {
    tile.store(some, a);
    tile.each([&](T& x, int r, int c) {
      if (some.active && is_side(r, c)) own_sides.set(r * P, c * Q, x);
    });
  };
  keep_or_redo(team, moderate, keep,
               [&](Team some) { least_squares<M, N, K>(General{}, some, a, tau, b); });
}
