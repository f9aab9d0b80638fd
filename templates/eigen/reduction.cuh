// Reduction of a Hermitian matrix to real tridiagonal form, with LAPACK's storage: hetrd and latrd.
// Only the lower triangle is used. LAPACK's upper form is the lower one on reversed views.
#pragma once
#include "householder/reflector.cuh"

template <class Problem, class Matrix>
__device__ __forceinline__ Matrix reversed_if_upper(Matrix a) {
  return a.template reversed<Problem::fill_mode == fill_mode::upper>();
}

// w <- A * v, for the Hermitian matrix that the lower triangle of `a` stands for.
template <bool IsLong = false, class Team, class A, class V, class W>
__device__ __forceinline__ void hermitian_product(Team team, A a, V v, W w) {
  using T = typename A::Value;
  for_each_element(team, w, [&](int i, int) {
    const auto left = [&](T sum, int j) { return minus_product(sum, -a(i, j), v(j)); };
    const auto right = [&](T sum, int j) { return minus_product(sum, -conj(a(j, i)), v(j)); };
    const T to_diagonal = sum_over<IsLong>(v(i) * real(a(i, i)), 0, i, 1, left);
    w.set(i, sum_over<IsLong>(to_diagonal, i + 1, a.rows, 1, right));
  });
}

// a -= x * y^H + y * x^H in the lower triangle, whose diagonal is left real.
template <class Team, class A, class X, class Y>
__device__ __forceinline__ void subtract_hermitian_pair(Team team, A a, X x, Y y) {
  using T = typename A::Value;
  for_each_element<Part::lower>(team, a, [&](int i, int j) {
    const T entry = minus_product(minus_product(a(i, j), x(i), conj(y(j))), y(i), conj(x(j)));
    a.set(i, j, i == j ? T(real(entry)) : entry);
  });
}

// Replaces a column by the whole vector of its reflector, the leading 1 included.
template <bool IsLong = false, class Team, class Column>
__device__ __forceinline__ auto expose_reflector(Team team, Column column) {
  const auto h = make_reflector<IsLong>(team, column(0), column.from(1, 0));
  report(team, column, 1);
  team.sync();
  return h;
}

// Turns w = A * v into the w for which H^H * A * H = A - v * w^H - w * v^H.
template <bool IsLong = false, class Team, class T, class V, class W>
__device__ __forceinline__ void complete_update(Team team, T tau, V v, W w) {
  const auto include = [&](Real<T> sum, int i) { return sum + real(conj(v(i)) * w(i)); };
  const auto energy = sum_over<IsLong>(Real<T>(0), team.rank, v.rows, Team::size, include);
  const T along = conj(tau) * (team.reduce(energy, Sum{}) / 2);
  team.sync();
  for_each_element(team, w, [&](int i, int) { w.set(i, tau * minus_product(w(i), along, v(i))); });
}

// The entries of tau that are still to come serve as scratch. Each schedule has an overload.
template <int N, class Team, class A, class D, class E, class Tau>
__device__ __forceinline__ void tridiagonalise_lower(General, Team team, A a, D d, E e, Tau tau) {
  constexpr bool IsLong = is_long_for<Team>(N);
#pragma unroll 1
  for (int k = 0; k < a.rows - 1; ++k) {
    const auto v = a.below_diagonal(k);
    const auto w = tau.from(k, 0);
    const auto h = expose_reflector<IsLong>(team, v);
    if (!is_zero(h.tau)) {
      hermitian_product<IsLong>(team, a.trailing(k + 1), v, w);
      complete_update<IsLong>(team, h.tau, v, w);
      subtract_hermitian_pair(team, a.trailing(k + 1), v, w);
    }
    report(team, v, h.beta);
    report(team, e.from(k, 0), h.beta);
    report(team, w, h.tau);
  }
  for_each_element(team, d, [&](int i, int) {
    d.set(i, real(a(i, i)));
    a.set(i, i, d(i));
  });
}

template <class Problem, class Schedule, class Team, class A, class D, class E, class Tau>
__device__ __forceinline__ void hetrd(Schedule schedule, Team team, A a, D d, E e, Tau tau) {
  tridiagonalise_lower<Problem::m_size>(
      schedule, team, reversed_if_upper<Problem>(a), reversed_if_upper<Problem>(d),
      reversed_if_upper<Problem>(e), reversed_if_upper<Problem>(tau));
}

// y -= a * x
template <class Team, class Y, class A, class X>
__device__ __forceinline__ void subtract_combination(Team team, Y y, A a, X x) {
  for_each_element(team, y, [&](int i, int) {
    auto sum = y(i);
#pragma unroll 4
    for (int j = 0; j < a.cols; ++j) sum = minus_product(sum, a(i, j), x(j));
    y.set(i, sum);
  });
}

// y -= left * right^H * v, through a scratch vector that starts and ends as zeros.
template <class Team, class Y, class Left, class Right, class V>
__device__ __forceinline__ void subtract_low_rank(Team team, Y y, Left left, Right right, V v,
                                                  Y scratch) {
  using T = typename Y::Value;
  subtract_combination(team, scratch, right.adjoint(), v);
  transform(team, scratch, [](T x) { return -x; });
  subtract_combination(team, y, left, scratch);
  transform(team, scratch, [](T) { return T(0); });
}

// Reduces as many columns as `w` has, and leaves the rest of `a` as it was.
template <class Team, class A, class E, class Tau, class W>
__device__ __forceinline__ void tridiagonalise_panel(Team team, A a, E e, Tau tau, W w) {
  using T = typename A::Value;
  const int n = a.rows;
  transform(team, w, [](T) { return T(0); });
#pragma unroll 1
  for (int k = 0; k < w.cols; ++k) {
    const auto column = a.block(k, k, n - k, 1), past_v = a.block(k, 0, n - k, k);
    const auto past_w = w.block(k, 0, n - k, k);
    subtract_combination(team, column, past_v, past_w.adjoint());
    subtract_combination(team, column, past_w, past_v.adjoint());
    if (team.rank == 0) column.set(0, real(column(0)));
    if (k == n - 1) break;

    const auto v = a.below_diagonal(k);
    const auto update = w.below_diagonal(k), scratch = w.block(0, k, k, 1);
    const auto h = expose_reflector(team, v);
    hermitian_product(team, a.trailing(k + 1), v, update);
    subtract_low_rank(team, update, past_v.from(1, 0), past_w.from(1, 0), v, scratch);
    subtract_low_rank(team, update, past_w.from(1, 0), past_v.from(1, 0), v, scratch);
    complete_update(team, h.tau, v, update);
    report(team, e.from(k, 0), h.beta);
    report(team, tau.from(k, 0), h.tau);
  }
  team.sync();
}

template <class Problem, class Team, class A, class E, class Tau, class W>
__device__ __forceinline__ void latrd(General, Team team, A a, E e, Tau tau, W w) {
  tridiagonalise_panel(team, reversed_if_upper<Problem>(a), reversed_if_upper<Problem>(e),
                       reversed_if_upper<Problem>(tau), reversed_if_upper<Problem>(w));
}
