// LU on a register tile whose columns are dealt to the warps in turn. A column lies within one
// warp, which finds its pivot alone, and each warp has its own part of the pivot row. So one
// barrier a step is enough.
#pragma once
#include "lu/placed_tile.cuh"

// The elimination of Count columns of a tile. The columns after them ride along.
template <class Team, class Tile, class Rule, int Count>
struct ColumnElimination {
  using T = typename Tile::Value;
  static constexpr int Q = Tile::grid_cols, rows = Tile::rows, cols = Tile::cols;
  static_assert(Tile::grid_rows == warp_size && Q % 2 == 0, "an even number of whole warps");

  // What the warp that owns a column tells the others.
  struct Message {
    T multipliers[rows][warp_size];
    unsigned below[warp_size];  // a bit for each of a lane's rows that lies below the pivot
    RowName row;
  };
  struct Board {
    Message messages[2];
    int places[rows][warp_size];  // passed from owner to owner, so that no other warp renumbers
  };

  Team team;
  Tile& a;
  Rule rule;
  int first_zero = Count;

  // Records the interchanges and returns `info`.
  __device__ __forceinline__ int run() {
    if (team.warp == 0) leave_places();
    eliminate(StepsTo<ceil_div(Count, Q)>{});
    fetch_places();
    first_zero = team.reduce(first_zero, Least{});
    return first_zero < Count ? first_zero + 1 : 0;
  }

 private:
  // The slot rows before this one hold only rows that were finished before slot column kc.
  static __host__ __device__ constexpr int first_slot(int kc) {
    return Rule::swaps ? 0 : kc * Q / warp_size;
  }

  __device__ __forceinline__ Board& board() const { return team.template shared<Board>(); }

  __device__ __forceinline__ void leave_places() const {
#pragma unroll
    for (int r = 0; r < rows * Rule::swaps; ++r) board().places[r][a.p] = a.place[r];
  }
  __device__ __forceinline__ void fetch_places() {
#pragma unroll
    for (int r = 0; r < rows * Rule::swaps; ++r) a.place[r] = board().places[r][a.p];
  }

  template <int... kc>
  __device__ __forceinline__ void eliminate(Steps<kc...>) {
    (eliminate_slot_column<kc>(), ...);
  }

  template <int kc>
  __device__ __forceinline__ void eliminate_slot_column() {
#pragma unroll 1
    for (int kq = 0; kq < lesser(Q, Count - kc * Q); ++kq) {
      Message& message = board().messages[kq % 2];
      if (team.warp == kq) finish_column<kc>(kc * Q + kq, message);
      team.sync();
      update<kc>(message, team.warp <= kq);
    }
  }

  template <int kc>
  __device__ __forceinline__ void finish_column(int k, Message& message) {
    constexpr int first = first_slot(kc);
    RowName row = RowName::of(k, first, k % warp_size);
    if constexpr (Rule::swaps) {
      fetch_places();
      row = a.template best_bid<kc>(k).row;
      a.interchange(k, row.place());
    }
    if constexpr (Rule::shifts) {
      if (a.place[first] == k) a.slot[first][kc] = rule.shifted(k, a.slot[first][kc], true);
    }
    const T pivot = shuffle<warp_size>(a.template in_place<first>(k, kc), row.source());
    leave_places();
    unsigned below = 0;
#pragma unroll
    for (int r = first; r < rows; ++r) below |= unsigned(a.place[r] > k) << r;
    message.below[a.p] = below;
    if (a.p == 0) {
      message.row = row;
      if constexpr (Rule::swaps) rule.record(k, row.place());
    }
    if (is_zero(pivot)) first_zero = lesser(first_zero, k);
    a.template divide_below<first>(k, kc, pivot);
#pragma unroll
    for (int r = first; r < rows; ++r) message.multipliers[r][a.p] = a.slot[r][kc];
  }

  // `finished` says that this warp's part of slot column kc has had its pivot.
  template <int kc>
  __device__ __forceinline__ void update(const Message& message, bool finished) {
    constexpr int first = first_slot(kc);
    const RowName row = message.row;
    const unsigned below = message.below[a.p];
    T multipliers[rows];
#pragma unroll
    for (int r = first; r < rows; ++r) multipliers[r] = message.multipliers[r][a.p];

    constexpr int run = run_length(cols - kc, is_complex<T> ? 8 : 13);  // to spare registers
    update_runs<kc, run>(row, below, finished, multipliers, StepsTo<ceil_div(cols - kc, run)>{});
  }

  // The compiler would copy the body of a loop once for each branch of fetch_row.
  template <int kc, int Run, int... index>
  __device__ __forceinline__ void update_runs(RowName row, unsigned below, bool finished,
                                              const T (&multipliers)[rows], Steps<index...>) {
    constexpr int first = first_slot(kc);
    const auto is_below = [&](int r) { return (below & 1 << r) != 0; };
    T above[Run];
    ((fetch_row<first, Rule::swaps ? rows : first + 1>(row, kc + index * Run, above),
      a.template subtract_run<first, sizeof(Real<T>) == 8>(kc + index * Run, index == 0 && finished,
                                                           multipliers, above, is_below)),
     ...);
  }

  // The row is in one of the slots Begin to End - 1. The whole warp takes the same branch.
  template <int Begin, int End, int Run>
  __device__ __forceinline__ void fetch_row(RowName row, int left, T (&above)[Run]) const {
    constexpr int middle = (Begin + End) / 2;
    if constexpr (End - Begin == 1) {
#pragma unroll
      for (int c = 0; c < Run; ++c)
        if (left + c < cols) above[c] = shuffle<warp_size>(a.slot[Begin][left + c], row.source());
    } else if (row.slot() < middle) {
      fetch_row<Begin, middle>(row, left, above);
    } else {
      fetch_row<middle, End>(row, left, above);
    }
  }
};

template <int Count, class Team, class Tile, class Rule>
__device__ __forceinline__ int eliminate_columns(Team team, Tile& a, Rule rule) {
  return ColumnElimination<Team, Tile, Rule, Count>{team, a, rule}.run();
}
