// The steps that every tridiagonal schedule shares. P lanes cut a system into runs of rows. Each
// sweeps down its own run, which leaves one equation for the run's last unknown; parallel cyclic
// reduction solves those P equations, and each lane then finishes its run alone.
#pragma once
#include "core/division.cuh"
#include "core/team.cuh"

// x + before * (an earlier unknown) + after * (a later one) = value, for C right-hand sides.
template <class T, int C>
struct Equation {
  T before, after, value[C];

  template <int P>
  __device__ __forceinline__ Equation of_lane(int source) const {
    Equation e{shuffle<P>(before, source), shuffle<P>(after, source), {}};
#pragma unroll
    for (int c = 0; c < C; ++c) e.value[c] = shuffle<P>(value[c], source);
    return e;
  }

  // Replaces the later unknown by what `next` says of it. Both have the same earlier unknown.
  __device__ __forceinline__ void substitute_later(const Equation& next) {
#pragma unroll
    for (int c = 0; c < C; ++c) value[c] = minus_product(value[c], after, next.value[c]);
    before = minus_product(before, after, next.before);
    after = -after * next.after;
  }
};

// An equation whose own unknown has the coefficient `pivot`.
template <class T, int C>
struct Row : Equation<T, C> {
  T pivot;

  // Replaces the earlier unknown by what `previous` says of it, in terms of this row's own.
  __device__ __forceinline__ void eliminate_earlier(const Equation<T, C>& previous) {
    eliminate(this->before, previous.before, previous.after, previous.value);
  }
  __device__ __forceinline__ void eliminate_later(const Equation<T, C>& next) {
    eliminate(this->after, next.after, next.before, next.value);
  }

  // Lowers `failure` to `index` if the pivot is zero.
  __device__ __forceinline__ Equation<T, C> normalised(int index, int& failure) const {
    if (is_zero(pivot)) failure = lesser(failure, index);
    const Divisor<T> by(pivot);
    Equation<T, C> e{by.divide(this->before), by.divide(this->after), {}};
#pragma unroll
    for (int c = 0; c < C; ++c) e.value[c] = by.divide(this->value[c]);
    return e;
  }

 private:
  __device__ __forceinline__ void eliminate(T& link, T onward, T back, const T (&values)[C]) {
    pivot = minus_product(pivot, link, back);
#pragma unroll
    for (int c = 0; c < C; ++c) this->value[c] = minus_product(this->value[c], link, values[c]);
    link = -link * onward;
  }
};

// The three diagonals of a matrix of order N.
template <int N, class Lower, class Main, class Upper>
struct Tridiagonal {
  using T = typename Main::Value;
  static constexpr int order = N;

  Lower dl;
  Main d;
  Upper du;

  // Row first + r, with the first C columns of b, which may have fewer. Rows past the end are those
  // of the identity. A constant r costs no address arithmetic.
  template <int C, class B>
  __device__ __forceinline__ Row<T, C> row(int first, int r, B b) const {
    const bool inside = first < N - r;
    Row<T, C> found;
    found.before = inside && (r > 0 || first > 0) ? dl.from(first, 0)(r - 1) : T(0);
    found.pivot = inside ? d.from(first, 0)(r) : T(1);
    found.after = first < N - 1 - r ? du.from(first, 0)(r) : T(0);
#pragma unroll
    for (int c = 0; c < C; ++c)
      found.value[c] = inside && c < b.cols ? b.from(first, 0)(r, c) : T(0);
    return found;
  }
};

// Lane p holds two equations: `tail` ties its run's last unknown, number `index`, to the last of
// the run before and the first of the run after; `head` ties its first unknown to the last of the
// run before and its own last. Returns the tail with its last unknown in `value`.
template <int P, bool HeadIsTail, class T, int C>
__device__ __forceinline__ Equation<T, C> join_runs(int p, Equation<T, C> head, Equation<T, C> tail,
                                                    int index, int& failure) {
  // The links that would leave the system are zero, so it does not matter what lies beyond them.
  if constexpr (!HeadIsTail) {
    Row<T, C> row{tail, T(1)};
    row.eliminate_later(head.template of_lane<P>(p + 1));
    tail = row.normalised(index, failure);
  }
#pragma unroll
  for (int distance = 1; distance < P; distance *= 2) {
    Row<T, C> row{tail, T(1)};
    row.eliminate_earlier(tail.template of_lane<P>(p + P - distance));
    row.eliminate_later(tail.template of_lane<P>(p + distance));
    tail = row.normalised(index, failure);
  }
  return tail;
}

// Deals the columns of b, C at a time, to a team's groups of P lanes, and calls
// solve(columns, failure). A group with nothing left to do runs along on no columns at all.
// Returns 0, or the least row, from 1, whose pivot was zero.
template <int N, int P, int C, class Team, class B, class Solve>
__device__ __forceinline__ int for_each_column_group(Team team, B b, Solve solve) {
  constexpr int groups = Team::size / P;
  const int own = groups == 1 ? 0 : unsigned(team.rank) / P * C;
  int failure = N;
#pragma unroll 1
  for (int first = 0; first < b.cols; first += groups * C) {
    const int left = first + own, width = b.cols % (groups * C) == 0 ? C : b.cols - left;
    solve(b.col_range(left, team.active ? width : 0), failure);
  }
  if constexpr (Team::size > warp_size) {
    failure = team.reduce(failure, Least{});
  } else if constexpr (Team::size > 1) {
    if (__any_sync(whole_warp, failure < N)) failure = team.reduce(failure, Least{});
    team.sync();
  }
  return failure < N ? failure + 1 : 0;
}
