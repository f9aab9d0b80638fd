// Sweeps that make the columns of a register tile orthogonal, a pair at a time.
#pragma once
#include "core/tile.cuh"
#include "svd/jacobi_moves.cuh"
#include "svd/jacobi_pairs.cuh"

// The largest entry is scaled to about `top`, so that a product of two sums of squares is normal
// for any columns longer than `shortest`. A shorter one is given entries of size `seed`, far
// below the rounding of the matrix, and the sweeps then turn it into a vector of the null space.
// What comes of seeds is shorter than `seeded`.
template <class R>
struct JacobiRange {
  static constexpr R top = 0x1p20, shortest = same_type<R, float> ? 0x1p-18 : 0x1p-90;
  static constexpr R seed = 32 * shortest, seeded = 16 * seed;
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

// Rows x Cols on a P x Q grid. Carried more rows take the same steps. A lane has two groups of
// columns and pairs them with each other, and then its second group moves on, so only half of the
// tile is ever shuffled. Between warps it goes through Mailboxes of the given Depth.
template <class T, int Rows, int Cols, int P, int Q, int Depth, int Carried = 0>
struct JacobiColumns {
  using R = Real<T>;
  using Range = JacobiRange<R>;
  using Judge = SweepJudge<R, Rows>;
  using Boxes = Mailboxes<T, P * Q, Depth>;
  static constexpr int group = ceil_div(Cols, 2 * Q), held = Q == 1 ? Cols : 2 * group;
  static constexpr int own_rows = ceil_div(Rows, P), carried_rows = ceil_div(Carried, P);
  static constexpr int max_sweeps = 100;  // 8 are usual, and 45 with graded or zero rows

  Tile<T, (own_rows + carried_rows) * P, held * Q, P, Q> tile;  // the carried rows come last
  ColumnSize<R> size[held];
  bool has_seeds = false;

  __device__ __forceinline__ explicit JacobiColumns(int rank) : tile(rank) {}

  // Returns whether they became orthogonal. Then `size` has their sums of squares, and no weights.
  // A problem that has settled keeps its bits while others go on, but for the signs of zeros.
  template <class Method, class Team>
  __device__ __forceinline__ bool orthogonalise(Team team) {
    bool is_unsettled = team.active;
#pragma unroll 1
    for (int sweeps = 0;; ++sweeps) {
      measure();
      if (sweeps == max_sweeps || !any_team_in_warp(team, is_unsettled)) return !is_unsettled;
      seed_vanished(team, is_unsettled, sweeps);
      Judge judge(is_unsettled);
      sweep<Method>(team, judge);
      is_unsettled = in_any_member(team, judge.needs_sweep());
    }
  }

 private:
  template <class Team>
  static __device__ __forceinline__ bool in_any_member(Team team, bool vote) {
    return team.reduce(int(!vote), Least{}) == 0;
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

  __device__ __forceinline__ R squares_of(int c) const {
    return reduce_lanes<P>(real(product(c, c)), Sum{});
  }

  __device__ __forceinline__ void measure() {
#pragma unroll
    for (int c = 0; c < held; ++c) size[c] = {squares_of(c), 1};
  }

  __device__ __forceinline__ void apply_weights() {
#pragma unroll
    for (int c = 0; c < held; ++c) {
      const R root = size[c].weight == 1 ? R(1) : quick_root(size[c].weight);
#pragma unroll
      for (int r = 0; r < tile.rows; ++r) tile.slot[r][c] = tile.slot[r][c] * root;
    }
  }

  // The first seeds are unit vectors, so that a zero matrix gets identities.
  template <class Team>
  __device__ __forceinline__ void seed_vanished(Team team, bool is_wanted, int sweeps) {
    const auto has_vanished = [&](int c) {
      return is_wanted && tile.col(c) < Cols && size[c].squares < Range::shortest * Range::shortest;
    };
    bool is_needed = false;
#pragma unroll
    for (int c = 0; c < held; ++c) is_needed |= has_vanished(c);
    is_needed = in_any_member(team, is_needed);
    if (!any_team_in_warp(team, is_needed)) return;
    has_seeds |= is_needed;
    constexpr R per_integer = R(0x1p-31) * 64 / greater(64, Rows);  // long columns get no longer
#pragma unroll
    for (int c = 0; c < held; ++c) {
      const R seed = has_vanished(c) ? Range::seed : R(0);
      const R unit = sweeps == 0 ? seed : R(0), noise = (seed - unit) * per_integer;
      Scrambled entries((sweeps * held + c) * P * Q + team.rank);
#pragma unroll
      for (int r = 0; r < own_rows; ++r) {
        R entry = R(entries.next()) * (tile.p < Rows - r * P ? noise : R(0));
        if (r >= tile.diagonal_row(c) && r < tile.diagonal_end(c))
          entry += tile.p - tile.q == c * Q - r * P ? unit : R(0);
        tile.slot[r][c] = tile.slot[r][c] + T(entry);
      }
      // Other columns keep their sums, which must not depend on whether a neighbour came here.
      const R squares = squares_of(c);
      if (seed != 0) size[c].squares = squares;
    }
  }

  template <class Method, int i, int j>
  __device__ __forceinline__ void treat_pair([[maybe_unused]] Judge& judge) {
    if constexpr (i < j && j < held) {
      const PairStep<T> step =
          Method::step(reduce_lanes<P>(product(i, j), Sum{}), size[i], size[j], judge);
#pragma unroll
      for (int r = 0; r < tile.rows; ++r) {
        T &x = tile.slot[r][i], &y = tile.slot[r][j];
        x = minus_product(x, step.from_y, y);
        y = minus_product(y, -step.from_x, x);
      }
    }
  }

  template <class Method, int i, int j>
  __device__ __forceinline__ void treat_in_both_groups(Judge& judge) {
    treat_pair<Method, i, j>(judge);
    treat_pair<Method, group + i, group + j>(judge);
  }

  // Both folds go in rounds of pairs that share no column, so that their latencies overlap.
  template <class Method, int... k>
  __device__ __forceinline__ void pair_within_groups(Judge& judge, Steps<k...>) {
    (treat_in_both_groups<Method, k % group, (k / group + group - k % group) % group>(judge), ...);
  }

  template <class Method, int... k>
  __device__ __forceinline__ void pair_across_groups(Judge& judge, Steps<k...>) {
    (treat_pair<Method, k % group, group + (k + k / group) % group>(judge), ...);
  }

  // Calls move(first, second) for all that belongs to the two groups.
  template <bool WithSizes, bool WithWeights, class Move>
  __device__ __forceinline__ void move_groups(Move move) {
#pragma unroll
    for (int c = 0; c < group; ++c) {
      if constexpr (WithSizes) move(size[c].squares, size[group + c].squares);
      if constexpr (WithWeights) move(size[c].weight, size[group + c].weight);
#pragma unroll
      for (int r = 0; r < tile.rows; ++r) move(tile.slot[r][c], tile.slot[r][group + c]);
    }
  }

  // One group of each member becomes that of the member `source`, in any warp.
  template <bool OfSecond, bool WithSizes, bool WithWeights, class Team>
  __device__ __forceinline__ void fetch_by_mail(Team team, int source) {
    constexpr int count = group * (own_rows + carried_rows + WithSizes + WithWeights);
    T* const boxes = team.template shared<Boxes>().slot;
#pragma unroll
    for (int done = 0; done < count; done += Depth) {
      move_groups<WithSizes, WithWeights>(
          Mail<T, P * Q, Depth, OfSecond, false>{boxes + team.rank, -done});
      team.sync();
      move_groups<WithSizes, WithWeights>(
          Mail<T, P * Q, Depth, OfSecond, true>{boxes + source, -done});
      team.sync();
    }
  }

  // Exchanges second groups between the members whose ranks differ in the bit `distance`.
  template <bool WithWeights, class Team>
  __device__ __forceinline__ void pass_second([[maybe_unused]] Team team, int distance) {
    if constexpr (Team::warps > 1) {
      if (distance >= warp_size) fetch_by_mail<true, true, WithWeights>(team, team.rank ^ distance);
      distance &= warp_size - 1;
    }
    move_groups<true, WithWeights>(PassSecond{distance});
  }

  // Each second group visits every first one, in the order of a Gray code. Then half of the lanes
  // take all the first groups and half the second, and both halves do likewise.
  template <class Method, class Team>
  __device__ __forceinline__ void sweep([[maybe_unused]] Team team, Judge& judge) {
    using Pairs = StepsTo<group * group>;
    pair_within_groups<Method>(judge, Pairs{});
    if constexpr (Q == 1) {
      pair_across_groups<Method>(judge, Pairs{});
    } else {
      // The first pass goes nowhere, but a branch round it would cost every visit a copy.
#pragma unroll 1
      for (int width = Q;; width /= 2) {
        int visit = width;
#pragma unroll 1
        do {
          pass_second<Method::has_weights>(team, P * (visit & -visit & (Q - 1)));
          pair_across_groups<Method>(judge, Pairs{});
        } while (++visit < 2 * width);
        if (width == 1) break;
        move_groups<true, Method::has_weights>(ExchangeIf{(tile.q & width / 2) != 0});
      }
    }
    if constexpr (Method::has_weights) apply_weights();
    if constexpr (Q > 1) return_groups(team);
  }

  // Grid column q ends a sweep with groups 2q and 2q + 1, and began it with q and Q + q. To meet
  // the pairs in the same order every time saves more than a sweep.
  template <class Team>
  __device__ __forceinline__ void return_groups([[maybe_unused]] Team team) {
    const int odd = tile.q % 2, source = tile.q / 2 * P + tile.p, half = P * Q / 2;
    move_groups<false, false>(ExchangeIf{tile.q >= Q / 2});
    const int of_first = source + odd * half, of_second = source + (1 - odd) * half;
    if constexpr (Team::warps > 1) {
      fetch_by_mail<false, false, false>(team, of_first);
      fetch_by_mail<true, false, false>(team, of_second);
    } else {
      move_groups<false, false>(FetchBoth<P * Q>{of_first, of_second});
    }
    move_groups<false, false>(ExchangeIf{odd != 0});
  }
};
