// The exponential by products alone: Taylor's polynomial of degree 8 in three of them, and then
// squarings. Besides the running sums it holds two matrices.
#pragma once
#include "core/product.cuh"
#include "core/scaling.cuh"
#include "core/workspace.cuh"
#include "products/update.cuh"

// With S = A^2, B = A + S / 4 and F = S B, the polynomial less 1 is
//   B + own_s S + own_f F + (S + left_f F) (right_b B + right_s S + right_f F).
// These follow from the factorisation of Bader, Blanes and Casas (2019).
struct TaylorOfEight {
  static constexpr double own_s = 0.25, own_f = 0.059249617736388274;
  static constexpr double left_f = 0.16254698517784172, right_b = 0.1074170489302784;
  static constexpr double right_s = -0.01746031746031746, right_f = 0.002441296566597236;
};

// The polynomial's backward error is one rounding while the root of the norm of A^2 is below
// `reach`. The norm of A itself may be far larger. With entries below 2^`most_power`, the squares
// of the entries of A^2 have a finite sum.
template <class R>
struct TaylorRange;
template <>
struct TaylorRange<float> {
  static constexpr float reach = 0.58f;
  static constexpr int most_power = 16;
};
template <>
struct TaylorRange<double> {
  static constexpr double reach = 0.0499;
  static constexpr int most_power = 240;
};

// `sums` is a matrix that the team shares out. sums.each(visit) calls visit(element, i, j) for this
// member's part, and sums.add(x, y) adds a product; an idle team calls neither. x and y are scratch
// matrices, and `ones` is a real vector. Returns `info`.
template <int N, class Team, class Sums, class A, class E, class M, class Ones>
__device__ __forceinline__ int exponentiate(Team team, Sums& sums, A a, E e, M x, M y, Ones ones) {
  using T = typename A::Value;
  using R = Real<T>;
  using Wide = typename Sums::Wide;
  using W = Real<Wide>;
  using Range = TaylorRange<R>;
  using C = TaylorOfEight;
  const auto power_of = [](R size) {
    return (leading_bits(size) >> Magnitude<R>::shift) - Magnitude<R>::special / 2;
  };
  const auto keep = [](M m, int i, int j, Wide value) { m.set(i, j, converted<T>(value)); };

  Magnitude<R> given, found;
  if (team.active) {
    sums.each([&](Wide& sum, int i, int j) {
      const T entry = a(i, j);
      given.include(entry), sum = converted<Wide>(entry);
    });
  }
  given.share(team);
  const int early = greater(0, power_of(given.from_unit()) - Range::most_power) * given.is_finite();
  const R early_scale = ldexp(R(1), -early);
  if (team.active)
    sums.each([&](Wide& sum, int i, int j) { keep(x, i, j, sum * W(early_scale)), sum = Wide(0); });
  team.sync();

  W squares = 0;
  if (team.active) {
    sums.add(x, x);
    sums.each([&](Wide& sum, int, int) { squares = plus_square(squares, sum); });
  }
  constexpr R unit = 1 / (Range::reach * Range::reach * Range::reach * Range::reach);
  const R excess = team.reduce(R(squares), Sum{}) * unit;
  const int late = given.is_finite() ? greater(0, power_of(excess) + 4) / 4 : 0;
  const W scale = ldexp(R(1), -late);
  team.sync();
  if (team.active) {
    sums.each([&](Wide& sum, int i, int j) {
      const Wide s = sum * (scale * scale);
      keep(x, i, j, converted<Wide>(x(i, j)) * scale + s * W(0.25)), keep(y, i, j, s);
      sum = Wide(0);
    });
  }
  team.sync();
  if (team.active) sums.add(y, x);
  team.sync();
  if (team.active) {
    sums.each([&](Wide& sum, int i, int j) {
      const Wide b = converted<Wide>(x(i, j)), s = converted<Wide>(y(i, j)), f = sum;
      keep(x, i, j, s + f * W(C::left_f));
      keep(y, i, j, f * W(C::right_f) + s * W(C::right_s) + b * W(C::right_b));
      sum = f * W(C::own_f) + s * W(C::own_s) + b;
    });
    sums.each_row([&](int i) { ones.set(i, 1); });
  }
  team.sync();
  if (team.active) sums.add(x, y);

  // The power so far is sums + diag(ones): an entry of the diagonal is held less 1 until it decays.
  // So a slow part keeps its digits, however many squarings a fast one needs.
#pragma unroll 1
  for (int left = team.active ? early + late : 0; any_team_in_warp(team, left > 0); --left) {
    const bool is_due = Team::size >= warp_size || left > 0;
    team.sync();
    if (is_due) sums.each([&](Wide& sum, int i, int j) { keep(x, i, j, sum); });
    team.sync();
    if (is_due) {
      sums.each_row([&](int i) {
        const T whole = x(i, i) + T(ones(i));
        if (plus_square(R(0), whole) < R(0.25)) x.set(i, i, whole), ones.set(i, 0);
      });
    }
    team.sync();
    if (is_due) {
      sums.each([&](Wide& sum, int i, int j) { sum = sum * (W(ones(i)) + W(ones(j))); });
      sums.add(x, x);
    }
  }
  if (team.active) {
    sums.each([&](Wide& sum, int i, int j) {
      sum = sum + Wide(i == j ? W(ones(i)) : W(0));
      found.include(converted<T>(sum)), e.set(i, j, converted<T>(sum));
    });
  }
  found.share(team);
  team.sync();
  return !given.is_finite() || !found.is_finite();
}

// Sums that lie in the result, and are added to by a schedule of gemm's. Its team is always active.
template <int N, class Schedule, class Team, class E>
struct SumsInMemory {
  using Wide = typename E::Value;
  Team team;
  E e;

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    for_each_element(team, e, [&](int i, int j) {
      Wide sum = e(i, j);
      visit(sum, i, j), e.set(i, j, sum);
    });
  }

  template <class Visit>
  __device__ __forceinline__ void each_row(Visit visit) const {
    for (int i = team.rank; i < N; i += Team::size) visit(i);
  }

  template <class M>
  __device__ __forceinline__ void add(M x, M y) const {
    add_product<N, N, N, Part::whole>(Schedule{}, team, Real<Wide>(1), x, y, e);
  }
};

template <int N, class Schedule, class Team, class A, class E, class Work>
__device__ __forceinline__ int exponential_by(Schedule, Team team, A a, E e, Work work) {
  SumsInMemory<N, Schedule, Team, E> sums{team, e};
  return exponentiate<N>(team, sums, a, e, work.x.transposed(), work.y.transposed(), work.ones);
}

// The exponential of the transpose is the transpose of the exponential, so all go by rows.
template <class Problem, class Schedule, class Team, class A, class E, class Work, class Info>
__device__ __forceinline__ void expm(Schedule schedule, Team team, A a, E e, Work work, Info info) {
  report(team, info,
         exponential_by<Problem::m_size>(schedule, team, a.template transposed<!E::by_rows>(),
                                         e.template transposed<!E::by_rows>(), work));
}
