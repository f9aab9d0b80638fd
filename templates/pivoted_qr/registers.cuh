// geqp3 with the whole matrix in the registers of a P x Q grid of threads. No column moves: each
// knows the place that the interchanges have given it, and is stored there at the end.
//
// As in qr/registers.cuh, no step tests the range, and a team that meets data that is not of
// moderate size starts again on the general schedule.
#pragma once
#include "core/selection.cuh"
#include "pivoted_qr/geqp3.cuh"
#include "qr/registers.cuh"

template <int P, int Q>
struct PivotedQrTile {};

// A row of `kept` belongs to a step, and holds its PendingReflector.
inline constexpr int kept_head = 0, kept_beta = 1;

template <class T, int M, int N, int P, int Q, class Team>
struct PivotedTile {
  using R = Real<T>;
  using Key = PivotKey<T>;
  using Held = Tile<T, M, N, P, Q>;
  static constexpr int rows = Held::rows, cols = Held::cols, order = lesser(M, N);

  Team team;
  Held a;
  int place[cols];      // -1 for padding
  R squares[cols];      // of what is left of each column
  R stale_below[cols];  // where downdating has taken half their digits
  int rank = order;     // the first step whose column was too small for its squares

  template <class A>
  __device__ __forceinline__ PivotedTile(Team members, A matrix) : team(members), a(members.rank) {
    a.load(team, matrix);
#pragma unroll
    for (int c = 0; c < cols; ++c)
      place[c] = a.col(c) < N ? a.col(c) : -1, squares[c] = 0, stale_below[c] = 1;
  }

  // Makes every step. Returns whether this thread met only moderate data.
  template <class Tau, class Kept, int... kr>
  __device__ __forceinline__ bool factor(Tau tau, Kept kept, Steps<kr...>) {
    bool moderate = has_moderate_columns(a);
    (steps_in_slot_row<kr>(tau, kept), ...);
    if (rank < order) {
      a.each([&](T& x, int r, int c) {
        moderate &= a.row(r) < rank || place[c] < rank || is_zero(x);
      });
    }
    team.sync();
    return moderate;
  }

  template <class A, class Order, class Kept>
  __device__ __forceinline__ void store(A matrix, Order jpvt, Kept kept) const {
#pragma unroll
    for (int c = 0; c < cols; ++c) {
      const int j = place[c];
      if (j < 0) continue;
      const T head = j < order ? kept(j, kept_head) : T(0);
      const T factor = is_zero(head) ? T(1) : quick_reciprocal(head);
      const auto own = matrix.from(a.p, j);
#pragma unroll
      for (int r = 0; r < rows; ++r)
        if (a.p < M - r * P) own.set(r * P, j - a.p < r * P ? a.slot[r][c] * factor : a.slot[r][c]);
      if (!is_zero(head) && j % P == a.p) matrix.set(j, j, kept(j, kept_beta));
      if (a.p == 0) jpvt.set(j, a.col(c) + 1);
    }
  }

 private:
  // Each warp's best column. Two sets take turns where a second barrier would be dear.
  struct Offers {
    Line<T, rows * P, P> column[Team::warps];
    struct alignas(16) {
      Key key;
      int place;
    } best[Team::warps];
  };

  template <int kr, class Tau, class Kept>
  __device__ __forceinline__ void steps_in_slot_row(Tau tau, Kept kept) {
#pragma unroll 1
    for (int k = kr * P; k < lesser(kr * P + P, order); ++k) {
      T u[rows];
      refresh_squares<kr>(k);
      const int chosen = spread_pivot<kr>(k, u);
#pragma unroll
      for (int c = 0; c < cols; ++c)
        place[c] = place[c] == chosen ? k : place[c] == k ? chosen : place[c];
      const PendingReflector<T> h = reflect<kr>(k, u);
      if (team.active && team.rank == 0) {
        tau.set(k, is_zero(h.head) ? T(0) : T(0) - h.head * quick_reciprocal(h.beta));
        kept.set(k, kept_head, h.head);
        kept.set(k, kept_beta, h.beta);
      }
    }
  }

  template <int kr>
  __device__ __forceinline__ void refresh_squares(int k) {
    bool is_needed = false;
#pragma unroll
    for (int c = 0; c < cols; ++c) is_needed |= (place[c] >= k) & (squares[c] < stale_below[c]);
    if (!any_team_in_warp(team, is_needed)) return;
#pragma unroll
    for (int c = 0; c < cols; ++c) {
      R sum = a.row(kr) >= k ? plus_square(R(0), a.slot[kr][c]) : R(0);
#pragma unroll
      for (int r = kr + 1; r < rows; ++r) sum = plus_square(sum, a.slot[r][c]);
      sum = reduce_lanes<P>(sum, Sum{});
      if (squares[c] < stale_below[c]) squares[c] = sum, stale_below[c] = sum * root_of_eps<R>;
    }
  }

  // Gives each thread its rows of the first remaining column of largest norm. Returns its place.
  template <int kr>
  __device__ __forceinline__ int spread_pivot(int k, T (&u)[rows]) const {
    Key keys[cols], best = 0;
#pragma unroll
    for (int c = 0; c < cols; ++c)
      best = GreatestKey{}(best, keys[c] = place[c] >= k ? key_of(squares[c]) : -1);
    best = reduce_lanes<Team::lanes, P>(best, GreatestKey{});
    int chosen = N;
#pragma unroll
    for (int c = 0; c < cols; ++c) chosen = keys[c] == best ? lesser(chosen, place[c]) : chosen;
    chosen = reduce_lanes<Team::lanes, P>(chosen, Least{});

    if constexpr (Q == 1) {
#pragma unroll
      for (int r = kr; r < rows; ++r) {
        u[r] = a.slot[r][0];
#pragma unroll
        for (int c = 1; c < cols; ++c) u[r] = selected(place[c] == chosen, a.slot[r][c], u[r]);
      }
    } else {
      constexpr int turns = lesser(Team::warps, 2);
      Offers& offers = team.template shared<Offers[turns]>()[k & (turns - 1)];
      if constexpr (turns == 1) team.sync();
#pragma unroll
      for (int c = 0; c < cols; ++c) {
        if (place[c] != chosen) continue;
#pragma unroll
        for (int r = kr; r < rows; ++r) offers.column[team.warp].entry[a.p][r] = a.slot[r][c];
      }
      if (turns > 1 && team.lane() == 0) offers.best[team.warp] = {best, chosen};
      team.sync();
      int winner = 0;
#pragma unroll
      for (int warp = 0; warp < Team::warps * (turns > 1); ++warp) {
        const auto offer = offers.best[warp];
        if (warp == 0 || offer.key > best || (offer.key == best && offer.place < chosen))
          best = offer.key, chosen = offer.place, winner = warp;
      }
#pragma unroll
      for (int r = kr; r < rows; ++r) u[r] = offers.column[winner].entry[a.p][r];
    }
    return chosen;
  }

  // Applies the reflector of u to the columns placed after k, and takes row k out of their squares.
  template <int kr>
  __device__ __forceinline__ PendingReflector<T> reflect(int k, T (&u)[rows]) {
    const int kp = k - kr * P;
    const T alpha = shuffle<P>(u[kr], kp);
    if (P == 1 || a.p <= kp) u[kr] = T(0);
    R tail = 0;
#pragma unroll
    for (int r = kr + (P == 1); r < rows; ++r) tail = plus_square(tail, u[r]);
    tail = reduce_lanes<P>(tail, Sum{});

    // `tiny` keeps the root of a zero column finite, and is lost in any moderate one.
    const R beta =
        -copysign(quick_root(plus_square(SafeRange<R>::tiny, alpha) + tail), real(alpha));
    if (!(fabs(beta) >= Moderate<R>::least)) rank = lesser(rank, k);
    const bool reflects = (tail != 0 || imag(alpha) != 0) && rank > k;
    const T head = alpha - T(beta);
    if (a.p == kp) u[kr] = head;

    // H^H = I + weight * u * u^H
    const T weight = is_complex<T> ? quick_reciprocal(head) * quick_reciprocal(beta)
                                   : quick_reciprocal(head * beta);
    T product[cols];
#pragma unroll
    for (int c = 0; c < cols; ++c) {
      product[c] = T(0);
#pragma unroll
      for (int r = rows - 1; r >= kr; --r)
        product[c] = minus_product(product[c], -conj(u[r]), a.slot[r][c]);
    }
    scaled_sums<P, cols>(product, reflects ? weight : T(0), a.p);
#pragma unroll
    for (int c = 0; c < cols; ++c) {
      if (place[c] <= k) product[c] = T(0);
#pragma unroll
      for (int r = kr; r < rows; ++r) a.slot[r][c] = minus_product(a.slot[r][c], -u[r], product[c]);
      squares[c] = -plus_square(-squares[c], shuffle<P>(a.slot[kr][c], kp));
    }
    return {reflects ? head : T(0), beta};
  }
};

template <class Problem, int P, int Q, class Members, class A, class Order, class Tau, class Work>
__device__ __forceinline__ void geqp3(PivotedQrTile<P, Q>, Members team, A a, Order jpvt, Tau tau,
                                      Work work) {
  constexpr int m = Problem::m_size, n = Problem::n_size;
  PivotedTile<typename A::Value, m, n, P, Q, Members> tile(team, a);
  const bool moderate = tile.factor(tau, work.norms, StepsTo<ceil_div(lesser(m, n), P)>{});
  const auto keep = [&](Members some) {
    if (some.active) tile.store(a, jpvt, work.norms);
  };
  // The general form branches on its data, so of a team within a warp only one member runs it.
  const auto redo = [&](Members some) {
    if constexpr (Members::size >= warp_size)
      geqp3<Problem>(General{}, some, a, jpvt, tau, work);
    else if (some.active && some.rank == 0)
      geqp3<Problem>(General{}, Team<1, 0>{}, a, jpvt, tau, work);
  };
  keep_or_redo(team, moderate, keep, redo);
}
