// Sizes as integers, and the powers of two that bring a problem to a safe size.
#pragma once
#include "core/division.cuh"
#include "core/loops.cuh"

__device__ __forceinline__ int leading_bits(float x) { return __float_as_int(x); }
__device__ __forceinline__ int leading_bits(double x) { return __double2hiint(x); }

// The leading bits of |x|. They order as the sizes do, with Inf and then NaN above every number,
// so a maximum of them loses no NaN and is one instruction.
template <class T>
__device__ __forceinline__ int size_bits(T x) {
  if constexpr (is_complex<T>)
    return greater(size_bits(x.re), size_bits(x.im));
  else
    return leading_bits(x) & 0x7fffffff;
}

template <class R>
__device__ __forceinline__ R size_from_bits(int bits) {
  if constexpr (same_type<R, float>)
    return __int_as_float(bits);
  else
    return __longlong_as_double(static_cast<long long>(bits) << 32);
}

template <class R>
inline constexpr int infinite_size = same_type<R, float> ? 0x7f800000 : 0x7ff00000;

struct LargerSize {
  __device__ __forceinline__ int operator()(int a, int b) const { return greater(a, b); }
};

// The power of two that takes this size into [1, 2), or as near as a normal number can.
template <class R>
__device__ __forceinline__ R scale_to_unit(int size) {
  constexpr R tiny = SafeRange<R>::tiny;
  return normaliser(size_from_bits<R>(lesser(greater(size, size_bits(tiny)), size_bits(1 / tiny))));
}

// The size of the largest entry of a bidiagonal matrix, for every member.
template <int Unrolled = 4, class Team, class D, class E>
__device__ __forceinline__ int bidiagonal_size(Team team, D d, E e) {
  int size = 0;
  if (team.active) {
#pragma unroll Unrolled
    for (int i = team.rank; i < d.rows; i += Team::size)
      size = greater(size, greater(size_bits(d(i)), i < e.rows ? size_bits(e(i)) : 0));
  }
  return team.reduce(size, LargerSize{});
}

template <int Unrolled = 4, class Team, class D, class E, class R>
__device__ __forceinline__ void scale_bidiagonal(Team team, D d, E e, R scale) {
  if (team.active) {
#pragma unroll Unrolled
    for (int i = team.rank; i < d.rows; i += Team::size) {
      d.set(i, d(i) * scale);
      if (i < e.rows) e.set(i, e(i) * scale);
    }
  }
  team.sync();
}

// How the iteration scales a bidiagonal matrix. A large one shrinks only as far as it must, so that
// its small entries keep their digits. One that holds Inf or NaN becomes all NaN.
template <class R>
struct BidiagonalScale {
  bool is_finite;
  R forward, back;

  __device__ __forceinline__ explicit BidiagonalScale(int size)
      : is_finite(size < infinite_size<R>) {
    constexpr R room = 0x1p12;
    forward = size < size_bits(R(1))                              ? scale_to_unit<R>(size)
              : size < size_bits(1 / (SafeRange<R>::tiny * room)) ? R(1)
                                                                  : 1 / room;
    back = is_finite ? normaliser(forward) : size_from_bits<R>(0x7fffffff);
  }
};
