// The powers of two that bring a matrix to a safe size.
#pragma once
#include "core/loops.cuh"
#include "core/scaling.cuh"

// The largest number that a Magnitude has included, to at least six digits.
template <class R>
__device__ __forceinline__ R rough_size(Magnitude<R> size) {
  if constexpr (same_type<R, float>)
    return __int_as_float(size.bits);
  else
    return __longlong_as_double(static_cast<long long>(size.bits) << 32);
}

// The smallest of some numbers that is not 0, to at least six digits. Without any, it is huge.
template <class R>
struct Smallest {
  unsigned bits_less_one = 0x7effffff;  // so that 0 counts as the largest

  __device__ __forceinline__ void include(R x) {
    const unsigned other = (leading_bits(x) & 0x7fffffff) - 1u;
    bits_less_one = other < bits_less_one ? other : bits_less_one;
  }
  __device__ __forceinline__ void include(Complex<R> x) { include(fabs(x.re) + fabs(x.im)); }

  template <class Team>
  __device__ __forceinline__ void share(Team team) {
    bits_less_one = team.reduce(int(bits_less_one), Least{});
  }

  __device__ __forceinline__ R value() const {
    return rough_size(Magnitude<R>{int(bits_less_one + 1)});
  }
};

// Takes a dense matrix as high as sums of its squares allow on a rotation's quick path, which
// leaves the most room below for its small values. `back` is NaN if it is not finite.
template <class R>
struct ReductionScale {
  static constexpr R top = same_type<R, float> ? 0x1p48 : 0x1p466;
  static constexpr R least_squares = 0x1p10 * SafeRange<R>::tiny;  // that make a reflector
  R forward, back;

  __device__ __forceinline__ explicit ReductionScale(Magnitude<R> size) {
    if (size.is_finite())
      size.bits = greater(size.bits - leading_bits(top) + leading_bits(R(1)), 0);
    forward = size.to_unit();
    back = size.from_unit();
  }
};

// Every member gets it.
template <int Unrolled = 4, class Team, class D, class E>
__device__ __forceinline__ auto bidiagonal_size(Team team, D d, E e) {
  Magnitude<typename D::Value> size;
  if (team.active) {
#pragma unroll Unrolled
    for (int i = team.rank; i < d.rows; i += Team::size) {
      size.include(d(i));
      if (i < e.rows) size.include(e(i));
    }
  }
  size.share(team);
  return size;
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

  __device__ __forceinline__ explicit BidiagonalScale(Magnitude<R> size)
      : is_finite(size.is_finite()), forward(size.to_unit()), back(size.from_unit()) {
    constexpr R room = 0x1p12;
    if (!is_finite || forward > 1) return;
    const bool is_huge = forward < SafeRange<R>::tiny * room;
    forward = is_huge ? 1 / room : R(1);
    back = is_huge ? room : R(1);
  }
};
