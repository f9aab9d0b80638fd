// Real and complex numbers behind one set of names.
#pragma once

using Offset = long long;

template <class A, class B>
inline constexpr bool same_type = false;
template <class A>
inline constexpr bool same_type<A, A> = true;

template <bool First, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool First, class A, class B>
using Either = typename Choice<First, A, B>::Type;

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
__host__ __device__ constexpr int lesser(int a, int b) { return a < b ? a : b; }
__host__ __device__ constexpr int greater(int a, int b) { return a < b ? b : a; }

template <class R>
struct alignas(2 * sizeof(R)) Complex {
  R re, im;

  Complex() = default;
  __device__ __forceinline__ Complex(R real_part, R imaginary_part = 0)
      : re(real_part), im(imaginary_part) {}

  friend __device__ __forceinline__ Complex operator-(Complex a) { return {-a.re, -a.im}; }
  friend __device__ __forceinline__ Complex operator+(Complex a, Complex b) {
    return {a.re + b.re, a.im + b.im};
  }
  friend __device__ __forceinline__ Complex operator-(Complex a, Complex b) {
    return {a.re - b.re, a.im - b.im};
  }
  friend __device__ __forceinline__ Complex operator*(Complex a, R b) {
    return {a.re * b, a.im * b};
  }
  friend __device__ __forceinline__ Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
};

template <class T>
struct RealPart {
  using Type = T;
};
template <class R>
struct RealPart<Complex<R>> {
  using Type = R;
};
template <class T>
using Real = typename RealPart<T>::Type;
template <class T>
inline constexpr bool is_complex = !same_type<T, Real<T>>;

template <class T>
__device__ __forceinline__ Real<T> real(T x) {
  if constexpr (is_complex<T>)
    return x.re;
  else
    return x;
}

template <class T>
__device__ __forceinline__ Real<T> imag(T x) {
  if constexpr (is_complex<T>)
    return x.im;
  else
    return 0;
}

template <class T>
__device__ __forceinline__ T conj(T x) {
  if constexpr (is_complex<T>)
    return {x.re, -x.im};
  else
    return x;
}

template <class T>
__device__ __forceinline__ bool is_zero(T x) {
  return real(x) == 0 && imag(x) == 0;
}

// c - a * b, associated so that every product fuses with an addition.
template <class T>
__device__ __forceinline__ T minus_product(T c, T a, T b) {
  if constexpr (is_complex<T>)
    return {c.re - a.re * b.re + a.im * b.im, c.im - a.re * b.im - a.im * b.re};
  else
    return c - a * b;
}
