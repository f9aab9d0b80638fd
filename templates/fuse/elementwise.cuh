// NumPy's elementwise operations, where C++ has none or means something else by them.
#pragma once
#include "core/division.cuh"

template <class R>
__device__ __forceinline__ R infinity() {
  return R(__int_as_float(0x7f800000));
}
template <class R>
__device__ __forceinline__ R not_a_number() {
  return R(__int_as_float(0x7fc00000));
}

template <bool Answer, class T>
__device__ __forceinline__ bool is_constantly(T) {
  return Answer;
}

template <class T>
constexpr bool is_integer = !is_complex<T> && !same_type<T, float> && !same_type<T, double>;

// A narrow or unsigned result wraps round, as in NumPy, where a GPU's own conversion would clamp.
template <class To, class R>
__device__ __forceinline__ To truncated(R x) {
  if constexpr (sizeof(To) < 4)
    return To(int(x));
  else if constexpr (To(-1) > To(0))
    return x < 0 || sizeof(To) == 4 ? To(static_cast<long long>(x)) : To(x);
  else
    return To(x);
}

// A complex number loses its imaginary part, except to bool.
template <class To, class From>
__device__ __forceinline__ To cast(From x) {
  if constexpr (same_type<To, bool>)
    return real(x) != 0 || imag(x) != 0;
  else if constexpr (is_complex<To>)
    return To(Real<To>(real(x)), Real<To>(imag(x)));
  else if constexpr (is_integer<To> && !is_integer<Real<From>>)
    return truncated<To>(real(x));
  else
    return To(real(x));
}

// Integer arithmetic that is defined for all operands. Division by zero gives zero.
namespace wrapping {

template <class T>
using Bits = Either<sizeof(T) == 8, unsigned long long, unsigned>;

template <class T>
__device__ __forceinline__ bool is_negative(T x) {
  if constexpr (T(-1) > T(0))
    return false;
  else
    return x < 0;
}

template <class T>
__device__ __forceinline__ T add(T a, T b) {
  return T(Bits<T>(a) + Bits<T>(b));
}
template <class T>
__device__ __forceinline__ T subtract(T a, T b) {
  return T(Bits<T>(a) - Bits<T>(b));
}
template <class T>
__device__ __forceinline__ T multiply(T a, T b) {
  return T(Bits<T>(a) * Bits<T>(b));
}
template <class T>
__device__ __forceinline__ T negative(T x) {
  return subtract(T(0), x);
}
template <class T>
__device__ __forceinline__ T absolute(T x) {
  return is_negative(x) ? negative(x) : x;
}
template <class T>
__device__ __forceinline__ T sign(T x) {
  return is_negative(x) ? T(-1) : T(x != 0);
}

// The least integer over -1 overflows, so that divisor is never given to the hardware.
template <class T>
__device__ __forceinline__ T fmod(T a, T b) {
  return b == 0 || absolute(b) == 1 ? T(0) : T(a % b);
}
template <class T>
__device__ __forceinline__ T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? T(rest + b) : rest;
}
template <class T>
__device__ __forceinline__ T floor_divide(T a, T b) {
  if (b == 0 || absolute(b) == 1) return multiply(a, b);
  return T(a / b - (a % b != 0 && is_negative(a) != is_negative(b)));
}

// A negative exponent gives the quotient, rounded towards zero.
template <class T>
__device__ __forceinline__ T power(T base, T exponent) {
  if (is_negative(exponent)) return absolute(base) != 1 ? T(0) : exponent & 1 ? base : T(1);
  T result = 1;
  for (; exponent != 0; exponent >>= 1, base = multiply(base, base))
    if (exponent & 1) result = multiply(result, base);
  return result;
}

template <class T>
__device__ __forceinline__ T left_shift(T x, T count) {
  return Bits<T>(count) < 8 * sizeof(T) ? T(Bits<T>(x) << count) : T(0);
}
template <class T>
__device__ __forceinline__ T right_shift(T x, T count) {
  return Bits<T>(count) < 8 * sizeof(T) ? T(x >> count) : is_negative(x) ? T(-1) : T(0);
}

}  // namespace wrapping

namespace ufunc {

// x / divisor with no branch, for many x: the compiler takes the reciprocal once. A quotient of
// singles is too far from a tie for a double's errors to change its rounding, unless it is
// subnormal.
__device__ __forceinline__ float divide_by_common(float x, float divisor) {
  return float(x * (1 / double(divisor)));
}

// These keep a NaN.
template <class T>
__device__ __forceinline__ T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
__device__ __forceinline__ T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class R>
__device__ __forceinline__ R sign(R x) {
  return x > 0 ? R(1) : x < 0 ? R(-1) : x == 0 ? R(0) : x;
}

template <class R>
__device__ __forceinline__ R heaviside(R x, R at_zero) {
  return x == 0 ? at_zero : maximum(sign(x), R(0));
}

template <class R>
__device__ __forceinline__ R remainder(R a, R b) {
  const R rest = fmod(a, b);
  return rest == 0 ? copysign(R(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

// Agrees with `remainder` even where a / b rounds up to a whole number.
template <class R>
__device__ __forceinline__ R floor_divide(R a, R b) {
  if (b == 0) return a / b;
  const R rest = fmod(a, b);
  const R whole = rint((a - rest) / b) - R(rest != 0 && (rest < 0) != (b < 0));
  return whole == 0 ? copysign(R(0), a / b) : whole;
}

template <class R>
__device__ __forceinline__ R logaddexp(R a, R b) {
  return maximum(a, b) + log1p(a == b ? R(1) : exp(-fabs(a - b)));
}

template <class R>
__device__ __forceinline__ R mantissa(R x) {
  int unused;
  return frexp(x, &unused);
}
template <class R>
__device__ __forceinline__ int exponent(R x) {
  int found;
  frexp(x, &found);
  return isfinite(x) ? found : 0;
}
template <class R>
__device__ __forceinline__ R ldexp(R x, long long exponent) {
  constexpr long long beyond_range = 4096;
  return ::ldexp(x, int(maximum(-beyond_range, minimum(exponent, beyond_range))));
}

template <class R>
__device__ __forceinline__ bool isnan(Complex<R> z) {
  return ::isnan(z.re) || ::isnan(z.im);
}
template <class R>
__device__ __forceinline__ bool isinf(Complex<R> z) {
  return ::isinf(z.re) || ::isinf(z.im);
}
template <class R>
__device__ __forceinline__ bool isfinite(Complex<R> z) {
  return ::isfinite(z.re) && ::isfinite(z.im);
}

template <class R>
__device__ __forceinline__ Complex<R> divide(Complex<R> a, R b) {
  return {a.re / b, a.im / b};
}
template <class R>
__device__ __forceinline__ Complex<R> divide(Complex<R> a, Complex<R> b) {
  if (b.im == 0) return divide(a, b.re);
  if (!::isfinite(b.re) && !::isfinite(b.im)) return {not_a_number<R>(), not_a_number<R>()};
  return isinf(b) ? a * R(0) : Divisor<Complex<R>>(b).divide(a);
}

// A power of two after which the modulus of z neither overflows nor is subnormal. It is a square.
template <class R>
__device__ __forceinline__ R modulus_scale(Complex<R> z) {
  constexpr R tiny = SafeRange<R>::tiny, rescue = SafeRange<R>::rescue;
  const R size = fmax(fabs(z.re), fabs(z.im));
  return size < tiny ? rescue : size > 1 / tiny ? R(0.0625) : R(1);
}

template <class R>
__device__ __forceinline__ Complex<R> sign(Complex<R> z) {
  if (::isinf(z.re) != ::isinf(z.im))
    return ::isinf(z.re) ? Complex<R>(sign(z.re), 0) : Complex<R>(0, sign(z.im));
  z = z * modulus_scale(z);
  const R size = hypot(z.re, z.im);
  return size == 0 ? Complex<R>(0) : divide(z, size);
}

template <class R>
__device__ __forceinline__ Complex<R> sqrt(Complex<R> z) {
  if (::isinf(z.im)) return {infinity<R>(), z.im};
  const R scale = modulus_scale(z), re = z.re * scale;
  const R larger = ::sqrt((fabs(re) + hypot(re, z.im * scale)) / 2) / ::sqrt(scale);
  const R smaller = larger == 0 ? R(0) : fabs(z.im) / (2 * larger);
  return {z.re >= 0 ? larger : smaller, copysign(z.re >= 0 ? smaller : larger, z.im)};
}

template <class R>
__device__ __forceinline__ Complex<R> exp(Complex<R> z) {
  if (z.re == -infinity<R>() && !::isfinite(z.im)) return Complex<R>(0);
  const R size = ::exp(z.re);
  return {size * ::cos(z.im), z.im == 0 ? z.im : size * ::sin(z.im)};
}

template <class R>
__device__ __forceinline__ Complex<R> log(Complex<R> z) {
  const R scale = modulus_scale(z);
  return {::log(hypot(z.re * scale, z.im * scale)) - ::log(scale), atan2(z.im, z.re)};
}

template <class R>
__device__ __forceinline__ Complex<R> sin(Complex<R> z) {
  return {::sin(z.re) * cosh(z.im), ::cos(z.re) * sinh(z.im)};
}
template <class R>
__device__ __forceinline__ Complex<R> cos(Complex<R> z) {
  return {::cos(z.re) * cosh(z.im), -::sin(z.re) * sinh(z.im)};
}

// Small whole exponents multiply, which is exact where it can be.
template <class R>
__device__ __forceinline__ Complex<R> power(Complex<R> base, Complex<R> exponent) {
  if (exponent.im == 0 && fabs(exponent.re) < 100 && exponent.re == rint(exponent.re)) {
    Complex<R> result(1);
    for (int left = int(fabs(exponent.re)); left != 0; left >>= 1, base = base * base)
      if (left & 1) result = result * base;
    return exponent.re < 0 ? divide(Complex<R>(1), result) : result;
  }
  if (base.re == 0 && base.im == 0 && exponent.re > 0) return Complex<R>(0);
  return exp(exponent * log(base));
}

}  // namespace ufunc
