#pragma once
#include "products/update.cuh"

template <transpose mode, class A>
__device__ __forceinline__ auto operated(A a) {
  return a.template transposed<mode != transpose::non_transposed>()
      .template conjugated<mode == transpose::conj_transposed>();
}

template <class Problem, class Schedule, class Team, class A, class B, class C>
__device__ __forceinline__ void gemm(Schedule schedule, Team team, A a, B b, C c,
                                     typename C::Value alpha, typename C::Value beta) {
  update_by_product<Problem, Part::whole, false>(schedule, team, alpha,
                                                 operated<Problem::transpose>(a),
                                                 operated<Problem::transpose_b>(b), beta, c);
}

// The transpose of X * X^H is conj(X) * conj(X)^H, so the upper triangle is the lower one of that.
template <class Problem, bool Hermitian, class Schedule, class Team, class A, class C, class Scale>
__device__ __forceinline__ void rank_k_update(Schedule schedule, Team team, A a, C c, Scale alpha,
                                              Scale beta) {
  constexpr bool upper = Problem::fill_mode == fill_mode::upper;
  const auto x = operated<Problem::transpose>(a).template conjugated<(Hermitian && upper)>();
  update_by_product<Problem, Part::lower, (Hermitian && is_complex<typename C::Value>)>(
      schedule, team, alpha, x, x.transposed().template conjugated<Hermitian>(), beta,
      c.template transposed<upper>());
}

template <class Problem, class Schedule, class Team, class A, class C>
__device__ __forceinline__ void herk(Schedule schedule, Team team, A a, C c,
                                     Real<typename C::Value> alpha, Real<typename C::Value> beta) {
  rank_k_update<Problem, true>(schedule, team, a, c, alpha, beta);
}

template <class Problem, class Schedule, class Team, class A, class C>
__device__ __forceinline__ void syrk(Schedule schedule, Team team, A a, C c,
                                     typename C::Value alpha, typename C::Value beta) {
  rank_k_update<Problem, false>(schedule, team, a, c, alpha, beta);
}
