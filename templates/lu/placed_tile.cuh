// A register tile whose rows never move, and the pivot search on it.
#pragma once
#include "core/tile.cuh"
#include "lu/bids.cuh"
#include "lu/lu.cuh"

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
    const Divisor<T> divisor(is_zero(pivot) ? T(1) : pivot);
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
