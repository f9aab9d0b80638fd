// hegst with the lower triangle of A in a register tile, and the schedules that go with it in hegv.
#pragma once
#include "cholesky/registers.cuh"
#include "eigen/generalised.cuh"
#include "eigen/thread.cuh"
#include "eigen/tile.cuh"
#include "triangular/slabs.cuh"

// On a P x Q grid with Q <= P.
template <int P, int Q>
struct CongruenceTile {};

// Two of each take turns, so that one barrier a step is enough. The padding makes an odd count of
// 16 bytes, which keeps the teams of a warp in different banks.
template <class T, int Length, int Q>
struct CongruenceLines {
  Line<T, Length, Q> column[2], multipliers[2];
  char padding[16];
};

// A <- inverse(L) * A * inverse(L)^H if it Divides, and else L * A * L^H. Either factor is a
// product of matrices G that differ from the identity in one column, and a step makes A <- G * A *
// G^H.
template <bool Divides, int N, int P, int Q, class Team, class L>
struct TileCongruence {
  using T = typename L::Value;
  using R = Real<T>;
  using Lower = Tile<T, N, N, P, Q, Part::lower>;
  static constexpr int rows = Lower::rows, cols = Lower::cols, length = rows * P;
  static constexpr int shares = ceil_div(length, Team::size), direction = Divides ? 1 : -1;
  using Lines = CongruenceLines<T, length, Q>;
  static_assert(Q <= P, "a slot column lies in one diagonal block");

  Team team;
  Lines& lines;
  L l;
  Lower a{team.rank};
  R next_pivot{};
  T next_column[shares]{};

  template <class A, int... step>
  __device__ __forceinline__ void apply(A lower, Steps<step...>) {
    a.load(team, lower);
    fetch<0>(Divides ? 0 : N - 1);
    (slot_column<Divides ? step : cols - 1 - step>(), ...);
    if constexpr (is_complex<T>)
      a.each([&](T& x, int r, int c) { x = a.p - a.q == c * Q - r * P ? T(real(x)) : x; });
    a.store(team, lower);
    team.sync();
  }

 private:
  // This thread's share of column k of L, a step before it is needed. Rows before Top are above it.
  template <int Top>
  __device__ __forceinline__ void fetch(int k) {
    next_pivot = real(l(k, k));
    const auto own = l.from(team.rank, k);
#pragma unroll
    for (int s = 0; s < shares; ++s) {
      const int i = s * Team::size + team.rank;
      next_column[s] = (s + 1) * Team::size > Top && i > k && i < N ? own(s * Team::size) : T(0);
    }
  }

  template <int kc>
  __device__ __forceinline__ void slot_column() {
    constexpr int count = lesser(Q, N - kc * Q);
#pragma unroll 1
    for (int step = 0; step < count; ++step) {
      const int k = kc * Q + (Divides ? step : count - 1 - step);
      const R pivot = Divides ? 1 / next_pivot : next_pivot;
      post<kc>(k, pivot);
      if (unsigned(k + direction) < N) fetch<kc * Q>(k + direction);
      team.sync();
      update<kc>(k, pivot);
    }
  }

  // Column k of the whole Hermitian matrix, and that of G below its pivot.
  template <int kc>
  __device__ __forceinline__ void post(int k, R pivot) {
    constexpr int kr = Lower::diagonal_row(kc);
    auto &column = lines.column[k & 1], &multipliers = lines.multipliers[k & 1];
#pragma unroll
    for (int s = kr * P / Team::size; s < shares; ++s) {
      if ((s + 1) * Team::size <= length || s * Team::size + team.rank < length)
        multipliers.at(s * Team::size, team.rank) =
            Divides ? next_column[s] * -pivot : next_column[s];
    }
    if (a.col(kc) == k) {
#pragma unroll
      for (int r = kr; r < rows; ++r)
        if (r > kr || a.row(r) >= k) column.at(r * P, a.p) = a.slot[r][kc];
    }
    if (a.row(kr) == k) {
#pragma unroll
      for (int c = 0; c <= kc; ++c)
        if (c < kc || a.col(c) < k) column.at(c * Q, a.q) = conj(a.slot[kr][c]);
    }
  }

  template <int kc>
  __device__ __forceinline__ void update(int k, R pivot) {
    constexpr int kr = Lower::diagonal_row(kc);
    auto &column = lines.column[k & 1], &multipliers = lines.multipliers[k & 1];
    const R diagonal = real(column.at(0, k)), half = diagonal / 2;
    T m[rows], x[rows];
#pragma unroll
    for (int r = kr; r < rows; ++r) {
      m[r] = multipliers.at(r * P, a.p);
      x[r] = column.at(r * P, a.p) + m[r] * half;
    }
    const R of_row = a.row(kr) == k ? pivot : 1, of_column = a.col(kc) == k ? pivot : 1;
#pragma unroll
    for (int c = 0; c < cols; ++c) {
      T of_x = column.at(c * Q, a.q), of_m = T(0);
      if (c == kc && a.col(c) == k) of_x = T(diagonal);
      if (c >= kc) of_m = multipliers.at(c * Q, a.q), of_x = of_x + of_m * half;
#pragma unroll
      for (int r = kr; r < rows; ++r) {
        if (r < Lower::diagonal_row(c)) continue;
        T& entry = a.slot[r][c];
        entry = minus_product(entry, -m[r], conj(of_x));
        if (c >= kc) entry = minus_product(entry, -x[r], conj(of_m));
        if (c == kc) entry = entry * of_column;
        if (r == kr && c <= kc) entry = entry * of_row;
      }
    }
  }
};

template <class Problem, int P, int Q, class Team, class A, class B, class Work>
__device__ __forceinline__ void hegst(CongruenceTile<P, Q>, Team team, A a, B b, Work) {
  constexpr bool divides = Problem::eig_type == 1;
  // Backwards, L^H is a lower triangle.
  const auto lower = as_lower<Problem>(a)
                         .template reversed<!divides>()
                         .template transposed<!divides>()
                         .template conjugated<!divides>();
  auto l = as_lower<Problem>(b)
               .template reversed<!divides>()
               .template transposed<!divides>()
               .template conjugated<!divides>();
  using Congruence = TileCongruence<divides, Problem::m_size, P, Q, Team, decltype(l)>;
  using Lines = typename Congruence::Lines;
  if constexpr (Team::size == 1) {
    Lines lines;
    Congruence{team, lines, l}.apply(lower, StepsTo<Congruence::cols>{});
  } else {
    team.rank = renewed<Team::size>(team.rank);
    Congruence{team, team.template shared<Lines>(), l}.apply(lower, StepsTo<Congruence::cols>{});
  }
}
