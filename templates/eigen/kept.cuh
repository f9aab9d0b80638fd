// hetrd by heev's reductions in registers. These make LAPACK's reflectors and keep them, and scale
// each column alone, where heev scales the matrix once and drops what is negligible beside it.
#pragma once
#include "eigen/reduction.cuh"
#include "eigen/thread.cuh"
#include "eigen/tile.cuh"
#include "householder/held.cuh"

struct KeptByThread {};

// P, Q and Bytes are as for TridiagonaliseTile.
template <int P, int Q, int Bytes>
struct KeptInTile {};

template <class T, int N>
struct KeepingThread : ThreadHermitian<T, N> {
  using R = Real<T>;
  using ThreadHermitian<T, N>::a;

  template <class A, class D, class E, class Tau, int... k>
  __device__ __forceinline__ void reduce(A lower, D d, E e, Tau tau, Steps<k...>) {
    this->each([&](T& x, int i, int j) { x = i == j ? T(real(lower(i, j))) : lower(i, j); });
    (reduce_column<k>(e, tau), ...);
    this->each([&](T& x, int i, int j) {
      lower.set(i, j, i == j ? T(real(x)) : x);
      if (i == j) d.set(i, real(x));
    });
  }

 private:
  template <int k, class E, class Tau>
  __device__ __forceinline__ void reduce_column(E e, Tau tau) {
    T v[N];
#pragma unroll
    for (int i = k + 2; i < N; ++i) v[i] = a[i][k];
    const auto h = reflect_held<k + 2>(OneThread{}, a[k + 1][k], own_squares<k + 2>(v), v,
                                       [](R own) { return own; });
#pragma unroll
    for (int i = k + 1; i < N; ++i) a[i][k] = i > k + 1 ? v[i] : T(1);
    this->factor[k] = h.tau;
    if constexpr (k < N - 2) this->template update<k>();  // the last one is a phase
    a[k + 1][k] = T(h.beta);
    e.set(k, h.beta);
    tau.set(k, h.tau);
  }
};

template <int N, class Team, class A, class D, class E, class Tau>
__device__ __forceinline__ void tridiagonalise_lower(KeptByThread, Team, A a, D d, E e, Tau tau) {
  KeepingThread<typename A::Value, N> matrix;
  matrix.reduce(a, d, e, tau, StepsTo<N - 1>{});
}

// A finished column of the tile holds its reflector, until the whole slot column is stored.
template <int N, int P, int Q, class Team, class A, class D, class E, class Tau>
struct KeepingTile : TileTridiagonalisation<typename A::Value, N, P, Q, Team> {
  using T = typename A::Value;
  using R = Real<T>;
  using Base = TileTridiagonalisation<T, N, P, Q, Team>;
  using Base::a, Base::lead, Base::length, Base::rows, Base::shared, Base::team;

  A lower;
  D diagonal;
  E beside;
  Tau tau;

  template <int... kc>
  __device__ __forceinline__ void reduce(Steps<kc...>) {
    this->template load<false>(lower);
    team.sync();
    (reduce_slot_column<kc>(), ...);
  }

 private:
  template <int kc>
  __device__ __forceinline__ void reduce_slot_column() {
    constexpr int kr = Base::Lower::diagonal_row(kc);
#pragma unroll 1
    for (int k = greater(kc * Q, lead); k < lesser(kc * Q + Q, length - 1); ++k) {
      auto& all_u = shared.u[k & 1];
      post_reflector<kc, kr>(k, all_u);
      team.sync();
      this->template reflect_both_sides<kc>(k, all_u);
    }
    if (!team.active || a.col(kc) < lead) return;
    const auto own = lower.from(a.p - lead, a.q - lead);
#pragma unroll
    for (int r = kr; r < rows; ++r) {
      const T entry = a.slot[r][kc];
      if (r > kr || a.row(r) > a.col(kc)) own.set(r * P, kc * Q, entry);
      if (r == kr && a.row(r) == a.col(kc)) {
        own.set(r * P, kc * Q, T(real(entry)));
        diagonal.set(a.col(kc) - lead, real(entry));
      }
    }
  }

  // Every column of the grid makes a reflector, and the one that has column k posts its own.
  template <int kc, int kr, class Vector>
  __device__ __forceinline__ void post_reflector(int k, Vector& all_u) {
    constexpr int next = lesser(kr + 1, rows - 1);  // row k + 1 is in no later slot
    const auto total = [](R own) { return reduce_lanes<P>(own, Sum{}); };
    const T alpha = shuffle<P>(a.row(kr) > k ? a.slot[kr][kc] : a.slot[next][kc], (k + 1) % P);
    T v[rows];
#pragma unroll
    for (int r = kr; r < rows; ++r) v[r] = r > next || a.row(r) > k + 1 ? a.slot[r][kc] : T(0);
    const bool is_own = a.col(kc) == k;
    const auto h =
        reflect_held<kr>(team, alpha, total(own_squares<kr>(v)), v, total, is_own && team.active);
    if (!is_own) return;
#pragma unroll
    for (int r = kr; r < rows; ++r) {
      const bool is_head = r <= next && a.row(r) == k + 1;
      all_u.at(r * P, a.p) = is_head ? T(1) : v[r];
      if (r > kr || a.row(r) > k) a.slot[r][kc] = is_head ? T(h.beta) : v[r];
    }
    if (a.p != 0) return;
    shared.factor = h.tau;
    if (team.active) beside.set(k - lead, h.beta), tau.set(k - lead, h.tau);
  }
};

template <int N, int P, int Q, int Bytes, class Team, class A, class D, class E, class Tau>
__device__ __forceinline__ void tridiagonalise_lower(KeptInTile<P, Q, Bytes>, Team team, A a, D d,
                                                     E e, Tau tau) {
  using Reduction = KeepingTile<N, P, Q, Team, A, D, E, Tau>;
  auto& shared = reduction_room<typename Reduction::Exchange, Bytes, false>(team, nullptr);
  team.rank = renewed<Team::size>(team.rank);
  Reduction{{team, shared, {}, {}}, a, d, e, tau}.reduce(StepsTo<Reduction::cols>{});
  team.sync();
}
