// What a column of Jacobi's grid does with the two groups of columns that it holds. The two ways
// here take the same steps. Each keeps the columns' sizes for the length of a sweep.
#pragma once
#include "core/tile.cuh"
#include "svd/jacobi_moves.cuh"
#include "svd/jacobi_pairs.cuh"

// Pairs go in rounds in which no two share a column. These give column i's partner in a round.
__host__ __device__ constexpr int partner_within(int i, int round, int group) {
  return (round + group - i) % group;
}
__host__ __device__ constexpr int partner_across(int i, int round, int group) {
  return group + (i + round) % group;
}

// Every lane finds every step. The latencies of a round's steps overlap.
template <class Method, class Columns>
class RepeatedMeetings {
  static constexpr int P = Columns::P, group = Columns::group, held = Columns::held;
  using R = typename Columns::R;

  Columns& columns;
  typename Columns::Judge& judge;
  ColumnSize<R> size[held];

 public:
  static constexpr int sizes_in_group = group;

  __device__ __forceinline__ RepeatedMeetings(Columns& met, typename Columns::Judge& of_sweep)
      : columns(met), judge(of_sweep) {
#pragma unroll
    for (int c = 0; c < held; ++c) size[c] = {columns.squares[c], 1};
  }

  __device__ __forceinline__ ColumnSize<R>& first_size(int i) { return size[i]; }
  __device__ __forceinline__ ColumnSize<R>& second_size(int i) { return size[group + i]; }
  __device__ __forceinline__ R weight(int c) const { return size[c].weight; }

  __device__ __forceinline__ void pair_within_groups() { within(StepsTo<group * group>{}); }
  __device__ __forceinline__ void pair_across_groups() { across(StepsTo<group * group>{}); }

 private:
  template <int i, int j>
  __device__ __forceinline__ void treat() {
    if constexpr (i < j && j < held) {
      const auto product = reduce_lanes<P>(columns.product(i, j), Sum{});
      columns.take_step(i, j, Method::step(product, size[i], size[j], judge));
    }
  }

  template <int i, int j>
  __device__ __forceinline__ void treat_in_both_groups() {
    treat<i, j>();
    treat<group + i, group + j>();
  }

  template <int... k>
  __device__ __forceinline__ void within(Steps<k...>) {
    (treat_in_both_groups<k % group, partner_within(k % group, k / group, group)>(), ...);
  }

  template <int... k>
  __device__ __forceinline__ void across(Steps<k...>) {
    (treat<k % group, partner_across(k % group, k / group, group)>(), ...);
  }
};

// A round's steps are dealt to the lanes, each of which finds one and tells the others. That pays
// where a lane has so few rows that to find a step costs as much as to take it. Lane i keeps the
// sizes of column i of each group, and lanes beyond the groups repeat another's work.
template <class Method, class Columns>
class DealtMeetings {
  static constexpr int P = Columns::P, group = Columns::group;
  static constexpr int span = group > 4 ? 8 : group > 2 ? 4 : 2;  // lanes, before they repeat
  static_assert(group <= span && span <= P && Columns::held == 2 * group, "a lane for each pair");
  using T = typename Columns::Value;
  using R = typename Columns::R;

  Columns& columns;
  typename Columns::Judge& judge;
  int own;
  ColumnSize<R> first, second;

 public:
  static constexpr int sizes_in_group = 1;

  __device__ __forceinline__ DealtMeetings(Columns& met, typename Columns::Judge& of_sweep)
      : columns(met),
        judge(of_sweep),
        own(columns.tile.p & (columns.tile.p % span < group ? span - 1 : group - 1)),
        first{columns.squares[0], 1},
        second{columns.squares[group], 1} {
#pragma unroll
    for (int i = 1; i < group; ++i) {
      const R of_first = columns.squares[i], of_second = columns.squares[group + i];
      first.squares = own == i ? of_first : first.squares;
      second.squares = own == i ? of_second : second.squares;
    }
  }

  __device__ __forceinline__ ColumnSize<R>& first_size(int) { return first; }
  __device__ __forceinline__ ColumnSize<R>& second_size(int) { return second; }
  __device__ __forceinline__ R weight(int c) const {
    return shuffle<P>(c < group ? first.weight : second.weight, c % group);
  }

  __device__ __forceinline__ void pair_within_groups() { within(StepsTo<group>{}); }
  __device__ __forceinline__ void pair_across_groups() { across(StepsTo<group>{}); }

 private:
  struct Pair {
    int x, y;  // equal for a lane that sits out
  };

  // Of two partners within the groups, the earlier takes the first group and the later the second.
  template <bool IsWithin>
  static __device__ __forceinline__ constexpr Pair pair_of(int lane, int round) {
    if (!IsWithin) return {lane, partner_across(lane, round, group)};
    const int partner = partner_within(lane, round, group);
    return lane <= partner ? Pair{lane, partner} : Pair{group + partner, group + lane};
  }

  // Entry `own`, summed over the lanes. Each exchange halves the entries that a lane attends to.
  template <int Count, int Distance = 1>
  __device__ __forceinline__ T own_sum(const T (&partial)[Count]) const {
    if constexpr (Count == 1) {
      return reduce_lanes<P, Distance>(partial[0], Sum{});
    } else {
      const bool is_upper = columns.tile.p & Distance;
      T kept[ceil_div(Count, 2)];
#pragma unroll
      for (int i = 0; i < Count; i += 2) {
        const T lower = partial[i], upper = partial[lesser(i + 1, Count - 1)];
        kept[i / 2] = (is_upper ? upper : lower) + shuffle_xor(is_upper ? lower : upper, Distance);
      }
      return own_sum<ceil_div(Count, 2), 2 * Distance>(kept);
    }
  }

  template <bool IsWithin, int round>
  __device__ __forceinline__ void treat_round() {
    T partial[group];
#pragma unroll
    for (int lane = 0; lane < group; ++lane) {
      const Pair pair = pair_of<IsWithin>(lane, round);
      partial[lane] = pair.x == pair.y ? T(0) : columns.product(pair.x, pair.y);
    }
    const PairStep<T> step = Method::step(own_sum(partial), first, second, judge);
#pragma unroll
    for (int lane = 0; lane < group; ++lane) {
      const Pair pair = pair_of<IsWithin>(lane, round);
      if (pair.x == pair.y) continue;
      columns.take_step(pair.x, pair.y,
                        {shuffle<P>(step.from_y, lane), shuffle<P>(step.from_x, lane)});
    }
  }

  static __device__ __forceinline__ ColumnSize<R> size_of_lane(ColumnSize<R> size, int lane) {
    return {shuffle<P>(size.squares, lane),
            Method::has_weights ? shuffle<P>(size.weight, lane) : R(1)};
  }

  // Gives partners within the groups the sizes of their pairs. A second call undoes it.
  __device__ __forceinline__ void trade_sizes(int partner) {
    const ExchangeIf exchange{own < partner};
    exchange(first.squares, second.squares), exchange(first.weight, second.weight);
    first = size_of_lane(first, partner);
    exchange(first.squares, second.squares), exchange(first.weight, second.weight);
  }

  template <int round>
  __device__ __forceinline__ void round_within() {
    if constexpr (group > 2 || round == 1) {  // the other has no pairs
      const int partner = partner_within(own, round, group);
      trade_sizes(partner);
      treat_round<true, round>();
      trade_sizes(partner);
    }
  }

  template <int... round>
  __device__ __forceinline__ void within(Steps<round...>) {
    (round_within<round>(), ...);
  }

  template <int... round>
  __device__ __forceinline__ void across(Steps<round...>) {
    const int next = own + 1 == group ? 0 : own + 1;
    ((treat_round<false, round>(), second = size_of_lane(second, next)), ...);
  }
};
