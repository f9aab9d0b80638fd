// Reductions along one axis. A reducer's over<Length, Width, Unrolled>(member, term) combines
// term(0) to term(Length - 1) among Width lanes, which is at most Length, and gives each lane the
// same bits. If Width > 1, the whole warp calls it.
#pragma once
#include "core/norm.cuh"
#include "core/summation.cuh"
#include "fuse/elementwise.cuh"
#include "fuse/steps.cuh"

template <class T>
inline constexpr bool is_inexact = same_type<Real<T>, float> || same_type<Real<T>, double>;

// Shuffles move nothing narrower than an int.
template <class T>
__device__ __forceinline__ T exchanged(T value, int distance) {
  if constexpr (sizeof(T) < sizeof(int))
    return T(shuffle_xor(int(value), distance));
  else
    return shuffle_xor(value, distance);
}

template <class T>
struct Ranked {
  T value;
  int position;
};
template <class T>
__device__ __forceinline__ Ranked<T> exchanged(Ranked<T> x, int distance) {
  return {exchanged(x.value, distance), exchanged(x.position, distance)};
}

template <class Combine>
struct Folding {
  template <int Length, int Width, int Unrolled, class Term>
  static __device__ __forceinline__ auto over(int member, Term term) {
    auto total = folded<Length / Width, Unrolled>([&](int k) { return term(k * Width + member); });
    if (member < Length % Width) total = Combine::of(total, term(Length / Width * Width + member));
#pragma unroll
    for (int distance = 1; distance < Width; distance *= 2) {
      // Both lanes take the operands in one order, as 0 and -0 or two NaNs would not commute.
      const auto other = exchanged(total, distance);
      const bool is_first = is_sum || (member & distance) == 0;
      total = Combine::of(is_first ? total : other, is_first ? other : total);
    }
    return total;
  }

 private:
  static constexpr bool is_sum = same_type<Combine, struct Adding>;

  // One lane's terms. A floating sum starts from +0, as NumPy's does, so that it is never -0.
  template <int Count, int Unrolled, class Term>
  static __device__ __forceinline__ auto folded(Term term) {
    using T = decltype(term(0));
    if constexpr (is_sum && is_inexact<T>) {
      [[maybe_unused]] constexpr int unrolled = is_long_sum(Count) ? lesser(Unrolled, 8) : Unrolled;
      T total[1][1] = {{T(0)}};
      add_in_runs<is_long_sum(Count)>(total, Count, [&](int first, int count) {
#pragma unroll unrolled
        for (int k = 0; k < count; ++k) total[0][0] = total[0][0] + term(first + k);
      });
      return total[0][0];
    } else {
      T total = term(0);
#pragma unroll Unrolled
      for (int k = 1; k < Count; ++k) total = Combine::of(total, term(k));
      return total;
    }
  }
};

struct Adding {
  template <class T>
  static __device__ __forceinline__ T of(T a, T b) {
    if constexpr (is_inexact<T>)
      return a + b;
    else
      return wrapping::add(a, b);
  }
};

struct Multiplying {
  template <class T>
  static __device__ __forceinline__ T of(T a, T b) {
    if constexpr (is_inexact<T>)
      return a * b;
    else
      return wrapping::multiply(a, b);
  }
};

// The greater or the lesser. A NaN wins, and of equals the one in the earlier position.
template <bool Greatest>
struct Selecting {
  template <class T>
  static __device__ __forceinline__ T of(T a, T b) {
    return Greatest ? ufunc::maximum(a, b) : ufunc::minimum(a, b);
  }
  template <class T>
  static __device__ __forceinline__ Ranked<T> of(Ranked<T> a, Ranked<T> b) {
    const T x = a.value, y = b.value;
    const bool is_tie = x == y || (x != x && y != y);
    return (is_tie ? a.position < b.position : x != x || (Greatest ? x > y : x < y)) ? a : b;
  }
};

template <bool Greatest>
struct Locating {
  template <int Length, int Width, int Unrolled, class Term>
  static __device__ __forceinline__ long long over(int member, Term term) {
    const auto ranked = [&](int k) { return Ranked<decltype(term(0))>{term(k), k}; };
    return Folding<Selecting<Greatest>>::template over<Length, Width, Unrolled>(member, ranked)
        .position;
  }
};

namespace reducer {

using sum = Folding<Adding>;
using prod = Folding<Multiplying>;
using max = Folding<Selecting<true>>;
using min = Folding<Selecting<false>>;
using any = max;
using all = min;
using argmax = Locating<true>;
using argmin = Locating<false>;

// The 2-norm over the whole exponent range, as in core/norm.cuh.
struct norm {
  template <int Length, int Width, int Unrolled, class Term>
  static __device__ __forceinline__ auto over(int member, Term term) {
    using R = Real<decltype(term(0))>;
    const auto squares = [&](R scale) {
      const auto square = [&](int k) { return plus_square(R(0), term(k) * scale); };
      return sum::over<Length, Width, Unrolled>(member, square);
    };
    const R plain = squares(1), scale = scale_for_sum(plain);
    if (!(Width > 1 ? __any_sync(whole_warp, scale != 1) : scale != 1)) return sqrt(plain);
    return sqrt(squares(scale)) * (1 / scale);
  }
};

}  // namespace reducer

// To a scalar, which every member gets. Each warp works it out for itself, so no barrier is needed.
template <class Reducer, int Length, int Width, class Team, class Term>
__device__ __forceinline__ auto reduce_to_scalar(Team team, Term term) {
  constexpr int unrolled = unrolling<Team>(Length / Width, Length);
  return Reducer::template over<Length, Width, unrolled>(unsigned(team.rank) % Width, term);
}

// For each e below Count, one thread calls deliver(e, the reduction of term(e, k) over k).
template <class Reducer, int Count, int Length, int Width, class Team, class Term, class Deliver>
__device__ __forceinline__ void reduce_each(Team team, Term term, Deliver deliver) {
  constexpr int groups = Team::size / Width, rounds = ceil_div(Count, groups);
  constexpr int inner = unrolling<Team>(Length / Width, 1LL * Count * Length);
  [[maybe_unused]] constexpr int outer = Team::size == 1 ? unrolling<Team>(Count, 16LL * Count)
                                                         : greater(1, lesser(rounds, 8 / inner));
  const int group = unsigned(team.rank) / Width, member = unsigned(team.rank) % Width;
#pragma unroll outer
  for (int round = 0; round < rounds; ++round) {
    const bool is_wanted = Count % groups == 0 || round * groups + group < Count;
    const unsigned e = is_wanted ? round * groups + group : Count - 1;
    const auto total =
        Reducer::template over<Length, Width, inner>(member, [&](int k) { return term(e, k); });
    if (is_wanted && member == 0) deliver(e, total);
  }
}
