// CUDA's arithmetic functions and atomics for a host compiler.
#define SOLDX_CPU_UNARY(name)                                      \
  inline float name##f(float x) { return __builtin_##name##f(x); } \
  inline float name(float x) { return __builtin_##name##f(x); }    \
  inline double name(double x) { return __builtin_##name(x); }     \
  template <class Integer>                                         \
  double name(Integer x) {                                         \
    return __builtin_##name(double(x));                            \
  }
#define SOLDX_CPU_BINARY(name)                                                 \
  inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); }    \
  template <class X, class Y>                                                  \
  double name(X x, Y y) {                                                      \
    return __builtin_##name(double(x), double(y));                             \
  }

// clang-format off
SOLDX_CPU_UNARY(sqrt) SOLDX_CPU_UNARY(cbrt) SOLDX_CPU_UNARY(fabs) SOLDX_CPU_UNARY(floor)
SOLDX_CPU_UNARY(ceil) SOLDX_CPU_UNARY(round) SOLDX_CPU_UNARY(rint) SOLDX_CPU_UNARY(trunc)
SOLDX_CPU_UNARY(exp) SOLDX_CPU_UNARY(exp2) SOLDX_CPU_UNARY(expm1) SOLDX_CPU_UNARY(log)
SOLDX_CPU_UNARY(log2) SOLDX_CPU_UNARY(log10) SOLDX_CPU_UNARY(log1p) SOLDX_CPU_UNARY(sin)
SOLDX_CPU_UNARY(cos) SOLDX_CPU_UNARY(tan) SOLDX_CPU_UNARY(asin) SOLDX_CPU_UNARY(acos)
SOLDX_CPU_UNARY(atan) SOLDX_CPU_UNARY(sinh) SOLDX_CPU_UNARY(cosh) SOLDX_CPU_UNARY(tanh)
SOLDX_CPU_UNARY(asinh) SOLDX_CPU_UNARY(acosh) SOLDX_CPU_UNARY(atanh)
SOLDX_CPU_UNARY(erf) SOLDX_CPU_BINARY(pow) SOLDX_CPU_BINARY(atan2) SOLDX_CPU_BINARY(hypot)
SOLDX_CPU_BINARY(fmod) SOLDX_CPU_BINARY(fmin) SOLDX_CPU_BINARY(fmax) SOLDX_CPU_BINARY(copysign)

inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
// clang-format on
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float frexp(float x, int* exponent) { return __builtin_frexpf(x, exponent); }
inline double frexp(double x, int* exponent) { return __builtin_frexp(x, exponent); }
inline float ldexp(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
inline double ldexp(double x, int exponent) { return __builtin_ldexp(x, exponent); }
inline double rsqrt(double x) { return 1 / __builtin_sqrt(x); }
inline float rsqrtf(float x) { return float(rsqrt(double(x))); }
inline float rsqrt(float x) { return rsqrtf(x); }

template <class T>
bool isnan(T x) {
  return __builtin_isnan(x);
}
template <class T>
bool isinf(T x) {
  return __builtin_isinf(x);
}
template <class T>
bool isfinite(T x) {
  return __builtin_isfinite(x);
}
template <class T>
bool signbit(T x) {
  return __builtin_signbit(x);
}
template <class T>
T abs(T x) {
  return x <= 0 ? 0 - x : x;
}
// As on the GPU, these prefer a number to a NaN.
template <class A, class B>
auto min(A a, B b) {
  return b < a || a != a ? +b : +a;
}
template <class A, class B>
auto max(A a, B b) {
  return a < b || a != a ? +b : +a;
}

namespace soldx_cpu {

template <class To, class From>
To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace soldx_cpu

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __float_as_int(float x) { return soldx_cpu::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return soldx_cpu::same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return soldx_cpu::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return soldx_cpu::same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return soldx_cpu::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return soldx_cpu::same_bits<double>(x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
template <class T>
T __ldg(const T* address) {
  return *address;
}

namespace soldx_cpu {

template <class T, class Change>
T update_atomically(T* address, Change change) {
  T seen, wanted;
  __atomic_load(address, &seen, __ATOMIC_RELAXED);
  do wanted = change(seen);
  while (!__atomic_compare_exchange(address, &seen, &wanted, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED));
  return seen;
}

}  // namespace soldx_cpu

#define SOLDX_CPU_ATOMIC(name, result)                                                         \
  template <class T, class V>                                                                  \
  T name(T* address, V value) {                                                                \
    return soldx_cpu::update_atomically(address, [x = T(value)](T old) { return T(result); }); \
  }
SOLDX_CPU_ATOMIC(atomicAdd, old + x)
SOLDX_CPU_ATOMIC(atomicSub, old - x)
SOLDX_CPU_ATOMIC(atomicMin, min(old, x))
SOLDX_CPU_ATOMIC(atomicMax, max(old, x))
SOLDX_CPU_ATOMIC(atomicAnd, old& x)
SOLDX_CPU_ATOMIC(atomicOr, old | x)
SOLDX_CPU_ATOMIC(atomicExch, x)

template <class T, class E, class V>
T atomicCAS(T* address, E expected, V value) {
  return soldx_cpu::update_atomically(address,
                                      [=](T old) { return old == T(expected) ? T(value) : old; });
}
