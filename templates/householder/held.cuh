// Makes a reflector from a vector in registers, of which each thread holds a share.
#pragma once
#include "core/rotation.cuh"
#include "householder/reflector.cuh"

// Of the entries from `first` on.
template <int first, class T, int Count>
__device__ __forceinline__ Real<T> own_squares(const T (&v)[Count], Real<T> scale = 1) {
  Real<T> sum = 0;
#pragma unroll
  for (int i = first; i < Count; ++i) sum = plus_square(sum, v[i] * scale);
  return sum;
}

// Reflector::of, without the care for special cases that a safe sum does not need.
template <class T>
__device__ __forceinline__ Reflector<T> quick_reflector(T alpha, Real<T> squares) {
  using R = Real<T>;
  const R inverse = quick_inverse_root(squares);
  const R beta = -copysign(root_from_inverse(squares, inverse), real(alpha));
  const T head = alpha - T(beta), tau = head * copysign(inverse, real(alpha));
  if constexpr (is_complex<T>)
    return {beta, tau, conj(head) * quick_reciprocal(plus_square(R(0), head))};
  else
    return {beta, tau, quick_reciprocal(head)};
}

// h, or else the identity; and its tail in v, from `first` on.
template <int first, class T, int Count>
__device__ __forceinline__ Reflector<T> with_tail(Reflector<T> h, bool is_identity, T alpha,
                                                  T (&v)[Count]) {
  if (is_identity) h = Reflector<T>::identity(alpha);
#pragma unroll
  for (int i = first; i < Count; ++i) v[i] = v[i] * h.factor;
  return h;
}

// Turns the entries of v from `first` on into the tail of a reflector, over the whole exponent
// range. `total` sums over the threads that share the vector, and `tail` is that of their squares.
// A thread whose result is not `wanted` only runs along.
template <int first, class Team, class T, int Count, class Total>
__device__ __forceinline__ Reflector<T> reflect_held(Team team, T alpha, Real<T> tail,
                                                     T (&v)[Count], Total total,
                                                     bool wanted = true) {
  using R = Real<T>;
  const R squares = plus_square(tail, alpha);
  bool is_identity = tail == 0 && imag(alpha) == 0;
  R back = 1;
  T head = alpha;
  if (any_team_in_warp(team, wanted && (tail == 0 || !is_safe_sum(squares)))) {
    const R scale = scale_for_sum(squares);
    const R magnified = total(own_squares<first>(v, SquareRange<R>::up));
    is_identity = is_identity && magnified == 0;
#pragma unroll
    for (int i = first; i < Count; ++i) v[i] = v[i] * scale;
    const R scaled = total(own_squares<first>(v));
    tail = scale == 1 ? tail : scaled;
    head = alpha * scale;
    back = normaliser(scale);
  }
  auto h = quick_reflector(head, plus_square(tail, head));
  h.beta *= back;
  return with_tail<first>(h, is_identity, alpha, v);
}
