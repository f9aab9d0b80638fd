// Bunch and Kaufman's factorisation of a symmetric matrix, a panel at a time. A pivot may come from
// anywhere in the rest of the matrix, so that is left alone until the panel ends, and the one or
// two columns that a step looks at are brought up to date in scratch.
#pragma once
#include "core/workspace.cuh"
#include "core/norm.cuh"
#include "core/pivot.cuh"
#include "indefinite/pivots.cuh"

// (1 + sqrt(17)) / 8, the threshold that gives the least growth.
template <class R>
inline constexpr R pivot_threshold = R(0.6403882032022076);

// The step for column k, whose diagonal entry has size `own` and is small beside the `largest` of
// the others, in row `rival`. Column `rival` has `rivals_own` on the diagonal, and at most `beside`
// elsewhere.
template <class R>
__device__ __forceinline__ SymmetricStep contested_step(int k, R own, R largest, int rival,
                                                        R rivals_own, R beside) {
  constexpr R alpha = pivot_threshold<R>;
  // The entry that the two columns share may have been rounded differently in each.
  if (beside < largest) beside = largest;
  if (own > 0 && own >= alpha * largest * (largest / beside)) return {k, false};
  return {rival, !(rivals_own >= alpha * beside)};
}

// The most columns in a panel. Two are room for just one step.
template <class Schedule>
inline constexpr int symmetric_panel_width = 2;

// The lower triangle of c loses l * w^T. Each schedule has an overload, and all end with a barrier.
template <class Team, class C, class L, class W>
__device__ __forceinline__ void subtract_panel(General, Team team, C c, L l, W w) {
  if (l.cols == 1) return subtract_outer<Part::lower>(team, c, l, w.transposed());
  for_each_element<Part::lower>(team, c, [&](int i, int j) {
    c.set(i, j, minus_product(minus_product(c(i, j), l(i, 0), w(j, 0)), l(i, 1), w(j, 1)));
  });
}

// A column with one entry taken as zero.
template <class Column>
struct AllBut : Column {
  int skipped;
  __device__ __forceinline__ auto operator()(int i, int j) const {
    return i == skipped ? typename Column::Value(0) : Column::operator()(i, j);
  }
};

// A panel in the making. The first k columns of a hold those of L, and w holds those of L * D.
// Until the panel ends, their rows follow every interchange.
template <class Team, class A, class W>
struct SymmetricPanel {
  using T = typename A::Value;
  using R = Real<T>;

  Team team;
  A a;
  W w;
  int k;

  // Decides step k, and leaves its candidate columns in w. Ties go to the first row as stored.
  // Sets `failed` if the column is all zero or its diagonal entry is NaN.
  template <bool Backwards>
  __device__ __forceinline__ SymmetricStep choose(bool& failed) const {
    fetch(k, k);
    const R own = pivot_size(w(k, k));
    const auto largest = find_pivot(team, w.below_diagonal(k).template rows_reversed<Backwards>());
    failed = own != own || (own == 0 && largest.size == 0);
    if (!(own < pivot_threshold<R> * largest.size)) return {k, false};

    const int rival = Backwards ? a.rows - 1 - largest.index : k + 1 + largest.index;
    fetch(rival, k + 1);
    const R rivals_own = pivot_size(w(rival, k + 1));
    const R beside = find_pivot(team, AllBut<W>{w.block(k, k + 1, a.rows - k, 1), rival - k}).size;
    return contested_step(k, own, largest.size, rival, rivals_own, beside);
  }

  // Makes the step that `choose` gave.
  __device__ __forceinline__ void advance(SymmetricStep step) {
    const int last = k + step.is_pair;
    if (step.partner != last) interchange(last, step.partner);
    if (step.is_pair)
      store_pair();
    else
      store_single(step.partner == k ? k : k + 1);
    team.sync();
    k = last + 1;
  }

 private:
  // Column `to` of w becomes column j of what is left to factor.
  __device__ __forceinline__ void fetch(int j, int to) const {
#pragma unroll 1
    for (int i = k + team.rank; i < a.rows; i += Team::size) {
      T entry = a(greater(i, j), lesser(i, j));
#pragma unroll 4
      for (int c = 0; c < k; ++c) entry = minus_product(entry, a(i, c), w(j, c));
      w.set(i, to, entry);
    }
    team.sync();
  }

  // Column `row` of a is about to be overwritten from w, so it only needs moving out of the way.
  __device__ __forceinline__ void interchange(int row, int partner) const {
#pragma unroll 1
    for (int i = team.rank; i < a.rows; i += Team::size) {
      if (i < k) exchange(a.col_range(i, 1), row, partner);
      if (i <= k + 1) exchange(w.col_range(i, 1), row, partner);
      if (i > row) a.set(greater(i, partner), lesser(i, partner), a(i == partner ? row : i, row));
    }
    team.sync();
  }

  __device__ __forceinline__ void store_single(int from) const {
    const T pivot = w(k, from);
    const Divisor<T> by(is_zero(pivot) ? T(1) : pivot);
#pragma unroll 1
    for (int i = k + team.rank; i < a.rows; i += Team::size) {
      const T entry = w(i, from);
      if (from != k) w.set(i, k, entry);
      a.set(i, k, i == k ? entry : by.divide(entry));
    }
  }

  __device__ __forceinline__ void store_pair() const {
    const PairDivisor<T> by(w.trailing(k));
#pragma unroll 1
    for (int i = k + team.rank; i < a.rows; i += Team::size) {
      T x = w(i, k), y = w(i, k + 1);
      if (i > k + 1) by.divide(x, y);
      a.set(i, k, x);
      if (i > k) a.set(i, k + 1, y);
    }
  }
};

// LAPACK keeps each column of L in the order that the rows had at its own step. This takes back the
// later interchanges in columns `first` to `end` - 1.
template <class Team, class A, class Pivots>
__device__ __forceinline__ void restore_row_order(Team team, A a, Pivots pivots, int first,
                                                  int end) {
#pragma unroll 1
  for (int j = first + team.rank; j < end; j += Team::size) {
#pragma unroll 1
    for (int row = end - 1; row > j; --row) {
      const SymmetricStep step = pivots.ending_at(row);
      if (row - step.is_pair > j) exchange(a.col_range(j, 1), row, step.partner);
      row -= step.is_pair;
    }
  }
}

struct SymmetricOutcome {
  int columns;  // that were factored
  int info;
};

// Factors the lower triangle of a until at least `wanted` columns are done, and updates the rest.
template <class Schedule, class Team, class A, class Pivots, class Work>
__device__ __forceinline__ SymmetricOutcome factor_symmetric(Schedule schedule, Team team, A a,
                                                             Pivots pivots, Work work, int wanted) {
  constexpr int width = symmetric_panel_width<Schedule>;
  const auto w = work.panel;
  int first = 0, info = 0;
#pragma unroll 1
  while (first < wanted) {
    SymmetricPanel<Team, A, decltype(w.from(0, 0))> panel{team, a.trailing(first), w.from(first, 0),
                                                          0};
#pragma unroll 1
    do {
      bool failed;
      const SymmetricStep step = panel.template choose<Pivots::backwards>(failed);
      if (failed && info == 0) info = pivots.stored_index(first + panel.k) + 1;
      if (team.rank == 0) pivots.set(first + panel.k, {first + step.partner, step.is_pair});
      panel.advance(step);
    } while (width > 2 && panel.k < lesser(width - 1, wanted - first));

    const int end = first + panel.k, rest = a.rows - end;
    subtract_panel(schedule, team, a.trailing(end), a.block(end, first, rest, panel.k),
                   w.block(end, 0, rest, panel.k));
    if constexpr (width > 2) restore_row_order(team, a, pivots, first, end);
    first = end;
  }
  if constexpr (width > 2) team.sync();
  return {first, info};
}
