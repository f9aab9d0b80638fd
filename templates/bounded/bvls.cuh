// Least squares within bounds, by the active-set method of Lawson and Hanson, as Stark and Parker
// extend it to two bounds. For a team of one thread or of whole warps.
#pragma once
#include "core/pivot.cuh"
#include "core/rotation.cuh"
#include "core/scaling.cuh"
#include "core/workspace.cuh"
#include "householder/reflector.cuh"
#include "triangular/substitute.cuh"

using LoneThread = Team<1, 0>;

inline constexpr int bounded_unfinished = 1, bounded_invalid = 2;  // values of `info`

// What rounding may have made of a zero in a column, over the column's norm.
template <class R>
__host__ __device__ constexpr R bounded_rounding(int cols) {
  return (32 + cols) * UnitRange<R>::eps;
}

// What a step must take from the residual. Gains at the level of rounding in a right-hand side of
// this size could go on for ever, so they count only in the first n steps.
template <class R>
__device__ __forceinline__ R least_gain(int steps, int n, R size) {
  return steps < n ? R(0) : 8 * UnitRange<R>::eps * size;
}

template <class R>
__device__ __forceinline__ bool is_number(R value) {
  return value - value == 0;
}

template <class R>
__device__ __forceinline__ R within_bounds(R value, R lower, R upper) {
  return value <= lower ? lower : value >= upper ? upper : value;
}

// Where a variable starts: at the bound that it would pass if it alone moved, by `step`, or else at
// x. Most such guesses hold, and each saves freeing the variable only to hold it again. The move
// changes b by no more than b's own norm, and so costs no digits.
template <class R>
__device__ __forceinline__ R first_guess(R x, R step, R lower, R upper) {
  return !is_number(step) ? x : x + step < lower ? lower : x + step > upper ? upper : x;
}

// How much of the way from x to `best`, which lies outside the bounds, is inside them.
template <class R>
__device__ __forceinline__ R share_to_bound(R x, R best, R lower, R upper) {
  return fmin(R(1), (within_bounds(best, lower, upper) - x) / (best - x));
}

// Column k of `a` belongs to variable(k). The first `free` columns are those of the free variables,
// and are upper triangular. The other variables are held, and `b` is the right-hand side less their
// share. Both have been multiplied by the same orthogonal matrix. Every member holds the same
// scalars, and every method returns with its writes visible to the team.
template <class Team, class A, class B, class Lower, class Upper, class X, class Order, class Own>
struct ActiveSet {
  using R = typename A::Value;
  enum class Trial { accepted, refused, overflowed };

  Team team;
  A a;
  B b;
  Lower lower;
  Upper upper;
  X x;
  Order order;
  Own norms;  // of each variable's column
  Own best;   // for each free column, its variable's value if there were no bounds
  int free = 0;

  __device__ __forceinline__ int variable(int k) const { return order(k) - 1; }

  // Holds each variable as near 0 as it may be, and then at its first guess. Returns whether the
  // problem is a valid one.
  __device__ __forceinline__ bool start() const {
    int is_valid = 1;
#pragma unroll 1
    for (int j = team.rank; j < a.cols; j += Team::size) {
      const R nearest = within_bounds(R(0), lower(j), upper(j));
      const R norm = euclidean_norm(LoneThread{}, a.col_range(j, 1));
      x.set(j, nearest);
      order.set(j, j + 1);
      norms.set(j, norm);
      is_valid &= lower(j) <= upper(j) && is_number(nearest) && is_number(norm);
    }
    team.sync();
#pragma unroll 1
    for (int j = 0; j < a.cols; ++j) add_column(j, -x(j));
    team.sync();
#pragma unroll 1
    for (int j = team.rank; j < a.cols; j += Team::size) {
      const Divisor<R> by_norm(norms(j));
      R along = 0;
#pragma unroll 4
      for (int i = 0; i < a.rows; ++i) along += by_norm.divide(a(i, j)) * b(i);
      const R guess = first_guess(x(j), by_norm.divide(along), lower(j), upper(j));
      best.set(j, x(j) - guess);
      x.set(j, guess);
    }
    team.sync();
#pragma unroll 1
    for (int j = 0; j < a.cols; ++j) add_column(j, best(j));
    team.sync();
    return team.reduce(is_valid, Least{});
  }

  // Of the held columns before `end`, the first whose variable lowers the residual fastest as it
  // moves within its bounds; or `end`. `scale` brings b near 1.
  __device__ __forceinline__ int steepest(int end, R scale, bool& rises) const {
    PivotKey<R> own = 0;
    int found = 2 * end;  // twice the column, and 1 if its variable rises
#pragma unroll 1
    for (int k = free + team.rank; k < end; k += Team::size) {
      R slope = 0;
#pragma unroll 4
      for (int i = free; i < a.rows; ++i) slope += a(i, k) * (b(i) * scale);
      const int j = variable(k);
      const bool may_move = slope > 0 ? x(j) < upper(j) : x(j) > lower(j);
      if (may_move && key_of(slope) > own) own = key_of(slope), found = 2 * k + (slope > 0);
    }
    found = team.reduce(own == team.reduce(own, GreatestKey{}) ? found : 2 * end, Least{});
    team.sync();
    rises = found % 2;
    return found / 2;
  }

  // Frees the variable of the first held column, unless what that gains is at most `least`, or
  // could be made by rounding. It could if the step to the new solution nearly cancels in A x, as
  // with opposed columns.
  __device__ __forceinline__ Trial try_next(bool rises, R least) {
    const int k = free, j = variable(k), below = a.rows - k - 1;
    const R rounding = bounded_rounding<R>(a.cols), held = x(j);
    const auto tail = a.below_diagonal(k);
    const R tau = reflect_column(team, a.block(k, k, below + 1, 1));
    apply_reflector(team, tail, tau, a.from(k, k + 1));
    apply_reflector(team, tail, tau, b.row_range(k, below + 1));
    transform(team, tail, [](R) { return R(0); });
    const R pivot = a(k, k), gain = fabs(b(k));
    const bool agrees = ((b(k) > 0) == (pivot > 0)) == rises;
    team.sync();
    if (!agrees || gain <= least || fabs(pivot) <= rounding * norms(j)) return Trial::refused;

    for_each_element(team, best.row_range(0, k + 1),
                     [&](int i, int) { best.set(i, b(i) + a(i, k) * held); });
    solve_leading(k + 1);
    R noise = 0;
#pragma unroll 1
    for (int i = team.rank; i <= k; i += Team::size)
      noise += fabs(best(i) - x(variable(i))) * rounding * norms(variable(i));
    noise = team.reduce(noise, Sum{});
    const bool moves = rises ? best(k) > held : best(k) < held;
    team.sync();
    if (!is_number(noise)) return Trial::overflowed;
    if (!moves || noise >= gain) return Trial::refused;
    add_column(k, held);
    ++free;
    return Trial::accepted;
  }

  // Moves x towards `best`, and holds each variable that meets a bound, until it gets there.
  __device__ __forceinline__ void settle() {
    for (int blocked; (blocked = advance()) < free;) {
      hold(blocked);
      copy(team, b.row_range(0, free), best);
      solve_leading(free);
    }
  }

  __device__ __forceinline__ void exchange(int k, int other) const {
    swap_elements(team, a.col_range(k, 1), a.col_range(other, 1));
    swap_rows(team, order, k, other);
  }

 private:
  __device__ __forceinline__ void add_column(int k, R times) const {
    if (times != 0)
      for_each_element(team, b, [&](int i, int) { b.set(i, b(i) + a(i, k) * times); });
  }

  __device__ __forceinline__ void solve_leading(int count) const {
    if (count > 0)
      solve_triangular<0, true, Diagonal::general>(General{}, team, a.block(0, 0, count, count),
                                                   best.row_range(0, count));
  }

  // Goes as far towards `best` as the bounds allow. Returns the column that stopped it, or `free`.
  __device__ __forceinline__ int advance() const {
    R own = 1;
    int blocked = free;
#pragma unroll 1
    for (int k = team.rank; k < free; k += Team::size) {
      const int j = variable(k);
      if (!(best(k) < lower(j) || best(k) > upper(j))) continue;
      const R share = share_to_bound(x(j), best(k), lower(j), upper(j));
      if (blocked == free || share < own) own = share, blocked = k;
    }
    const auto least = -team.reduce(-key_of(own), GreatestKey{});
    blocked = team.reduce(key_of(own) == least ? blocked : free, Least{});
    const R share = size_of_key(least);
    for_each_element(team, best.row_range(0, free), [&](int k, int) {
      const int j = variable(k);
      const bool arrives = blocked == free || k == blocked;
      const R wanted = arrives ? best(k) : x(j) + share * (best(k) - x(j));
      x.set(j, within_bounds(wanted, lower(j), upper(j)));
    });
    return blocked;
  }

  // Takes a column past the other free ones, and restores their triangle by rotations.
  __device__ __forceinline__ void hold(int k) {
#pragma unroll 1
    for (--free; k < free; ++k) {
      exchange(k, k + 1);
      const auto rotation = Rotation<R>::of(a(k, k), a(k + 1, k));
      team.sync();
      if (team.rank == 0) a.set(k, k, rotation.r), a.set(k + 1, k, R(0));
      rotation.apply_to_columns(team, a.from(0, k + 1).transposed(), k, k + 1);
      rotation.apply_to_columns(team, b.transposed(), k, k + 1);
      team.sync();
    }
    add_column(free, -x(variable(free)));
  }
};

// Returns `info`.
template <class Set>
__device__ __forceinline__ int minimise_within_bounds(Set& set, int maxiter) {
  using R = typename Set::R;
  using Trial = typename Set::Trial;
  const int n = set.a.cols;
  const bool is_valid = set.start();
  const R size = euclidean_norm(set.team, set.b);
  if (!is_valid || !is_number(size)) return bounded_invalid;
  Magnitude<R> magnitude;
  magnitude.include(size);

  // Columns from `end` on have been refused since x last moved.
  for (int steps = 0, end = n;;) {
    bool rises;
    const int k = set.steepest(end, magnitude.to_unit(), rises);
    if (k == end) break;
    set.exchange(set.free, k);
    const Trial trial = set.try_next(rises, least_gain(steps, n, magnitude.from_unit()));
    if (trial == Trial::overflowed) return bounded_invalid;
    if (trial == Trial::refused) {
      set.exchange(set.free, --end);
      continue;
    }
    if (steps++ >= maxiter) return bounded_unfinished;
    set.settle();
    end = n;
  }
  return is_number(euclidean_norm(set.team, set.b)) ? 0 : bounded_invalid;
}

template <class Problem, class Team, class A, class B, class Lower, class Upper, class X,
          class Order, class Work, class Info>
__device__ __forceinline__ void bvls(General, Team team, A a, B b, Lower lower, Upper upper, X x,
                                     Order jpvt, int maxiter, Work work, Info info) {
  ActiveSet<Team, A, B, Lower, Upper, X, Order, decltype(work.best)> set{
      team, a, b, lower, upper, x, jpvt, work.norms, work.best};
  report(team, info, minimise_within_bounds(set, maxiter));
}
