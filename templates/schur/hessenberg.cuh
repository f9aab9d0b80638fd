// The reduction to Hessenberg form. A member takes a whole row or column, so that a step needs
// no sum across the team.
#pragma once
#include "householder/reflector.cuh"
#include "schur/walker.cuh"

// m <- m * H in rows from `first`, for the reflector whose tail lies below h(k + 1, k).
template <class Walk, class H, class T, class M>
__device__ __forceinline__ void reflect_rows(Walk walk, H h, int k, T tau, M m, int first) {
  constexpr int n = Walk::order;
  if constexpr (is_basis<M>) {
    walk.share(first, n, [&](int i) __attribute__((always_inline)) {
      T sum = m(i, k + 1);
      walk.each(k + 2, n, [&](int j) { sum = minus_product(sum, -m(i, j), h(j, k)); });
      sum = sum * tau;
      m.set(i, k + 1, m(i, k + 1) - sum);
      walk.rewrite(
          k + 2, n, [&](int j) { return minus_product(m(i, j), sum, conj(h(j, k))); },
          [&](int j, T entry) { m.set(i, j, entry); });
    });
  }
}

// h <- Q^H * h * Q, with the reflectors below the subdiagonal, and each basis is multiplied by Q.
// Every member calls keep(k, tau) for each reflector. A real matrix has n - 2 of them.
template <class Walk, class H, class Right, class Left, class Keep>
__device__ __forceinline__ void reduce_to_hessenberg(Walk walk, H h, Right right, Left left,
                                                     Keep keep) {
  using T = typename H::Value;
  using R = Real<T>;
  constexpr int n = Walk::order, spare = is_complex<T> ? 1 : 2;
  walk.template in_step<0, spare>(0, n - spare, [&](int k, bool) __attribute__((always_inline)) {
    const T alpha = h(k + 1, k);
    R squares = plus_square(R(0), alpha), scale = 1;
    bool is_identity = imag(alpha) == 0;
    walk.each(k + 2, n, [&](int i) {
      squares = plus_square(squares, h(i, k));
      is_identity &= is_zero(h(i, k));
    });
    if (!is_safe_sum(squares)) {
      scale = scale_for_sum(squares), squares = 0;
      walk.each(k + 1, n, [&](int i) { squares = plus_square(squares, h(i, k) * scale); });
    }
    auto reflector = Reflector<T>::of(alpha * scale, squares);
    if (is_identity) reflector.tau = T(0);
    keep(k, reflector.tau);
    walk.team.sync();
    if (!is_identity) {
      if (walk.leads()) h.set(k + 1, k, T(reflector.beta * (1 / scale)));
      walk.share(k + 2, n, [&](int i) { h.set(i, k, h(i, k) * scale * reflector.factor); });
    }
    walk.team.sync();
    if (!is_identity) {
      reflect_rows(walk, h, k, reflector.tau, h, 0);
      reflect_rows(walk, h, k, reflector.tau, right, 0);
      reflect_rows(walk, h, k, reflector.tau, left, 0);
    }
    walk.team.sync();
    if (!is_identity) reflect_rows(walk, h, k, reflector.tau, h.adjoint(), k + 1);
    walk.team.sync();
  });
}

template <class Walk, class H>
__device__ __forceinline__ void clear_below_subdiagonal(Walk walk, H h) {
  walk.share(2, Walk::order, [&](int i) __attribute__((always_inline)) {
    walk.each(0, i - 1, [&](int j) { h.set(i, j, typename H::Value(0)); });
  });
  walk.team.sync();
}
