// Bunch and Kaufman's factorisation with the lower triangle in the registers of a P x Q grid of
// threads. The columns that a step looks at pass through lines of shared memory, where every warp
// decides the step for itself. A pair of columns updates the tile in two steps, so that teams which
// share a warp stay in the same column.
#pragma once
#include "core/tile.cuh"
#include "indefinite/factor.cuh"

template <int N, int P, int Q>
struct SymmetricTile {};

// Calls visit(slot) with `slot` as a constant, if it is from First to End - 1; else with either
// end. Halving takes far fewer branches than a test of each.
template <int First, int End, class Visit>
__device__ __forceinline__ void visit_slot(int slot, Visit visit) {
  if constexpr (End - First == 1)
    visit(First);
  else if (slot < (First + End) / 2)
    visit_slot<First, (First + End) / 2>(slot, visit);
  else
    visit_slot<(First + End) / 2, End>(slot, visit);
}

template <class T, int N, int P, int Q, class Team>
struct SymmetricInTile {
  using R = Real<T>;
  using Held = Tile<T, N, N, P, Q, Part::lower>;
  static constexpr int rows = Held::rows, cols = Held::cols;
  using Column = Line<T, greater(rows* P, cols* Q), lesser(P, Q)>;
  struct Lines {
    Column own, rival, next;  // columns k, the rival's, and k + 1
    Column multipliers[2];
  };

  Team team;
  Held a;
  Lines& lines;

  // Column j from the diagonal down.
  __device__ __forceinline__ void publish(int j, Column& line) const {
    in_slot<cols, Q>(j, a.q, [&](int c) __attribute__((always_inline)) {
#pragma unroll
      for (int r = 0; r < rows; ++r)
        if (r >= Held::diagonal_row(c)) line.at(r * P, a.p) = a.slot[r][c];
    });
  }

  // Whether column k may need more than its own diagonal entry, for any team of this warp.
  __device__ __forceinline__ bool is_contested(bool is_meant, int k, R own) const {
    bool is_small = own == 0;
#pragma unroll
    for (int first = 1; first < N; first += Team::lanes) {
      const int i = lesser(k + first + team.lane(), N - 1);
      is_small |= own < pivot_threshold<R> * pivot_size(lines.own.at(0, i));
    }
    return any_team_in_warp(team, is_meant && is_small);
  }

  // Decides step k, and makes its interchange in the tile and in the lines.
  template <bool Backwards>
  __device__ __forceinline__ SymmetricStep contest(bool is_meant, int k, R own, bool& failed) {
    const Pivot<R> largest = search<Backwards>(lines.own, k, k);
    failed |= own == 0 && largest.size == 0;
    is_meant &= own < pivot_threshold<R> * largest.size;
    const int rival = is_meant ? largest.index : -1;
    across(rival, [&](T& x, int base, int at) { lines.rival.at(base, at) = x; });
    team.sync();
    const R beside = search<Backwards>(lines.rival, k, rival).size;
    SymmetricStep step{k, false};
    if (is_meant)
      step =
          contested_step(k, own, largest.size, rival, pivot_size(lines.rival.at(0, rival)), beside);

    const int last = k + step.is_pair;
    const bool exchanges = step.partner != last;
    if (!any_team_in_warp(team, exchanges)) return step;
    publish(step.is_pair ? last : -1, lines.next);
    team.sync();
    if (exchanges && team.rank == 0) {
      exchange_in(lines.own, last, step.partner);
      exchange_in(lines.rival, last, step.partner);
      if (step.is_pair) exchange_in(lines.next, last, step.partner);
    }
    team.sync();
    Column& displaced = step.is_pair ? lines.next : lines.own;
    across(exchanges ? rival : -1, [&](T& x, int base, int at) { x = displaced.at(base, at); });
    return step;
  }

  // Stores a column of L and its pivot, and leaves the multipliers in their line.
  template <class A>
  __device__ __forceinline__ void divide_single(A matrix, int k, Column& column) const {
    const T pivot = column.at(0, k);
    const Divisor<T> by(is_zero(pivot) ? T(1) : pivot);
#pragma unroll
    for (int first = 0; first < N; first += Team::size) {
      const int i = k + first + team.rank;
      if (i >= N) break;
      const T multiplier = lines.multipliers[0].at(0, i) = by.divide(column.at(0, i));
      if (team.active) matrix.set(i, k, i == k ? pivot : multiplier);
    }
  }

  template <class A>
  __device__ __forceinline__ void divide_pair(A matrix, int k) const {
    T block[] = {lines.own.at(0, k), lines.own.at(0, k + 1), T(0), lines.rival.at(0, k + 1)};
    const PairDivisor<T> by(matrix_at<T, false>(block, 2, 2, 2));
#pragma unroll 1
    for (int i = k + team.rank; i < N; i += Team::size) {
      T x = lines.own.at(0, i), y = lines.rival.at(0, i);
      if (i > k + 1) by.divide(x, y);
      lines.multipliers[0].at(0, i) = x, lines.multipliers[1].at(0, i) = y;
      if (team.active) matrix.set(i, k, x);
      if (team.active && i > k) matrix.set(i, k + 1, y);
    }
  }

  // The columns after k lose column * multipliers^T. Its barrier shows the multipliers to all, and
  // frees the column's line. What lies before them is spoilt.
  __device__ __forceinline__ void update(bool is_meant, int k, Column& column,
                                         Column& multipliers) {
    T by_row[rows], by_col[cols];
#pragma unroll
    for (int r = 0; r < rows; ++r) by_row[r] = column.at(r * P, a.p);
    team.sync();
#pragma unroll
    for (int c = 0; c < cols; ++c) by_col[c] = multipliers.at(c * Q, a.q);
    if (!is_meant) return;
#pragma unroll
    for (int c = cols - 1; c >= 0; --c) {
      if (k + 1 >= c * Q + Q) break;
#pragma unroll
      for (int r = Held::diagonal_row(c); r < rows; ++r)
        a.slot[r][c] = minus_product(a.slot[r][c], by_row[r], by_col[c]);
    }
  }

 private:
  // Calls visit(slot) if this thread, at `own` along an axis of Count slots and Size threads, holds
  // a part of line j. It holds none of line -1.
  template <int Count, int Size, class Visit>
  static __device__ __forceinline__ void in_slot(int j, int own, Visit visit) {
    if constexpr (Team::size < warp_size) {  // its neighbours would take other branches
#pragma unroll
      for (int slot = 0; slot < Count; ++slot)
        if (j - own == slot * Size) visit(slot);
    } else if (j >= 0 && unsigned(j) % Size == own) {
      visit_slot<0, Count>(unsigned(j) / Size, visit);
    }
  }

  // Calls visit(element, base, at) for this thread's part of row and column j, where base + at is
  // the element's other index.
  template <class Visit>
  __device__ __forceinline__ void across(int j, Visit visit) {
    in_slot<cols, Q>(j, a.q, [&](int c) __attribute__((always_inline)) {
#pragma unroll
      for (int r = 0; r < rows; ++r) {
        if (r >= Held::diagonal_row(c) && (r >= Held::diagonal_end(c) || a.row(r) >= j))
          visit(a.slot[r][c], r * P, a.p);
      }
    });
    in_slot<rows, P>(j, a.p, [&](int r) __attribute__((always_inline)) {
#pragma unroll
      for (int c = 0; c < cols; ++c) {
        if (r >= Held::diagonal_row(c) && (r >= Held::diagonal_end(c) || a.col(c) < j))
          visit(a.slot[r][c], c * Q, a.q);
      }
    });
  }

  // The largest entry from row k on, but for one. Ties go to the first row as stored.
  template <bool Backwards>
  __device__ __forceinline__ Pivot<R> search(Column& line, int k, int skipped) const {
    PivotKey<T> own = 0;
    int rank = 0;  // of its row, in the order that ties go
#pragma unroll
    for (int first = 0; first < N; first += Team::lanes) {
      const int at = lesser(first + team.lane(), N - 1 - k), i = Backwards ? N - 1 - at : k + at;
      const auto key = key_of(pivot_size(line.at(0, i)));
      if (key > own && i != skipped) own = key, rank = at;
    }
    const auto best = reduce_lanes<Team::lanes>(own, GreatestKey{});
    rank = reduce_lanes<Team::lanes>(own == best ? rank : N, Least{});
    return {Backwards ? N - 1 - rank : k + rank, size_of_key(best)};
  }

  static __device__ __forceinline__ void exchange_in(Column& line, int i, int j) {
    const T held = line.at(0, i);
    line.at(0, i) = line.at(0, j);
    line.at(0, j) = held;
  }
};

template <int N, int P, int Q, class Team, class A, class Pivots, class Work>
__device__ __forceinline__ SymmetricOutcome factor_symmetric(SymmetricTile<N, P, Q>, Team team, A a,
                                                             Pivots pivots, Work, int wanted) {
  using T = typename A::Value;
  using Tiled = SymmetricInTile<T, N, P, Q, Team>;
  auto& lines = team.template shared<typename Tiled::Lines>();
  Tiled tile{team, typename Tiled::Held(team.rank), lines};
  tile.a.load(team, a);
  int done = 0, info = 0;
#pragma unroll 1
  for (int k = 0; k < lesser(wanted + 1, N); ++k) {
    const bool ends_pair = k < done, starts = !ends_pair && k < wanted;
    tile.publish(k, lines.own);
    team.sync();
    const auto own = pivot_size(lines.own.at(0, k));
    bool failed = own != own;
    SymmetricStep step{k, false};
    if (tile.is_contested(starts, k, own))
      step = tile.template contest<Pivots::backwards>(starts, k, own, failed);
    auto& column = ends_pair || (step.partner != k && !step.is_pair) ? lines.rival : lines.own;
    if (starts) {
      if (failed && info == 0) info = pivots.stored_index(k) + 1;
      if (team.active && team.rank == 0) pivots.set(k, step);
      if (step.is_pair)
        tile.divide_pair(a, k);
      else
        tile.divide_single(a, k, column);
      done = k + 1 + step.is_pair;
    }
    tile.update(k < done, k, column, lines.multipliers[ends_pair]);
  }
  if (wanted < N) {
    tile.a.each([&](T& x, int r, int c) {
      if (team.active && tile.a.covers(a, r, c) && tile.a.col(c) >= done)
        a.set(tile.a.row(r), tile.a.col(c), x);
    });
  }
  team.sync();
  return {done, info};
}
