// Brings a matrix to a size near 1 by a power of two, and notices NaN and Inf on the way.
#pragma once
#include "core/division.cuh"
#include "core/team.cuh"

// In a matrix of size 1, an entry below `negligible` may be dropped, and one of `least` still has
// a normal square.
template <class R>
struct UnitRange;
template <>
struct UnitRange<float> {
  static constexpr float eps = 0x1p-24f, negligible = 0x1p-48f, least = 0x1p-62f;
};
template <>
struct UnitRange<double> {
  static constexpr double eps = 0x1p-53, negligible = 0x1p-400, least = 0x1p-500;
};

// The word that holds the sign and the exponent.
__device__ __forceinline__ int leading_bits(float x) { return __float_as_int(x); }
__device__ __forceinline__ int leading_bits(double x) { return __double2hiint(x); }

// The largest exponent among some numbers. It is kept as an integer, whose maximum loses no NaN.
template <class R>
struct Magnitude {
  static constexpr int shift = same_type<R, float> ? 23 : 20;
  static constexpr int special = same_type<R, float> ? 0xff : 0x7ff;  // the exponent of Inf and NaN

  int bits = 0;

  __device__ __forceinline__ void include(R x) {
    bits = greater(bits, leading_bits(x) & 0x7fffffff);
  }
  __device__ __forceinline__ void include(Complex<R> x) {
    include(x.re);
    include(x.im);
  }

  // Includes what the other members have included.
  template <class Team>
  __device__ __forceinline__ void share(Team team) {
    bits = -team.reduce(-bits, Least{});
  }

  __device__ __forceinline__ bool is_finite() const { return bits >> shift != special; }

  // Takes the largest number into [1, 4), or a subnormal one as near as one factor can.
  __device__ __forceinline__ R to_unit() const { return power(special - 1 - exponent()); }

  // Undoes that. It is NaN if a number was not finite.
  __device__ __forceinline__ R from_unit() const {
    return is_finite() ? power(exponent()) : power(special) * 0;
  }

 private:
  __device__ __forceinline__ int exponent() const {
    return greater(1, lesser(bits >> shift, special - 2));
  }
  static __device__ __forceinline__ R power(int biased) {
    if constexpr (same_type<R, float>)
      return __int_as_float(biased << 23);
    else
      return __longlong_as_double(static_cast<long long>(biased) << 52);
  }
};

// Of a tridiagonal matrix. Every member gets the same.
template <class Team, class D, class E>
__device__ __forceinline__ auto magnitude_of(Team team, D d, E e) {
  Magnitude<typename D::Value> size;
  for (int i = team.rank; i < d.rows; i += Team::size) size.include(d(i));
  for (int i = team.rank; i < e.rows; i += Team::size) size.include(e(i));
  size.share(team);
  return size;
}

// `info` for input that is not finite: no entry of e converges, and a 1 x 1 matrix fails too.
__device__ __forceinline__ int info_for_not_finite(int order) { return greater(1, order - 1); }
