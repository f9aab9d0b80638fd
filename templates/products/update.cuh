// c <- alpha * a * b + beta * c, which every product reduces to.
#pragma once
#include "core/loops.cuh"
#include "core/norm.cuh"
#include "core/summation.cuh"

// A view that reads as beta * c and writes to c. Scale is c's type or its real type.
template <class C, class Scale, bool RealDiagonal>
struct Destination {
  using Value = typename C::Value;
  static constexpr bool by_rows = C::by_rows;

  C c;
  Scale beta;
  int below_diagonal = 0;  // of its first element
  int rows = c.rows, cols = c.cols;

  __device__ __forceinline__ Destination from(int i, int j) const {
    return {c.from(i, j), beta, below_diagonal + i - j};
  }

  // As in the BLAS, a beta of 0 reads nothing, and one of 1 multiplies nothing: that would turn the
  // other part of a complex Inf into NaN.
  __device__ __forceinline__ Value operator()(int i, int j) const {
    const Value old = is_zero(beta) ? Value(0) : c(i, j);
    return is_complex<Scale> && is_zero(beta - Scale(1)) ? old : old * beta;
  }

  __device__ __forceinline__ void set(int i, int j, Value x) const {
    c.set(i, j, RealDiagonal && below_diagonal + i == j ? Value(real(x)) : x);
  }
};

// c += alpha * a * b in the given part of the M x N c, for an inner dimension of K. If alpha is 0,
// a and b are not read. Each schedule has an overload, and all return with c visible to the team.
template <int M, int N, int K, Part part, class Team, class Scale, class A, class B, class C>
__device__ __forceinline__ void add_product(General, Team team, Scale alpha, A a, B b, C c) {
  using T = typename C::Value;
  const int depth = is_zero(alpha) ? 0 : K;
  for_each_element<part>(team, c, [&](int i, int j) {
    const auto include = [&](T sum, int k) { return minus_product(sum, -a(i, k), b(k, j)); };
    const T sum = sum_over<is_long_sum(K)>(T(0), 0, depth, 1, include);
    c.set(i, j, c(i, j) + sum * alpha);
  });
}

// Teams that share a warp must be given the same alpha and beta.
template <class Problem, Part part, bool RealDiagonal, class Schedule, class Team, class Scale,
          class A, class B, class C>
__device__ __forceinline__ void update_by_product(Schedule schedule, Team team, Scale alpha, A a,
                                                  B b, Scale beta, C c) {
  if (is_zero(alpha) && is_zero(beta - Scale(1))) return;
  add_product<Problem::m_size, Problem::n_size, Problem::k_size, part>(
      schedule, team, alpha, a, b, Destination<C, Scale, RealDiagonal>{c, beta});
}
