// heev without vectors, reduced on a register tile of the lower triangle. That takes half the
// registers of whole rows, and shrinks in both directions.
#pragma once
#include "eigen/lanes.cuh"

// On a P x Q grid with Q <= P. Bytes and InWork place a TileExchange, as for TridiagonaliseRows.
// The team Bisects for the eigenvalues, or else leaves them to a second phase.
template <int P, int Q, int Bytes, bool InWork, bool Bisects>
struct TridiagonaliseTile {};

// The shared memory of one step. A * u arrives as a partial sum from each column of the grid and
// one from each row, at pitches that keep the writers in different banks.
template <class T, int Length, int P, int Q>
struct TileExchange {
  Line<T, Length, Q> u[2], w;  // the lines of u take turns
  T of_grid_column[Q][(Length / P | 1) * P], of_grid_row[P][(Length / Q | 1) * Q];
  T factor;
  Real<T> energy[ceil_div(P * Q, warp_size)];
};

// The P x P blocks on the diagonal hold both triangles, so no step needs a mask. Finished rows and
// columns stay in the tile, where they meet only zeros of u and w. All the padding leads, and the
// numbers of rows and steps include it.
template <class T, int N, int P, int Q, class Team>
struct TileTridiagonalisation {
  using R = Real<T>;
  static constexpr int lead = leading_padding<N, N, P, Q>(), length = N + lead;
  using Lower = Tile<T, length, length, P, Q, Part::lower>;
  static constexpr int rows = Lower::rows, cols = Lower::cols;
  using Exchange = TileExchange<T, length, P, Q>;
  static_assert(Q <= P, "a slot column lies in one diagonal block");

  Team team;
  Exchange& shared;
  View<R, R, false> d, e;
  Lower a{team.rank};

  // Perhaps Scales it to a size near 1.
  template <bool Scales = true, class A>
  __device__ __forceinline__ Magnitude<R> load(A lower) {
    const auto own = lower.from(a.p - lead, a.q - lead);
    const auto mirrored = lower.from(a.q - lead, a.p - lead).conjugated();
    Magnitude<R> size;
    a.each([&](T& x, int r, int c) {
      const bool is_inner = r > Lower::diagonal_row(c);
      const int above = c * Q - r * P;  // the diagonal, for a thread with p = q
      x = T(0);
      if (team.active && a.template follows<lead>(r, c))
        x = is_inner || a.p - a.q >= above ? own(r * P, c * Q) : mirrored(c * Q, r * P);
      if (is_complex<T> && !is_inner && a.p - a.q == above) x = T(real(x));
      size.include(x);
    });
    if constexpr (Scales) {
      size.share(team);
      a.each([&](T& x, int, int) { x = x * size.to_unit(); });
    }
    return size;
  }

  template <int... kc>
  __device__ __forceinline__ void reduce(Steps<kc...>) {
    (reduce_slot_column<kc>(), ...);
  }

 protected:
  template <int kc>
  __device__ __forceinline__ void reduce_slot_column() {
#pragma unroll 1
    for (int k = greater(kc * Q, lead); k < kc * Q + Q; ++k) {
      auto& all_u = shared.u[k & 1];
      post_reflector<kc>(k, all_u);
      team.sync();
      if (kc + 1 == cols && k + 1 == length) break;
      reflect_both_sides<kc>(k, all_u);
    }
  }

  // By the reflector that has been posted.
  template <int kc, class Vector>
  __device__ __forceinline__ void reflect_both_sides(int k, Vector& all_u) {
    T u[rows];
    const R energy = post_partial_products<kc>(all_u, u);
    team.sync();
    post_w<kc>(k, all_u, energy);
    team.sync();
    update<kc>(all_u, u);
  }

  // Every column of the grid makes a reflector, and the one that has column k posts its own.
  template <int kc, class Vector>
  __device__ __forceinline__ void post_reflector(int k, Vector& all_u) {
    constexpr int kr = Lower::diagonal_row(kc);
    T x[rows];
    R squares = 0;
#pragma unroll
    for (int r = kr; r < rows; ++r) {
      x[r] = r > kr || a.row(r) > k ? a.slot[r][kc] : T(0);
      squares = plus_square(squares, x[r]);
    }
    const UnitReflector<T> h(reduce_lanes<P>(squares, Sum{}));
    if (a.col(kc) != k) return;
#pragma unroll
    for (int r = kr; r < rows; ++r) all_u.at(r * P, a.p) = x[r];
    if (team.active && a.row(kr) == k) d.set(k - lead, real(a.slot[kr][kc]));
    if (a.p == (k + 1) % P && k + 1 < length) {
      const T first = a.p == 0 ? x[lesser(kr + 1, rows - 1)] : x[kr];
      const T head = first - T(h.beta(first));
      all_u.at(0, k + 1) = head;
      shared.factor = h.factor(head);
      if (team.active) e.set(k - lead, h.beta(first));
    }
  }

  // Fetches the entries of u that match this thread's rows. Returns its warp's part of u^H * A * u.
  template <int kc, class Vector>
  __device__ __forceinline__ R post_partial_products(Vector& all_u, T (&u)[rows]) {
    constexpr int kr = Lower::diagonal_row(kc);
    T along[rows];
    R energy = 0;
#pragma unroll
    for (int r = kr; r < rows; ++r) u[r] = all_u.at(r * P, a.p), along[r] = T(0);
#pragma unroll
    for (int c = kc; c < cols; ++c) {
      const T entry = all_u.at(c * Q, a.q);
      T down = T(0);
#pragma unroll
      for (int r = kr; r < rows; ++r) {
        if (r < Lower::diagonal_row(c)) continue;
        along[r] = minus_product(along[r], -a.slot[r][c], entry);
        if (r > Lower::diagonal_row(c)) down = minus_product(down, -conj(a.slot[r][c]), u[r]);
      }
      shared.of_grid_row[a.p][a.col(c)] = down;
      energy += real(conj(entry) * down);
    }
#pragma unroll
    for (int r = kr; r < rows; ++r) {
      shared.of_grid_column[a.q][a.row(r)] = along[r];
      energy += real(conj(u[r]) * along[r]);
    }
    energy = reduce_lanes<Team::lanes>(energy, Sum{});
    if (Team::warps > 1 && team.lane() == 0) shared.energy[team.warp] = energy;
    return energy;
  }

  template <int kc, class Vector>
  __device__ __forceinline__ void post_w(int k, Vector& all_u, R energy) {
    if constexpr (Team::warps > 1) {
      energy = shared.energy[0];
#pragma unroll
      for (int warp = 1; warp < Team::warps; ++warp) energy += shared.energy[warp];
    }
#pragma unroll
    for (int base = Lower::diagonal_row(kc) * P; base < length; base += Team::size) {
      const int i = base + team.rank;
      if (base + Team::size > length && i >= length) break;
      T product = shared.of_grid_column[0][i];
#pragma unroll
      for (int q = 1; q < Q; ++q) product = product + shared.of_grid_column[q][i];
#pragma unroll
      for (int p = 0; p < P; ++p) product = product + shared.of_grid_row[p][i];
      const T entry = update_entry(shared.factor, energy, all_u.at(base, team.rank), product);
      shared.w.at(base, team.rank) = i > k ? entry : T(0);
    }
  }

  template <int kc, class Vector>
  __device__ __forceinline__ void update(Vector& all_u, const T (&u)[rows]) {
    constexpr int kr = Lower::diagonal_row(kc);
    T w[rows];
#pragma unroll
    for (int r = kr; r < rows; ++r) w[r] = shared.w.at(r * P, a.p);
#pragma unroll
    for (int c = kc; c < cols; ++c) {
      const T of_u = conj(all_u.at(c * Q, a.q)), of_w = conj(shared.w.at(c * Q, a.q));
#pragma unroll
      for (int r = kr; r < rows; ++r)
        if (r >= Lower::diagonal_row(c))
          a.slot[r][c] = minus_product(minus_product(a.slot[r][c], u[r], of_w), w[r], of_u);
    }
  }
};

template <class Problem, int P, int Q, int Bytes, bool InWork, bool Bisects, class Team, class A,
          class W, class Work>
__device__ __forceinline__ int eigen_hermitian(TridiagonaliseTile<P, Q, Bytes, InWork, Bisects>,
                                               Team team, A a, [[maybe_unused]] W w, Work work) {
  using R = typename W::Value;
  constexpr int N = Problem::m_size;
  constexpr bool upper = Problem::fill_mode == fill_mode::upper;
  static_assert(Team::size >= warp_size || !(InWork || Bisects), "an idle team has no `work`");
  using Reduction = TileTridiagonalisation<typename A::Value, N, P, Q, Team>;
  auto& shared = reduction_room<typename Reduction::Exchange, Bytes, InWork>(team, work);

  team.rank = renewed<Team::size>(team.rank);
  Reduction reduction{team, shared, work.d, work.e};
  const auto size = reduction.load(a.template transposed<upper>().template conjugated<upper>());
  reduction.reduce(StepsTo<Reduction::cols>{});
  if constexpr (Bisects) {
    const Outcome<R> outcome(size, true, N);
    bisect_all<N>(team, work.d, work.e, w, outcome.scale);
    return outcome.info;
  } else {
    report(team, work.back, size.from_unit());
    return 0;
  }
}
