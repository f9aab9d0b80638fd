// The search for a pivot among rows that lie in registers and never move.
#pragma once
#include "core/pivot.cuh"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool has_warp_reduction = false;
#else
inline constexpr bool has_warp_reduction = true;
#endif

template <bool Greatest>
struct Extreme {
  static constexpr unsigned neutral = Greatest ? 0u : ~0u;

  __device__ __forceinline__ unsigned operator()(unsigned a, unsigned b) const {
    return Greatest ? max(a, b) : min(a, b);
  }

  // Over each aligned group of P lanes. Two whole-warp reductions still beat four shuffles.
  template <int P>
  __device__ __forceinline__ unsigned of_lanes(unsigned x) const {
    if constexpr (P < warp_size / 2 || !has_warp_reduction) {
      return reduce_lanes<P>(x, *this);
    } else if constexpr (P < warp_size) {
      const bool upper = lane_in_warp() >= P;
      const unsigned low = of_warp(upper ? neutral : x), high = of_warp(upper ? x : neutral);
      return upper ? high : low;
    } else {
      return of_warp(x);
    }
  }

 private:
  static __device__ __forceinline__ unsigned of_warp(unsigned x) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
    x = Greatest ? __reduce_max_sync(whole_warp, x) : __reduce_min_sync(whole_warp, x);
#endif
    return x;
  }

  static __device__ __forceinline__ unsigned lane_in_warp() {
    unsigned lane;
#ifdef __CUDACC__
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
#else
    lane = ::soldx_cpu::current->lane;
#endif
    return lane;
  }
};

// A row of a tile: the place that the interchanges so far have given it, and who holds it.
// Of two rows, the one in the earlier place has the smaller bits.
struct RowName {
  unsigned bits;

  static __device__ __forceinline__ RowName of(int place, int slot, int lane) {
    return {unsigned(place) * 1024 + (slot * warp_size + lane)};
  }
  __device__ __forceinline__ int place() const { return bits / 1024; }
  __device__ __forceinline__ int slot() const { return bits / warp_size % 32; }
  // A shuffle ignores all but the lowest bits of its source.
  __device__ __forceinline__ int source() const { return bits; }
};

// A row's bid to be the pivot: the bits of its size, as in core/pivot.cuh, in words that a warp can
// reduce. The sign bit is set in every bid, which drops a real entry's own, and a row that is out
// of the running has `high` 0.
template <class R>
struct Bid {
  unsigned high, low;
  RowName row;

  template <class T>
  static __device__ __forceinline__ Bid of(T entry, bool running, RowName row) {
    const R size = is_complex<T> ? pivot_size(entry) : real(entry);
    if constexpr (sizeof(R) == 4)
      return {running ? __float_as_uint(size) | 1u << 31 : 0, 0, row};
    else
      return {running ? __double2hiint(size) | 1u << 31 : 0, unsigned(__double2loint(size)), row};
  }
};

// The first of the largest among the bids of P lanes.
template <int P, class R, int Count>
__device__ __forceinline__ Bid<R> winning_bid(const Bid<R> (&bids)[Count]) {
  const Extreme<true> greatest;
  const Extreme<false> least;
  unsigned high = 0, low = 0, name = least.neutral;
#pragma unroll
  for (int i = 0; i < Count; ++i) high = greatest(high, bids[i].high);
  high = greatest.of_lanes<P>(high);
  if constexpr (sizeof(R) == 8) {
#pragma unroll
    for (int i = 0; i < Count; ++i) low = greatest(low, bids[i].high == high ? bids[i].low : 0);
    low = greatest.of_lanes<P>(low);
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const Bid<R> bid = bids[i];
    const bool tied = bid.high == high && (sizeof(R) == 4 || bid.low == low);
    name = least(name, tied ? bid.row.bits : least.neutral);
  }
  return {high, low, {least.of_lanes<P>(name)}};
}
