// Arithmetic without range checks, for schedules that first make sure their data needs none.
#pragma once
#include "core/scalar.cuh"

// Products and quotients of two numbers between `least` and `most` are normal, with room to spare.
template <class R>
struct Moderate;
template <>
struct Moderate<float> {
  static constexpr float least = 0x1p-44f, most = 0x1p50f;
};
template <>
struct Moderate<double> {
  static constexpr double least = 0x1p-440, most = 0x1p460;
};

// The hardware's first guesses. In double precision they are right to 20 bits.
#ifdef __CUDACC__
__device__ __forceinline__ float guess_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ double guess_reciprocal(double x) {
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}
__device__ __forceinline__ float guess_inverse_root(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ double guess_inverse_root(double x) {
  asm("rsqrt.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}
#else
inline double upper_word(double x) {
  return __longlong_as_double(__double_as_longlong(x) & ~0xffffffffLL);
}
inline float guess_reciprocal(float x) { return 1 / x; }
inline double guess_reciprocal(double x) { return upper_word(1 / upper_word(x)); }
inline float guess_inverse_root(float x) { return rsqrtf(x); }
inline double guess_inverse_root(double x) { return upper_word(rsqrt(upper_word(x))); }
#endif

// 1 / x to an ulp, if both are normal; and for a complex x, if |x|^2 is too.
template <class T>
__device__ __forceinline__ T quick_reciprocal(T x) {
  if constexpr (is_complex<T>) {
    return conj(x) * quick_reciprocal(x.re * x.re + x.im * x.im);
  } else if constexpr (same_type<T, float>) {
    return guess_reciprocal(x);
  } else {
    const double guess = guess_reciprocal(x), error = fma(-x, guess, 1.0);
    return fma(guess, fma(error, error, error), guess);
  }
}

// sqrt(x) to an ulp, for a normal x.
template <class R>
__device__ __forceinline__ R quick_root(R x) {
  const R inverse = guess_inverse_root(x), half = inverse * R(0.5);
  R root = x * inverse;
  if constexpr (same_type<R, double>) root = fma(fma(-root, root, x), half, root);
  return fma(fma(-root, root, x), half, root);
}
