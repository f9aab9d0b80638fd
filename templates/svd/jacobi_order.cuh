// The order in which Jacobi's groups of columns meet in a sweep. Only one of a lane's two groups
// moves between meetings, and all end where they began: to meet the pairs in the same order every
// time saves more than a sweep.
#pragma once
#include "svd/jacobi_meetings.cuh"
#include "svd/jacobi_moves.cuh"

template <class Method, class Grid, class Columns, class Team>
class JacobiSweep {
  static constexpr int P = Grid::P, Q = Grid::Q, group = Columns::group;
  using T = typename Columns::Value;
  using R = typename Columns::R;
  using Meetings =
      Either<Grid::deals_steps, DealtMeetings<Method, Columns>, RepeatedMeetings<Method, Columns>>;

  Team team;
  Columns& columns;
  Meetings meetings;

 public:
  __device__ __forceinline__ JacobiSweep(Team members, Columns& met, typename Columns::Judge& judge)
      : team(members), columns(met), meetings(met, judge) {}

  __device__ __forceinline__ void run() {
    meetings.pair_within_groups();
    if constexpr (Q == 1) {
      meetings.pair_across_groups();
      apply_weights();
    } else if constexpr ((Q & (Q - 1)) == 0) {
      meet_by_halves();
      apply_weights();
      return_from_halves();
    } else {
      meet_neighbours();
      apply_weights();
      return_from_reversal();
    }
  }

 private:
  __device__ __forceinline__ void apply_weights() {
    if constexpr (Method::has_weights) {
#pragma unroll
      for (int c = 0; c < Columns::held; ++c) {
        const R weight = meetings.weight(c);
        columns.scale(c, weight == 1 ? R(1) : quick_root(weight));
      }
    }
  }

  // Calls move(first, second) for all that belongs to the two groups.
  template <bool WithSizes, class Move>
  __device__ __forceinline__ void move_groups(Move move) {
    auto& tile = columns.tile;
#pragma unroll
    for (int c = 0; c < group; ++c) {
      if (WithSizes && c < Meetings::sizes_in_group) {
        move(meetings.first_size(c).squares, meetings.second_size(c).squares);
        if (Method::has_weights)
          move(meetings.first_size(c).weight, meetings.second_size(c).weight);
      }
#pragma unroll
      for (int r = 0; r < Columns::rows; ++r) move(tile.slot[r][c], tile.slot[r][group + c]);
    }
  }

  // One group of each member becomes that of the member `source`, in any warp.
  template <bool OfSecond, bool WithSizes>
  __device__ __forceinline__ void fetch(int source) {
    if constexpr (Team::warps == 1) {
      move_groups<WithSizes>(FetchInWarp<Team, OfSecond>{team, source});
    } else {
      constexpr int sizes = WithSizes * Meetings::sizes_in_group * (1 + Method::has_weights);
      constexpr int depth = Grid::mail_depth;
      T* const boxes = team.template shared<Mailboxes<T, Team::size, depth>>().slot;
#pragma unroll
      for (int done = 0; done < group * Columns::rows + sizes; done += depth) {
        move_groups<WithSizes>(
            Mail<T, Team::size, depth, OfSecond, false>{boxes + team.rank, -done});
        team.sync();
        move_groups<WithSizes>(Mail<T, Team::size, depth, OfSecond, true>{boxes + source, -done});
        team.sync();
      }
    }
  }

  __device__ __forceinline__ int rank_in(int q) const { return q * P + columns.tile.p; }

  // Exchanges second groups between the members whose ranks differ in the bit `distance`.
  __device__ __forceinline__ void pass_second(int distance) {
    if constexpr (Team::warps > 1) {
      if (distance >= warp_size) fetch<true, true>(team.rank ^ distance);
      distance &= warp_size - 1;
    }
    move_groups<true>(PassSecond{distance});
  }

  // For a Q that is a power of two. Each second group visits every first one, in the order of a
  // Gray code. Then half of the lanes take all the first groups and half the second, and both
  // halves do likewise.
  __device__ __forceinline__ void meet_by_halves() {
    // The first pass goes nowhere, but a branch round it would cost every visit a copy.
#pragma unroll 1
    for (int width = Q;; width /= 2) {
      int visit = width;
#pragma unroll 1
      do {
        pass_second(P * (visit & -visit & (Q - 1)));
        meetings.pair_across_groups();
      } while (++visit < 2 * width);
      if (width == 1) break;
      move_groups<true>(ExchangeIf{(columns.tile.q & width / 2) != 0});
    }
  }

  // Grid column q ends with groups 2q and 2q + 1, and began with q and Q + q.
  __device__ __forceinline__ void return_from_halves() {
    const int q = columns.tile.q, odd = q % 2;
    move_groups<false>(ExchangeIf{q >= Q / 2});
    fetch<false, false>(rank_in(q / 2 + odd * (Q / 2)));
    fetch<true, false>(rank_in(q / 2 + (1 - odd) * (Q / 2)));
    move_groups<false>(ExchangeIf{odd != 0});
  }

  // For any Q. The groups stand in a line, and neighbours meet and change places, the even pairs
  // and the odd ones in turn, until the line is reversed. While the odd pairs meet, the last grid
  // column holds both ends of the line, which keep their places.
  __device__ __forceinline__ void meet_neighbours() {
    const int q = columns.tile.q;
#pragma unroll 1
    for (int turn = 0; turn < 2 * Q; ++turn) {
      meetings.pair_across_groups();
      if (turn % 2 == 0) {
        fetch<true, true>(rank_in(q == Q - 1 ? 0 : q + 1));
      } else {
        move_groups<true>(ExchangeIf{q == Q - 1});
        fetch<false, true>(rank_in(q == 0 ? Q - 1 : q - 1));
      }
    }
  }

  __device__ __forceinline__ void return_from_reversal() {
    const int opposite = rank_in(Q - 1 - columns.tile.q);
    fetch<false, false>(opposite);
    fetch<true, false>(opposite);
    move_groups<false>(ExchangeIf{true});
  }
};
