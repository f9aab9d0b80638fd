// A complex number that is passed to `execute` by value.
#pragma once
#include "core/scalar.cuh"

template <bool>
struct OnlyIf {};
template <>
struct OnlyIf<true> {
  using Type = int;
};

// It may be given as a real, as {re, im}, or as any type that is laid out as two reals.
template <class R>
struct GivenComplex : Complex<R> {
  __device__ __forceinline__ GivenComplex(R real_part, R imaginary_part = 0)
      : Complex<R>(real_part, imaginary_part) {}

  template <class Pair, typename OnlyIf<__is_class(Pair)>::Type = 0>
  __device__ __forceinline__ GivenComplex(const Pair& pair)
      : Complex<R>(reinterpret_cast<const R*>(&pair)[0], reinterpret_cast<const R*>(&pair)[1]) {
    static_assert(sizeof(Pair) == 2 * sizeof(R),
                  "a complex value must be a pair of reals of the descriptor's precision");
  }
};
