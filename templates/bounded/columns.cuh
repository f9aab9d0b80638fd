// bvls with each variable and its column in the registers of one lane.
#pragma once
#include "bounded/bvls.cuh"

// For a team of a power of two of lanes, and no more columns than that.
struct LaneColumns {};

// The steps of ActiveSet after a quicker start, but no column moves: a free one knows the row of
// its pivot. Every lane holds all of b. A column is scaled to a size near 1, so no square needs a
// guard. Teams share a warp, so each method takes whether this team means it, and changes nothing
// if not.
template <class R, int Rows, int Cols, class Team>
struct LaneActiveSet {
  static constexpr int none = Team::size, held = -1, most_free = lesser(Rows, Cols);
  static constexpr R rounding = bounded_rounding<R>(Cols);

  Team team;
  R a[Rows], b[Rows];
  R lower, upper, x;
  R to_unit, from_unit, norm;  // the column's scale, and its norm in that scale
  R inverse_pivot;
  int row = held, free = 0;

  // Holds each variable as near 0 as it may be, and then at its first guess. Returns whether the
  // problem is a valid one.
  template <class A, class B, class Lower, class Upper>
  __device__ __forceinline__ bool start(A matrix, B side, Lower lowers, Upper uppers) {
    const bool exists = team.rank < Cols;
    lower = exists ? lowers(team.rank) : R(0);
    upper = exists ? uppers(team.rank) : R(0);
    x = within_bounds(R(0), lower, upper);
    Magnitude<R> size;
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      size.include(a[i] = exists ? matrix(i, team.rank) : R(0));
      b[i] = side(i);
    }
    to_unit = size.to_unit(), from_unit = size.from_unit(), norm = 0;
#pragma unroll
    for (int i = 0; i < Rows; ++i) norm = plus_square(norm, a[i] *= to_unit);
    add_columns(-x);
    const R guess = first_guess(x, slope() * quick_reciprocal(norm) * to_unit, lower, upper);
    add_columns(x - guess);
    x = guess, norm = sqrt(norm);
    return team.reduce(int(lower <= upper && is_number(x) && size.is_finite()), Least{});
  }

  // How fast the residual falls as this lane's variable rises, in the scale of its column.
  __device__ __forceinline__ R slope() const {
    R sum = 0;
#pragma unroll
    for (int i = 0; i < Rows; ++i)
      if (i >= free) sum += a[i] * b[i];
    return sum;
  }

  // The first lane with the greatest key, if that is not 0; or `none`.
  __device__ __forceinline__ int first_greatest(PivotKey<R> key) const {
    const auto greatest = team.reduce(key, GreatestKey{});
    return team.reduce(key == greatest && key > 0 ? team.rank : none, Least{});
  }

  // Gives the column of lane `chosen` its pivot in row `free`, if that is more than a `share` of
  // its norm. Returns the pivot's size, or 0.
  __device__ __forceinline__ R reflect(int chosen, R share = rounding) {
    R v[Rows], alpha = 0, squares = 0;
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const R entry = team.fetch(a[i], chosen % none);
      v[i] = i >= free ? entry : R(0);
      alpha = i == free ? entry : alpha;
      squares += v[i] * v[i];
    }
    const R least = share * team.fetch(norm, chosen % none);
    if (chosen == none || !(squares > least * least)) return 0;

    const R size = quick_root(squares), beta = -copysign(size, alpha);
    const R factor = quick_reciprocal(alpha - beta), inverse = quick_reciprocal(beta);
    R with_a = 0, with_b = 0;
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      v[i] = i == free ? R(1) : v[i] * factor;
      with_a += v[i] * a[i];
      with_b += v[i] * b[i];
    }
    const R tau = (beta - alpha) * inverse;
    with_a *= tau, with_b *= tau;
#pragma unroll
    for (int i = 0; i < Rows; ++i) a[i] -= v[i] * with_a, b[i] -= v[i] * with_b;
    if (team.rank == chosen) {
      row = free, inverse_pivot = inverse;
#pragma unroll
      for (int i = 0; i < Rows; ++i) a[i] = i < free ? a[i] : i > free ? R(0) : beta;
    }
    return size;
  }

  // This lane's unknown in the triangular system of the first `count` rows, or 0 if it has none.
  __device__ __forceinline__ R solved(int count) const {
    const int own_row = row < count ? row : held;
    R own = 0;
#pragma unroll
    for (int i = most_free - 1; i >= 0; --i) {
      if (!any_team_in_warp(team, i < count)) continue;
      const R found = (b[i] - team.reduce(a[i] * own, Sum{})) * inverse_pivot;
      own = i == own_row ? found : own;
    }
    return own * to_unit;
  }

  // What rounding may add to the residual if each variable moves by its `step`.
  __device__ __forceinline__ R noise_of(R step) const {
    return team.reduce(fabs(step) * from_unit * (rounding * norm), Sum{});
  }

  // Frees up to `most` variables that start within their bounds and whose columns are plainly
  // independent, at the price of one solve. Returns how many: none, if rounding could spoil that.
  __device__ __forceinline__ int free_inner(int most) {
    bool is_waiting = x == 0 && lower < 0 && upper > 0 && most > 0;
    if (!any_team_in_warp(team, is_waiting)) return 0;
#pragma unroll 1
    do {
      const int chosen = team.reduce(is_waiting ? team.rank : none, Least{});
      free += reflect(chosen, R(1) / 16) > 0;
      is_waiting &= team.rank != chosen && free < most;
    } while (any_team_in_warp(team, is_waiting));

    const R best = solved(free);
    R gain = 0;
#pragma unroll
    for (int i = 0; i < most_free; ++i) gain = i < free ? fmax(gain, fabs(b[i])) : gain;
    if (!(noise_of(best) < gain / 16)) row = held, free = 0;
    const int freed = free;
    settle(freed > 0, best);
    return freed;
  }

  // b += the column of that lane, times that lane's `times`.
  __device__ __forceinline__ void add_column(bool is_meant, int lane, R times) {
    const R scaled = team.fetch(times * from_unit, lane % none);
    if (!any_team_in_warp(team, is_meant && scaled != 0)) return;
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const R entry = team.fetch(a[i], lane % none);
      if (is_meant && scaled != 0) b[i] += entry * scaled;
    }
  }

  __device__ __forceinline__ void add_columns(R times) {
    if (!any_team_in_warp(team, times != 0)) return;
#pragma unroll 1
    for (int j = 0; j < Cols; ++j) add_column(true, j, times);
  }

  // Moves x towards `best`, and holds each variable that meets a bound, until it gets there.
  __device__ __forceinline__ void settle(bool is_meant, R best) {
    for (;;) {
      const bool moves = is_meant && row != held, leaves = moves && (best < lower || best > upper);
      if (!any_team_in_warp(team, leaves)) {
        if (moves) x = best;
        return;
      }
      const R own = leaves ? share_to_bound(x, best, lower, upper) : R(1);
      const auto least = -team.reduce(-key_of(own), GreatestKey{});
      const int blocked = team.reduce(leaves && key_of(own) == least ? team.rank : none, Least{});
      const bool arrives = blocked == none || blocked == team.rank;
      if (moves)
        x = within_bounds(arrives ? best : x + size_of_key(least) * (best - x), lower, upper);
      is_meant = blocked != none;
      hold(is_meant, blocked);
      best = solved(is_meant ? free : 0);
    }
  }

  // Each later pivot moves up a row, by a rotation.
  __device__ __forceinline__ void hold(bool is_meant, int blocked) {
    const int vacant = team.fetch(row, blocked % none);
    if (is_meant) --free, row = row == vacant ? held : row - (row > vacant);
#pragma unroll
    for (int i = 0; i + 1 < most_free; ++i) {
      const bool turns = is_meant && i >= vacant && i < free;
      if (!any_team_in_warp(team, turns)) continue;
      const int owner = team.reduce(row == i ? team.rank : none - 1, Least{});
      const R f = team.fetch(a[i], owner), g = team.fetch(a[i + 1], owner);
      if (!turns) continue;
      const auto rotation = Rotation<R>::of_safe(f, g);
      rotation.apply(a[i], a[i + 1]);
      rotation.apply(b[i], b[i + 1]);
      const R inverse = quick_reciprocal(rotation.r);
      a[i + 1] = team.rank == owner ? R(0) : a[i + 1];
      inverse_pivot = team.rank == owner ? inverse : inverse_pivot;
    }
    add_column(is_meant, blocked, -x);
  }
};

template <class Problem, class Team, class A, class B, class Lower, class Upper, class X,
          class Order, class Work, class Info>
__device__ __forceinline__ void bvls(LaneColumns, Team team, A a, B b, Lower lower, Upper upper,
                                     X x, Order, int maxiter, Work, Info info) {
  using R = typename A::Value;
  constexpr int m = Problem::m_size, n = Problem::n_size;
  using Set = LaneActiveSet<R, m, n, Team>;
  Set set{team};
  const bool is_valid = set.start(a, b, lower, upper);
  Magnitude<R> magnitude;
#pragma unroll
  for (int i = 0; i < m; ++i) magnitude.include(set.b[i]);
  int failure = is_valid && magnitude.is_finite() ? 0 : bounded_invalid;

  bool is_refused = false;  // this lane's variable, since x last moved
  for (int steps = set.free_inner(failure ? 0 : maxiter);;) {
    const R slope = set.slope(), steepness = slope * magnitude.to_unit() * set.from_unit;
    const bool may_move = slope > 0 ? set.x < set.upper : slope < 0 && set.x > set.lower;
    const bool offers = may_move && set.row == Set::held && !is_refused && !failure;
    if (!any_team_in_warp(team, offers)) break;
    const int chosen = set.first_greatest(offers ? key_of(steepness) | 1 : 0);
    const bool is_chosen = team.rank == chosen;

    const R pivot = set.reflect(chosen);
    const R gain = fabs(team.fetch(slope, chosen % Set::none)) * quick_reciprocal(pivot);
    const bool is_tried = pivot > 0 && gain > least_gain(steps, n, magnitude.from_unit());
    const R best = set.solved(is_tried ? set.free + 1 : 0) + (is_chosen ? set.x : R(0));
    const R step = set.row == Set::held ? R(0) : best - set.x;
    const R noise = set.noise_of(step);
    const bool moves = team.fetch(int(slope > 0 ? step > 0 : step < 0), chosen % Set::none);

    bool is_accepted = is_tried && moves && noise < gain;
    if (is_tried && !is_number(noise)) failure = bounded_invalid;
    if (is_accepted && steps++ >= maxiter) failure = bounded_unfinished, is_accepted = false;
    if (is_chosen && !is_accepted) set.row = Set::held;
    is_refused = !is_accepted && (is_refused || is_chosen);
    set.free += is_accepted;
    set.add_column(is_accepted, chosen, set.x);
    set.settle(is_accepted, best);
  }

#pragma unroll
  for (int i = 0; i < m; ++i) magnitude.include(set.b[i]);
  team.sync();
  if (team.active && team.rank < n) x.set(team.rank, set.x);
  report(team, info, magnitude.is_finite() ? failure : bounded_invalid);
  team.sync();
}
