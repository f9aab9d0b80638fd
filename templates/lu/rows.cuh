// LU with whole rows in the registers of each thread. A team of several warps gives each a band of
// rows.
#pragma once
#include "core/chunk.cuh"
#include "lu/placed_tile.cuh"

// How the pivot row reaches the other threads.
enum class Broadcast { shuffles, shared_memory };

// A row in shared memory, moved 16 bytes at a time. The odd length keeps the rows of the teams in a
// warp in different banks.
template <class T, int Cols>
struct SharedRow {
  static constexpr int wide = 16 / sizeof(T), count = ceil_div(Cols, wide);
  Chunk<T, wide>
      chunks[2 * count + 1];  // two rows take turns, so that one barrier a step is enough

  template <int k>
  __device__ __forceinline__ void write(const T (&row)[Cols]) {
#pragma unroll
    for (int at = k / wide; at < count; ++at) {
      Chunk<T, wide> chunk;
#pragma unroll
      for (int e = 0; e < wide; ++e) chunk.values[e] = row[lesser(at * wide + e, Cols - 1)];
      chunks[k % 2 * count + at] = chunk;
    }
  }

  template <int k>
  __device__ __forceinline__ T read(int c) const {
    const auto chunk = chunks[k % 2 * count + c / wide];
    return chunk.values[c % wide];
  }
};

// The elimination of at most Count columns of a tile. The columns after them ride along.
template <class Team, class Tile, class Rule, int Count, Broadcast broadcast>
struct RowElimination {
  using T = typename Tile::Value;
  static constexpr int P = Tile::grid_rows;
  static constexpr bool alone = Team::size == 1;  // a lone thread really exchanges its rows
  static constexpr bool renumbers = Rule::swaps && !alone;
  static_assert(Team::warps == 1 || (broadcast == Broadcast::shared_memory && Count <= P),
                "bands meet in shared memory, and the first holds the diagonal");

  Team team;
  Tile& a;
  Rule rule;
  int first_zero = Count;
  // What step k found, in slot k / P of lane k mod P.
  RowName chosen[ceil_div(Count, P)] = {};
  T pivots[ceil_div(Count, P)] = {};

  // Takes `steps` steps and records their interchanges. Returns `info`.
  __device__ __forceinline__ int run(int steps) {
    eliminate(steps, StepsTo<Count>{});
    if constexpr (Rule::swaps) {
#pragma unroll
      for (int r = 0; r < ceil_div(Count, P); ++r)
        if (team.active && team.warp == 0 && a.row(r) < steps)
          rule.record(a.row(r), chosen[r].place());
    }
    return first_zero < Count ? first_zero + 1 : 0;
  }

  // After `run`, solves with U for the riding columns, and writes the solution to b if `wanted`.
  template <class Matrix>
  __device__ __forceinline__ void back_substitute(Matrix b, bool wanted) {
    back_substitute(b, wanted, StepsTo<ceil_div(Count, P)>{});
  }

 private:
  // The slot rows before this one hold only rows that were finished before step k.
  static __host__ __device__ constexpr int first_slot(int k) { return renumbers ? 0 : k / P; }

  template <int... k>
  __device__ __forceinline__ void eliminate(int steps, Steps<k...>) {
    ((k < steps ? eliminate<k>() : void()), ...);
  }

  template <int k>
  __device__ __forceinline__ void eliminate() {
    constexpr int first = first_slot(k);
    RowName row = RowName::of(k, k / P, k % P);
    if constexpr (Rule::swaps) {
      row = search<k>();
      if constexpr (alone)
        exchange<k>(row);
      else
        a.interchange(k, row.place());
    }
    if constexpr (Rule::shifts) {
      if (a.place[first] == k) a.slot[first][k] = rule.shifted(k, a.slot[first][k], team.active);
    }

    if constexpr (broadcast == Broadcast::shared_memory) {
#pragma unroll
      for (int r = first; r < (renumbers ? Tile::rows : first + 1); ++r)
        if (a.place[r] == k) shared_row().template write<k>(a.slot[r]);
      team.sync();
    }
    const T pivot = of_pivot_row<k>(row, k);
    if (is_zero(pivot)) first_zero = lesser(first_zero, k);
    if (a.p == k % P) chosen[k / P] = row, pivots[k / P] = pivot;
    a.template divide_below<first>(k, k, pivot);
    update<k>(row);
  }

  template <int k>
  __device__ __forceinline__ void update(RowName row) {
    constexpr int first = first_slot(k);
    // The loads of a single row stay wide only if one branch covers them all.
    constexpr bool single = broadcast == Broadcast::shared_memory && first + 1 == Tile::rows;
    constexpr bool branch = single || sizeof(Real<T>) == 8;
    constexpr int longest = single ? Tile::cols : branch ? 96 / sizeof(T) : 1;
    constexpr int run = run_length(Tile::cols - k - 1, longest);
    T multipliers[Tile::rows];
#pragma unroll
    for (int r = first; r < Tile::rows; ++r) multipliers[r] = a.slot[r][k];
#pragma unroll
    for (int left = k + 1; left < Tile::cols; left += run) {
      T above[run];
#pragma unroll
      for (int c = 0; c < run; ++c)
        if (left + c < Tile::cols) above[c] = of_pivot_row<k>(row, left + c);
      a.template subtract_run<first, branch>(left, false, multipliers, above,
                                             [&](int r) { return a.place[r] > k; });
    }
  }

  template <int k>
  __device__ __forceinline__ RowName search() const {
    using Offer = Bid<Real<T>>;
    Offer best = a.template best_bid<k, first_slot(k)>(k);
    if constexpr (Team::warps > 1) {
      auto& of_warp = team.template shared<Offer[Team::warps]>();
      if (a.p == 0) of_warp[team.warp] = best;
      team.sync();
      const Offer bids[] = {of_warp[lesser(a.p, Team::warps - 1)]};
      best = winning_bid<P>(bids);
    }
    return best.row;
  }

  // By selection, since a run-time index would send the tile to local memory.
  template <int k>
  __device__ __forceinline__ void exchange(RowName row) {
#pragma unroll
    for (int r = k + 1; r < Tile::rows; ++r) {
      const bool is_pivot = row.bits == RowName::of(r, r, 0).bits;
#pragma unroll
      for (int c = 0; c < Tile::cols; ++c) {
        const T upper = a.slot[k][c], lower = a.slot[r][c];
        a.slot[k][c] = is_pivot ? lower : upper;
        a.slot[r][c] = is_pivot ? upper : lower;
      }
    }
  }

  __device__ __forceinline__ auto& shared_row() const {
    return team.template shared<SharedRow<T, Tile::cols>>();
  }

  template <int k>
  __device__ __forceinline__ T of_pivot_row(RowName row, int c) const {
    if constexpr (broadcast == Broadcast::shared_memory)
      return shared_row().template read<k>(c);
    else if constexpr (renumbers)
      return shuffle<P>(a.template in_place<0>(k, c), row.source());
    else
      return shuffle<P>(a.slot[k / P][c], k % P);
  }

  template <class Matrix, int... step>
  __device__ __forceinline__ void back_substitute(Matrix b, bool wanted, Steps<step...>) {
    (solve_slot_row<int(sizeof...(step)) - 1 - step>(b, wanted), ...);
  }

  // Lane k mod P fetches the remainder of row k, divides it, and hands the unknown to the team.
  // Rows that are already solved are updated too, but never read again.
  template <int kr, class Matrix>
  __device__ __forceinline__ void solve_slot_row(Matrix b, bool wanted) {
    const Divisor<T> divisor(is_zero(pivots[kr]) ? T(1) : pivots[kr]);
#pragma unroll
    for (int c = Count; c < Tile::cols; ++c) {
      T own = T(0);
#pragma unroll
      for (int k = lesser(Count, kr * P + P) - 1; k >= kr * P; --k) {
        T x = a.slot[kr][c];
        if constexpr (renumbers) x = shuffle<P>(a.template in_place<0>(k, c), chosen[kr].source());
        x = divisor.divide(x);
        if (a.p == k % P) own = x;
        x = shuffle<P>(x, k % P);
#pragma unroll
        for (int r = 0; r < (renumbers ? Tile::rows : kr + 1); ++r)
          a.slot[r][c] = minus_product(a.slot[r][c], a.slot[r][k], x);
      }
      if (wanted && a.row(kr) < Count) b.set(a.row(kr), c - Count, own);
    }
  }
};

template <int Count, Broadcast broadcast, class Team, class Tile, class Rule>
__device__ __forceinline__ auto row_elimination(Team team, Tile& a, Rule rule) {
  return RowElimination<Team, Tile, Rule, Count, broadcast>{team, a, rule};
}
