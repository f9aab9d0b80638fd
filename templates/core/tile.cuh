// A matrix in the registers of a team.
#pragma once
#include "core/team.cuh"
#include "core/view.cuh"

// 0 to Count - 1, for a fold expression to step through a tile's slots. A compiler may unroll a
// large loop too late to keep the tile in registers, and a fold leaves it no choice.
template <int... Index>
struct Steps {};
template <int Count, int... Index>
struct StepsBefore : StepsBefore<Count - 1, Count - 1, Index...> {};
template <int... Index>
struct StepsBefore<0, Index...> {
  using Type = Steps<Index...>;
};
template <int Count>
using StepsTo = typename StepsBefore<Count>::Type;

// How many rows and columns of padding can go before a matrix on a P x Q grid, in place of after
// it, without taking another slot. A reduction drops them as its first steps end, where it would
// carry those after the matrix through every step.
template <int Rows, int Cols, int P, int Q>
__host__ __device__ constexpr int leading_padding() {
  int lead = greater(P, Q) - 1;
  while (lead % P > (P - Rows % P) % P || lead % Q > (Q - Cols % Q) % Q) --lead;
  return lead;
}

// Element (i, j) belongs to the thread at (i mod P, j mod Q) of a grid, in its slot (i / P, j / Q).
// P is a power of two, and a column of the grid lies within one warp. P = Q = 1 is a matrix per
// thread, and Q = 1 is whole rows per lane. Slots must be indexed by constants. Those that are
// never used take no registers: in a lower tile, those wholly above the diagonal.
template <class T, int Rows, int Cols, int P, int Q, Part part = Part::whole>
struct Tile {
  static_assert(P <= warp_size && part != Part::upper, "unsupported tile");
  using Value = T;
  static constexpr int grid_rows = P, grid_cols = Q;
  static constexpr int rows = ceil_div(Rows, P), cols = ceil_div(Cols, Q);

  T slot[rows][cols];
  int p, q;

  __device__ __forceinline__ explicit Tile(int rank)
      : p(unsigned(rank) % P), q(unsigned(rank) / P % Q) {}

  __device__ __forceinline__ int row(int r) const { return r * P + p; }
  __device__ __forceinline__ int col(int c) const { return c * Q + q; }

  // The slot rows that meet the diagonal in slot column c run from diagonal_row(c) to
  // diagonal_end(c).
  static __device__ __forceinline__ constexpr int diagonal_row(int c) { return c * Q / P; }
  static __device__ __forceinline__ constexpr int diagonal_end(int c) {
    return lesser(rows, ceil_div(c * Q + Q, P));
  }
  static __device__ __forceinline__ constexpr int first_row(int c) {
    return part == Part::lower ? diagonal_row(c) : 0;
  }

  // Calls visit(element, r, c) for each of this thread's slots, padding included.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int c = 0; c < cols; ++c) {
#pragma unroll
      for (int r = 0; r < rows; ++r)
        if (r >= first_row(c)) visit(slot[r][c], r, c);
    }
  }

  // This thread's element of slot column c in the slot row that holds row i, for an i that meets
  // the diagonal there.
  __device__ __forceinline__ T near_diagonal(int i, int c) const {
    T found = slot[diagonal_row(c)][c];
#pragma unroll
    for (int r = diagonal_row(c) + 1; r < diagonal_end(c); ++r)
      found = i >= r * P ? slot[r][c] : found;
    return found;
  }

  // Written as constant against coordinate, so that the compiler shares the few tests that remain.
  template <class Matrix>
  __device__ __forceinline__ bool covers(Matrix a, int r, int c) const {
    return p < a.rows - r * P && q < a.cols - c * Q &&
           (part == Part::whole || r * P >= c * Q + Q - 1 || p - q >= c * Q - r * P);
  }

  // Whether a slot lies after the first Lead rows and columns.
  template <int Lead>
  __device__ __forceinline__ bool follows(int r, int c) const {
    return (r * P >= Lead || p >= Lead - r * P) && (c * Q >= Lead || q >= Lead - c * Q);
  }

  // `a` may be smaller than the tile, and its first Lead rows and columns are not read. The rest is
  // zero, but for `padding` on the diagonal after `a`.
  template <int Lead = 0, class Team, class Matrix>
  __device__ __forceinline__ void load(Team team, Matrix a, T padding = T(0)) {
    const auto own = a.from(p, q);
    each([&](T& x, int r, int c) {
      x = row(r) >= a.rows && row(r) == col(c) ? padding : T(0);
      if (team.active && covers(a, r, c) && follows<Lead>(r, c)) x = own(r * P, c * Q);
    });
  }

  template <class Team, class Matrix>
  __device__ __forceinline__ void store(Team team, Matrix a) {
    const auto own = a.from(p, q);
    each([&](T& x, int r, int c) {
      if (team.active && covers(a, r, c)) own.set(r * P, c * Q, x);
    });
  }
};

// A column of a tile in shared memory. Entry i lies at [i mod Ways][i / Ways], so that a thread
// reads its share with wide loads, and the pitch keeps the ways in different banks.
template <class T, int Length, int Ways>
struct alignas(16) Line {
  static constexpr int wide = 16 / sizeof(T);
  T entry[Ways][(ceil_div(ceil_div(Length, Ways), wide) | 1) * wide];

  // Entry `base + offset`, for a constant base that Ways divides.
  __device__ __forceinline__ T& at(int base, unsigned offset) {
    return (entry[offset % Ways] + offset / Ways)[base / Ways];
  }
};

// A column in slot column kc of a tile, handed to every thread: the entries that match its rows,
// and those whose row number is one of its column numbers. Only entries from the diagonal down are
// meaningful. Q is a power of two.
template <class Tile, int kc>
struct SpreadColumn {
  using T = typename Tile::Value;
  static constexpr int P = Tile::grid_rows, Q = Tile::grid_cols;

  T by_row[Tile::rows], by_col[Tile::cols];

  // Takes it from grid column kq. Successive calls must alternate the parity of kq.
  template <class Team>
  __device__ __forceinline__ SpreadColumn(Team team, const Tile& a, int kq) {
    if constexpr (Team::warps == 1)
      through_shuffles(a, kq);
    else
      through_shared_memory(team, a, kq);
  }

 private:
  __device__ __forceinline__ void through_shuffles(const Tile& a, int kq) {
#pragma unroll
    for (int r = Tile::diagonal_row(kc); r < Tile::rows; ++r)
      by_row[r] = Q == 1 ? a.slot[r][kc] : shuffle<P * Q>(a.slot[r][kc], kq * P + a.p);
#pragma unroll
    for (int c = kc + (Q == 1); c < Tile::cols; ++c) {
      if constexpr (Q <= P) {
        by_col[c] = shuffle<P * Q>(a.slot[Tile::diagonal_row(c)][kc], kq * P + c * Q % P + a.q);
      } else {
        T offered = by_row[Tile::diagonal_row(c)];
#pragma unroll
        for (int r = Tile::diagonal_row(c) + 1; r < Tile::diagonal_end(c); ++r)
          offered = a.col(c) >= r * P ? by_row[r] : offered;
        by_col[c] = shuffle<P>(offered, a.q % P);
      }
    }
  }

  // Two lines take turns, so that one barrier a column is enough.
  template <class Team>
  __device__ __forceinline__ void through_shared_memory(Team team, const Tile& a, int kq) {
    using Buffer = Line<T, greater(Tile::rows * P, Tile::cols * Q), lesser(P, Q)>;
    Buffer& line = team.template shared<Buffer[2]>()[kq & 1];
    if (a.q == kq) {
#pragma unroll
      for (int r = Tile::diagonal_row(kc); r < Tile::rows; ++r) line.at(r * P, a.p) = a.slot[r][kc];
    }
    team.sync();
#pragma unroll
    for (int r = Tile::diagonal_row(kc); r < Tile::rows; ++r) by_row[r] = line.at(r * P, a.p);
#pragma unroll
    for (int c = kc; c < Tile::cols; ++c) by_col[c] = line.at(c * Q, a.q);
  }
};
