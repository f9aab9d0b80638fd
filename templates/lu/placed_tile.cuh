// A register tile whose rows never move, and the pivot search on it.
#pragma once
#include "core/tile.cuh"
#include "lu/lu.cuh"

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

// The length of the fewest equal runs, none longer than `longest`, that cover `count` columns.
__host__ __device__ constexpr int run_length(int count, int longest) {
  return count < 1 ? 1 : ceil_div(count, ceil_div(count, longest));
}

// An interchange only renumbers two rows, and each row is stored at its place in the end.
// Rows of padding have place -1, so that they count as finished from the start.
template <class T, int Rows, int Cols, int P, int Q>
struct PlacedTile : Tile<T, Rows, Cols, P, Q> {
  using Base = Tile<T, Rows, Cols, P, Q>;
  using Base::cols, Base::p, Base::q, Base::rows, Base::slot;
  static_assert(rows <= 32, "a RowName has five bits for the slot");

  int place[rows];

  // Takes the rows of `a` from `top` on.
  template <class Team, class Matrix>
  __device__ __forceinline__ PlacedTile(Team team, Matrix a, int top = 0) : Base(team.rank) {
    if constexpr (Q > 1) q = unsigned(team.warp) % Q;  // known to be uniform, and in range
    this->load(team, a.from(top, 0));
#pragma unroll
    for (int r = 0; r < rows; ++r) place[r] = p < a.rows - top - r * P ? top + this->row(r) : -1;
  }

  // Fills the columns from First on with those of b.
  template <int First, class Team, class Matrix>
  __device__ __forceinline__ void append(Team team, Matrix b) {
    const auto own = b.from(p, q - First);
    this->each([&](T& x, int r, int c) {
      if (team.active && place[r] >= 0 && has_column<First>(b, c)) x = own(r * P, c * Q);
    });
  }

  // Stores as many of the columns from First on as `a` has.
  template <int First = 0, class Team, class Matrix>
  __device__ __forceinline__ void store_in_place(Team team, Matrix a) const {
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      if (!team.active || place[r] < 0) continue;
      const auto own = a.from(place[r], q - First);
#pragma unroll
      for (int c = First / Q; c < cols; ++c)
        if (has_column<First>(a, c)) own.set(0, c * Q, slot[r][c]);
    }
  }

  // The best that this thread's grid column offers for step k, in slot column c.
  template <int c, int FirstSlot = 0>
  __device__ __forceinline__ Bid<Real<T>> best_bid(int k) const {
    Bid<Real<T>> bids[rows - FirstSlot];
#pragma unroll
    for (int r = FirstSlot; r < rows; ++r)
      bids[r - FirstSlot] =
          Bid<Real<T>>::of(slot[r][c], place[r] >= k, RowName::of(place[r], r, p));
    return winning_bid<P>(bids);
  }

  __device__ __forceinline__ void interchange(int k, int other) {
#pragma unroll
    for (int r = 0; r < rows; ++r)
      place[r] = place[r] == other ? k : place[r] == k ? other : place[r];
  }

  // Slot column c of the row in place k, in the thread that holds that row.
  template <int FirstSlot>
  __device__ __forceinline__ T in_place(int k, int c) const {
    T found = slot[FirstSlot][c];
#pragma unroll
    for (int r = FirstSlot + 1; r < rows; ++r) found = place[r] == k ? slot[r][c] : found;
    return found;
  }

  // Subtracts multipliers[r] * above[c] from slot (r, left + c) of each row that is_below the
  // pivot, sparing the first column if it is `finished`. Other rows are skipped, since a multiplier
  // of zero would let Inf and NaN into them. Single precision can skip by predication, for nothing.
  // Double precision would pay two selections for each element, and does better to Branch.
  template <int FirstSlot, bool Branch, int Run, class Below>
  __device__ __forceinline__ void subtract_run(int left, bool finished,
                                               const T (&multipliers)[rows], const T (&above)[Run],
                                               Below is_below) {
    constexpr int together = Branch ? Run : 1;
#pragma unroll
    for (int start = 0; start < Run; start += together) {
#pragma unroll
      for (int r = FirstSlot; r < rows; ++r) {
        if (!is_below(r)) continue;
#pragma unroll
        for (int c = start; c < start + together; ++c)
          if (left + c < cols && (c > 0 || !finished))
            slot[r][left + c] = minus_product(slot[r][left + c], multipliers[r], above[c]);
      }
    }
  }

  // Turns slot column c into multipliers below place k.
  template <int FirstSlot>
  __device__ __forceinline__ void divide_below(int k, int c, T pivot) {
    const Divisor<T> divisor(is_zero_pivot(pivot) ? T(1) : pivot);
#pragma unroll
    for (int r = FirstSlot; r < rows; ++r)
      if (place[r] > k) slot[r][c] = divisor.divide(slot[r][c]);
  }

 private:
  template <int First, class Matrix>
  __device__ __forceinline__ bool has_column(Matrix a, int c) const {
    return (c * Q >= First || q >= First - c * Q) && q < First + a.cols - c * Q;
  }
};
