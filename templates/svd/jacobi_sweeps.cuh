// Sweeps that make the columns of a register tile orthogonal, a pair at a time.
#pragma once
#include "svd/jacobi_order.cuh"
#include "svd/scaling.cuh"

// The largest entry is scaled to about `top`, so that a product of two sums of squares is normal
// for any columns longer than `shortest`. A shorter one is given entries of size `seed`, far
// below the rounding of the matrix, and the sweeps then turn it into a vector of the null space.
// What comes of seeds is shorter than `seeded`.
//
// Seeds would drown a matrix's own tiny entries. One that has any starts again instead, lifted into
// the wide range, where only a sum and its rounding error need be normal.
template <class R, bool IsWide = false>
struct JacobiRange {
  static constexpr bool is_single = same_type<R, float>;
  static constexpr R top = 0x1p20;
  static constexpr R shortest =
      IsWide ? (is_single ? 0x1p-50 : 0x1p-483) : (is_single ? 0x1p-18 : 0x1p-90);
  static constexpr R seed = 32 * shortest, seeded = 16 * seed;

  // The power of two that takes a matrix of so many entries into the wide range. Its smallest entry
  // gets as much room below it as its largest had, and no more, since columns that are only
  // rounding errors take sweeps to shrink through that room.
  static __device__ __forceinline__ R lift(int entries, R smallest) {
    R most = is_single ? 0x1p40 : 0x1p488;
    for (; entries > 1; entries /= 16) most /= 8;
    constexpr R wanted = JacobiRange<R, true>::shortest * (top / JacobiRange<R>::shortest);
    return fmin(most, wanted * normaliser(smallest));
  }
};

// A fixed sequence of integers that look random.
struct Scrambled {
  unsigned state;

  __device__ __forceinline__ explicit Scrambled(unsigned key) : state(key * 0x9e3779b1u) {
    state = (state ^ state >> 15) * 0x85ebca6bu;
    state ^= state >> 13;
  }
  __device__ __forceinline__ int next() { return state = state * 1664525u + 1013904223u; }
};

// A grid of lanes, whose rows are a power of two. DealsSteps selects DealtMeetings. Between warps,
// columns go through Mailboxes of the given depth. A team may be larger than its grid: the further
// members repeat the first ones to the bit, and write nothing.
template <int GridRows, int GridCols, bool DealsSteps, int MailDepth>
struct JacobiGrid {
  static constexpr int P = GridRows, Q = GridCols, mail_depth = MailDepth;
  static constexpr bool deals_steps = DealsSteps;

  template <class Team>
  static __device__ __forceinline__ bool writes(Team team) {
    return team.active && (Team::size == P * Q || team.rank < P * Q);
  }
};

// Rows x Cols on a JacobiGrid, each of whose columns holds two groups. Carried more rows take the
// same steps.
template <class T, int Rows, int Cols, class Grid, bool IsWide, int Carried = 0>
struct JacobiColumns {
  using Value = T;
  using R = Real<T>;
  using Range = JacobiRange<R, IsWide>;
  using Judge = SweepJudge<R, Rows>;
  static constexpr int P = Grid::P, Q = Grid::Q;
  static constexpr int group = ceil_div(Cols, 2 * Q), held = Q == 1 ? Cols : 2 * group;
  static constexpr int own_rows = ceil_div(Rows, P), carried_rows = ceil_div(Carried, P);
  static constexpr int rows = own_rows + carried_rows;
  // 8 are usual, and 45 with graded or zero rows.
  static constexpr int max_sweeps = IsWide ? 2000 : 100;

  Tile<T, rows * P, held * Q, P, Q> tile;  // the carried rows come last
  R squares[held];
  bool has_tiny_entries = false;  // as A was loaded
  bool has_seeds = false, needs_wide_range = false;

  __device__ __forceinline__ explicit JacobiColumns(int rank) : tile(rank) {}

  // Returns whether they became orthogonal. Then `squares` has the sum for each column.
  // A problem that has settled keeps its bits while others go on, but for the signs of zeros.
  template <template <bool> class Method, class Team>
  __device__ __forceinline__ bool orthogonalise(Team team) {
    bool is_unsettled = team.active;
#pragma unroll 1
    for (int sweeps = 0;; ++sweeps) {
      measure();
      if (sweeps == max_sweeps || !any_team_in_warp(team, is_unsettled)) return !is_unsettled;
      seed_vanished(team, is_unsettled, sweeps);
      Judge judge(is_unsettled);
      JacobiSweep<Method<IsWide>, Grid, JacobiColumns, Team>(team, *this, judge).run();
      is_unsettled = in_any_member(team, judge.needs_sweep());
    }
  }

  // Column i's conjugate times column j. Few pairs at once need several sums to hide latency.
  __device__ __forceinline__ T product(int i, int j) const {
    constexpr int ways = own_rows < 12 || group > 2 ? 1 : 4 / group;
    T sum[ways];
#pragma unroll
    for (int r = 0; r < own_rows; ++r) {
      const T x = conj(tile.slot[r][i]), y = tile.slot[r][j];
      sum[r % ways] = r < ways ? x * y : minus_product(sum[r % ways], -x, y);
    }
#pragma unroll
    for (int way = 1; way < ways; ++way) sum[0] = sum[0] + sum[way];
    return sum[0];
  }

  __device__ __forceinline__ void take_step(int i, int j, PairStep<T> step) {
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      T &x = tile.slot[r][i], &y = tile.slot[r][j];
      x = minus_product(x, step.from_y, y);
      y = minus_product(y, -step.from_x, x);
    }
  }

  __device__ __forceinline__ void scale(int c, R factor) {
#pragma unroll
    for (int r = 0; r < rows; ++r) tile.slot[r][c] = tile.slot[r][c] * factor;
  }

 private:
  template <class Team>
  static __device__ __forceinline__ bool in_any_member(Team team, bool vote) {
    return team.reduce(int(!vote), Least{}) == 0;
  }

  __device__ __forceinline__ R squares_of(int c) const {
    return reduce_lanes<P>(real(product(c, c)), Sum{});
  }

  __device__ __forceinline__ void measure() {
#pragma unroll
    for (int c = 0; c < held; ++c) squares[c] = squares_of(c);
  }

  // The first seeds are unit vectors, so that a zero matrix gets identities. A problem that needs
  // the wide range gets none, and is no longer `is_wanted`.
  template <class Team>
  __device__ __forceinline__ void seed_vanished(Team team, bool& is_wanted, int sweeps) {
    const auto has_vanished = [&](int c) {
      return is_wanted && tile.col(c) < Cols && squares[c] < Range::shortest * Range::shortest;
    };
    bool is_needed = false;
#pragma unroll
    for (int c = 0; c < held; ++c) is_needed |= has_vanished(c);
    is_needed = in_any_member(team, is_needed);
    if (!any_team_in_warp(team, is_needed)) return;
    if constexpr (!IsWide) {
      needs_wide_range |= has_tiny_entries && is_needed;
      is_wanted &= !needs_wide_range;
    }
    has_seeds |= is_needed && is_wanted;
    constexpr R per_integer = R(0x1p-31) * 64 / greater(64, Rows);  // long columns get no longer
#pragma unroll
    for (int c = 0; c < held; ++c) {
      const R seed = has_vanished(c) ? Range::seed : R(0);
      const R unit = sweeps == 0 ? seed : R(0), noise = (seed - unit) * per_integer;
      Scrambled entries(((sweeps * held + c) * Q + tile.q) * P + tile.p);
#pragma unroll
      for (int r = 0; r < own_rows; ++r) {
        R entry = R(entries.next()) * (tile.p < Rows - r * P ? noise : R(0));
        if (r >= tile.diagonal_row(c) && r < tile.diagonal_end(c))
          entry += tile.p - tile.q == c * Q - r * P ? unit : R(0);
        tile.slot[r][c] = tile.slot[r][c] + T(entry);
      }
      // Other columns keep their sums, which must not depend on whether a neighbour came here.
      const R seeded = squares_of(c);
      if (seed != 0) squares[c] = seeded;
    }
  }
};
