// The reduction to bidiagonal form with the matrix in a register tile.
#pragma once
#include "core/rotation.cuh"
#include "core/tile.cuh"
#include "core/scaling.cuh"
#include "householder/held.cuh"
#include "svd/reduce.cuh"
#include "svd/scaling.cuh"

template <int P, int Q>
struct ReducedInTile {};

// IsScaled promises a matrix under its ReductionScale, so that no sum of squares overflows, and
// a vector too small to square counts as zero. Each reflector is written to `a` if Stores.
// M, N, `a` and the steps' numbers include Lead rows and columns of padding, and `out` does not.
template <int M, int N, int Lead, bool IsScaled, bool Stores, class Team, class Tile, class A,
          class Out>
struct TileReduction {
  using T = typename Tile::Value;
  using R = Real<T>;
  static constexpr int P = Tile::grid_rows, Q = Tile::grid_cols, run = lesser(P, Q);

  Team team;
  Tile& x;
  A a;
  Out out;

  // In a run of steps, the diagonal stays in one slot.
  template <int... index>
  __device__ __forceinline__ void reduce(Steps<index...>) {
    (reduce_run<index * run>(), ...);
    report(team, out.taup.from(N - 1 - Lead, 0), T(0));
    team.sync();
  }

 private:
  template <int first>
  __device__ __forceinline__ void reduce_run() {
    if constexpr (first + run <= Lead) {
      return;
    } else if constexpr (run == 1) {
      reflect_from_left<first / P, first / Q>(first);
      if constexpr (first + 1 < N) reflect_from_right<first / P, first / Q>(first);
    } else {
#pragma unroll 1
      for (int k = greater(first, Lead); k < lesser(first + run, N); ++k) {
        reflect_from_left<first / P, first / Q>(k);
        if (k + 1 < N) reflect_from_right<first / P, first / Q>(k);
      }
    }
  }

  // Sums each of the entries from `first` on over a row of the grid.
  template <int first, class Value, int Count>
  __device__ __forceinline__ void sum_across(Value (&partial)[Count]) const {
#pragma unroll
    for (int r = first; r < Count; ++r)
      partial[r] = reduce_lanes<Team::lanes, P>(partial[r], Sum{});
    if constexpr (Team::warps > 1) {
      auto& of_warp = team.template shared<Value[Team::warps][Count][P]>();
      if (team.lane() < P) {
#pragma unroll
        for (int r = first; r < Count; ++r) of_warp[team.warp][r][x.p] = partial[r];
      }
      team.sync();
#pragma unroll
      for (int r = first; r < Count; ++r) {
        partial[r] = of_warp[0][r][x.p];
#pragma unroll
        for (int warp = 1; warp < Team::warps; ++warp)
          partial[r] = partial[r] + of_warp[warp][r][x.p];
      }
      team.sync();
    }
  }

  template <bool IsRow>
  __device__ __forceinline__ R total(R own) const {
    if constexpr (IsRow) {
      T sum[1] = {T(own)};
      sum_across<0>(sum);
      return real(sum[0]);
    } else {
      return reduce_lanes<P>(own, Sum{});
    }
  }

  // Turns v, whose squares sum to `tail` over the team, into the tail of a reflector.
  template <bool IsRow, int first, int Count>
  __device__ __forceinline__ Reflector<T> make(T alpha, R tail, T (&v)[Count]) const {
    if constexpr (IsScaled) {
      const R squares = plus_square(tail, alpha);
      const bool is_identity =
          (tail == 0 && imag(alpha) == 0) || squares < ReductionScale<R>::least_squares;
      return with_tail<first>(quick_reflector(alpha, squares), is_identity, alpha, v);
    } else {
      return reflect_held<first>(team, alpha, tail, v, [&](R own) { return total<IsRow>(own); });
    }
  }

  // The slots from row kr on of grid column kq, for every thread.
  template <int kr, int kc>
  __device__ __forceinline__ void spread_column(int kq, T (&v)[Tile::rows]) const {
    if constexpr (Team::warps == 1) {
#pragma unroll
      for (int r = kr; r < Tile::rows; ++r)
        v[r] = Q == 1 ? x.slot[r][kc] : shuffle<P * Q>(x.slot[r][kc], kq * P + x.p);
    } else {
      auto& line = team.template shared<Line<T, Tile::rows * P, P>>();
      if (x.q == kq) {
#pragma unroll
        for (int r = kr; r < Tile::rows; ++r) line.at(r * P, x.p) = x.slot[r][kc];
      }
      team.sync();
#pragma unroll
      for (int r = kr; r < Tile::rows; ++r) v[r] = line.at(r * P, x.p);
    }
  }

  // Finished rows and columns stay in the tile. They meet only zeros of a reflector.
  template <int kr, int kc>
  __device__ __forceinline__ void reflect_from_left(int k) {
    const int kp = k - kr * P, kq = k - kc * Q;
    T v[Tile::rows];
    spread_column<kr, kc>(kq, v);
    const T alpha = shuffle<P>(v[kr], kp);
    v[kr] = P > 1 && x.p > kp ? v[kr] : T(0);
    constexpr int first = kr + (P == 1);
    const auto h = make<false, first>(alpha, total<false>(own_squares<first>(v)), v);
    report(team, out.d.from(k - Lead, 0), h.beta);
    report(team, out.tauq.from(k - Lead, 0), h.tau);
    if constexpr (Stores) {
      const auto own = a.from(x.p, k);
#pragma unroll
      for (int r = kr; r < Tile::rows; ++r)
        if (team.active && x.q == kq && (r > kr || x.p >= kp) && x.p < M - r * P)
          own.set(r * P, 0, r == kr && x.p == kp ? T(h.beta) : v[r]);
    }
    v[kr] = x.p == kp ? T(1) : v[kr];
#pragma unroll
    for (int c = kc + (Q == 1); c < Tile::cols; ++c) {
      T sum = conj(v[kr]) * x.slot[kr][c];
#pragma unroll
      for (int r = kr + 1; r < Tile::rows; ++r) sum = minus_product(sum, -conj(v[r]), x.slot[r][c]);
      sum = conj(h.tau) * reduce_lanes<P>(sum, Sum{});
#pragma unroll
      for (int r = kr; r < Tile::rows; ++r) x.slot[r][c] = minus_product(x.slot[r][c], v[r], sum);
    }
  }

  template <int kr, int kc>
  __device__ __forceinline__ void reflect_from_right(int k) {
    constexpr int first = kc + (Q == 1), first_row = kr + (P == 1);
    constexpr int last_head = lesser(kc + 1, Tile::cols - 1);  // column k + 1 is in no later slot
    const int kp = k - kr * P;
    T u[Tile::cols], sums[2] = {T(0), T(0)};  // alpha, and the squares of the tail
#pragma unroll
    for (int c = first; c < Tile::cols; ++c) {
      u[c] = conj(shuffle<P>(x.slot[kr][c], kp));
      if (c > last_head) continue;
      sums[0] = x.col(c) == k + 1 ? u[c] : sums[0];
      u[c] = x.col(c) > k + 1 ? u[c] : T(0);
    }
    constexpr int first_tail = first + (Q == 1);
    sums[1] = own_squares<first_tail>(u);
    sum_across<0>(sums);
    const auto h = make<true, first_tail>(sums[0], real(sums[1]), u);
    report(team, out.e.from(k - Lead, 0), h.beta);
    report(team, out.taup.from(k - Lead, 0), h.tau);
    [[maybe_unused]] const auto own = a.from(k, x.q);
#pragma unroll
    for (int c = first; c < Tile::cols; ++c) {
      const bool is_head = c <= last_head && x.col(c) == k + 1;
      if constexpr (Stores) {
        if (team.active && x.p == kp && (c > last_head || x.col(c) > k) && x.q < N - c * Q)
          own.set(0, c * Q, is_head ? T(h.beta) : conj(u[c]));
      }
      u[c] = is_head ? T(1) : u[c];
    }
    T product[Tile::rows];
#pragma unroll
    for (int r = first_row; r < Tile::rows; ++r) {
      product[r] = x.slot[r][first] * u[first];
#pragma unroll
      for (int c = first + 1; c < Tile::cols; ++c)
        product[r] = minus_product(product[r], -x.slot[r][c], u[c]);
    }
    sum_across<first_row>(product);
#pragma unroll
    for (int r = first_row; r < Tile::rows; ++r) {
      const T scaled = h.tau * product[r];
#pragma unroll
      for (int c = first; c < Tile::cols; ++c)
        x.slot[r][c] = minus_product(x.slot[r][c], scaled, conj(u[c]));
    }
  }
};

// An M x N matrix, after its leading padding.
template <class T, int M, int N, int P, int Q, int Lead = leading_padding<M, N, P, Q>()>
struct TileToReduce : Tile<T, M + Lead, N + Lead, P, Q> {
  using Base = Tile<T, M + Lead, N + Lead, P, Q>;

  template <class Team, class A>
  __device__ __forceinline__ TileToReduce(Team team, A a) : Base(team.rank) {
    this->template load<Lead>(team, a.trailing(-Lead));
  }

  template <bool IsScaled, bool Stores, class Team, class To, class Out>
  __device__ __forceinline__ void reduce(Team team, To reflectors, Out out) {
    using Reducer = TileReduction<M + Lead, N + Lead, Lead, IsScaled, Stores, Team, Base, To, Out>;
    team.sync();
    Reducer{team, *this, reflectors.trailing(-Lead), out}.reduce(
        StepsTo<ceil_div(N + Lead, Reducer::run)>{});
  }
};

template <int M, int N, int P, int Q, class Team, class A, class Out>
__device__ __forceinline__ void bidiagonalise(ReducedInTile<P, Q>, Team team, A a, Out out) {
  TileToReduce<typename A::Value, M, N, P, Q>(team, a).template reduce<false, true>(team, a, out);
}

// As in gesvd.cuh, but the reflectors go to `reflectors`.
template <int M, int N, bool Stores, int P, int Q, class Team, class A, class To, class Out>
__device__ __forceinline__ auto bidiagonalise_scaled(ReducedInTile<P, Q>, Team team, A a,
                                                     To reflectors, Out out) {
  using T = typename A::Value;
  TileToReduce<T, M, N, P, Q> x(team, a);
  Magnitude<Real<T>> size;
  x.each([&](T& element, int, int) { size.include(element); });
  size.share(team);
  const ReductionScale<Real<T>> scale(size);
  x.each([&](T& element, int, int) { element = element * scale.forward; });
  x.template reduce<true, Stores>(team, reflectors, out);
  return scale.back;
}
