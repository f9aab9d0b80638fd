// QR with the whole matrix in the registers of one thread. It tests the range at each step, since
// to start again on the general schedule would keep a fused function's matrix in local memory.
#pragma once
#include "core/tile.cuh"
#include "householder/reflector.cuh"

// As make_reflector, for column k of the tile.
template <int k, class Tile>
__device__ __forceinline__ auto make_reflector_alone(Tile& a) {
  using T = typename Tile::Value;
  using R = Real<T>;
  const T alpha = a.slot[k][k];
  if constexpr (k + 1 == Tile::rows && !is_complex<T>) return Reflector<T>::identity(alpha);
  R tail = 0;
#pragma unroll
  for (int r = k + 1; r < Tile::rows; ++r) tail = plus_square(tail, a.slot[r][k]);
  R scale = 1, unscale = 1;
  if (tail == 0 || !is_safe_sum(plus_square(tail, alpha))) {
    scale = scale_for_sum(plus_square(tail, alpha));
    unscale = 1 / scale;
    tail = 0;
    bool is_identity = imag(alpha) == 0;
#pragma unroll
    for (int r = k + 1; r < Tile::rows; ++r) {
      is_identity &= is_zero(a.slot[r][k]);
      a.slot[r][k] = a.slot[r][k] * scale;
      tail = plus_square(tail, a.slot[r][k]);
    }
    if (is_identity) return Reflector<T>::identity(alpha);
  }
  auto h = Reflector<T>::of(alpha * scale, plus_square(tail, alpha * scale));
  h.beta *= unscale;
#pragma unroll
  for (int r = k + 1; r < Tile::rows; ++r) a.slot[r][k] = a.slot[r][k] * h.factor;
  return h;
}

template <int k, class Tile, class Tau>
__device__ __forceinline__ void reflect_alone(Tile& a, Tau tau) {
  const auto h = make_reflector_alone<k>(a);
  a.slot[k][k] = h.beta;
  if (k < tau.rows) tau.set(k, h.tau);
  if (is_zero(h.tau)) return;
#pragma unroll
  for (int c = k + 1; c < Tile::cols; ++c) {
    auto product = a.slot[k][c];
#pragma unroll
    for (int r = k + 1; r < Tile::rows; ++r)
      product = minus_product(product, -conj(a.slot[r][k]), a.slot[r][c]);
    product = conj(h.tau) * product;
    a.slot[k][c] = a.slot[k][c] - product;
#pragma unroll
    for (int r = k + 1; r < Tile::rows; ++r)
      a.slot[r][c] = minus_product(a.slot[r][c], a.slot[r][k], product);
  }
}

template <class Tile, class Tau, int... k>
__device__ __forceinline__ void qr_alone(Tile& a, Tau tau, Steps<k...>) {
  (reflect_alone<k>(a, tau), ...);
}
