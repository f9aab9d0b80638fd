// Division and square roots at the price of multiplications, over the whole exponent range.
#pragma once
#include "core/scalar.cuh"

// A reciprocal is a normal number if its argument lies between `tiny` and 1 / `tiny`.
// `rescue` brings every subnormal number into that range.
template <class R>
struct SafeRange;
template <>
struct SafeRange<float> {
  static constexpr float tiny = 0x1p-124f, rescue = 0x1p30f;
};
template <>
struct SafeRange<double> {
  static constexpr double tiny = 0x1p-1020, rescue = 0x1p60;
};

// The power of two that takes a positive x of the safe range into [1, 2).
__device__ __forceinline__ float normaliser(float x) {
  return __int_as_float(0x7f000000 - (__float_as_int(x) & 0x7f800000));
}
__device__ __forceinline__ double normaliser(double x) {
  return __longlong_as_double((0x7feLL << 52) - (__double_as_longlong(x) & (0x7ffLL << 52)));
}

// Divides many numbers by one pivot. The reciprocal of a subnormal pivot would overflow, and that
// of a huge one would lose digits, so both sides are first scaled by a power of two.
template <class T>
struct Divisor {
  using R = Real<T>;
  R scale;
  T inverse;

  __device__ __forceinline__ explicit Divisor(T pivot) {
    constexpr R tiny = SafeRange<R>::tiny, rescue = SafeRange<R>::rescue;
    const R size = is_complex<T> ? fmax(fabs(real(pivot)), fabs(imag(pivot))) : fabs(real(pivot));
    scale = size < tiny ? rescue : size > 1 / tiny ? 1 / rescue : R(1);
    if constexpr (is_complex<T>) {
      const R to_unit = normaliser(size * scale);
      const T unit = pivot * scale * to_unit;
      inverse = conj(unit) * (1 / (unit.re * unit.re + unit.im * unit.im)) * to_unit;
    } else {
      inverse = 1 / (pivot * scale);
    }
  }

  __device__ __forceinline__ T divide(T x) const { return x * scale * inverse; }
};

__device__ __forceinline__ float inverse_root(float x) { return rsqrtf(x); }
__device__ __forceinline__ double inverse_root(double x) { return rsqrt(x); }

// sqrt(x) from inverse_root(x). One Newton step makes the root of a perfect square exact.
template <class R>
__device__ __forceinline__ R root_from_inverse(R x, R inverse) {
  const R guess = x * inverse;
  return inverse == 0 ? x : fma(fma(-guess, guess, x), inverse * R(0.5), guess);
}
