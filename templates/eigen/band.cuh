// QR iteration by a team of any size, with the rows of the vectors in its registers. Every member
// follows the whole recurrence, which costs no more than waiting for one to do so, and rotations
// then never leave the registers.
#pragma once
#include "eigen/jobs.cuh"
#include "eigen/own_rows.cuh"
#include "eigen/unit_steps.cuh"

// A tridiagonal matrix of size near 1, in memory that a team shares. A sweep reads one copy and
// writes the other. Each has a spare row, so that loads may run a step ahead.
template <class R, int N>
struct Band {
  struct alignas(2 * sizeof(R)) Row {
    R d, e_above;
  };
  Row copies[2][N + 1];
  R values[N];

  __device__ __forceinline__ auto diagonal() { return every_other(&copies[0][0].d, N); }
  __device__ __forceinline__ auto off_diagonal() {
    return every_other(&copies[0][1].e_above, N - 1);
  }
  // Free once the iteration has ended.
  __device__ __forceinline__ R& place_of(int value) { return copies[0][value].d; }
  __device__ __forceinline__ R& value_at(int place) { return copies[1][place].d; }

 private:
  static __device__ __forceinline__ View<R, R, false> every_other(R* first, int count) {
    return {first, count, 1, 2, 0};
  }
};

// Rows that have converged meet the same rotation in sweep after sweep, so its rounding error adds
// up in the lengths of their vectors. Where those should be 1, it is cheapest to restore them at
// the end. Otherwise each rotation is polished.
template <class Problem>
inline constexpr bool has_unit_vectors = Problem::job != job::multiply_vectors;

// One sweep over rows 0 to `last`, from one copy of a band to the other. Only a member that
// `writes` does so.
template <class R, int N, class Method, bool Polishes>
struct BandSweep {
  using Row = typename Band<R, N>::Row;
  const Row* from;
  Row* to;
  bool writes;
  int last;
  Row next;
  typename Method::Sweep sweep;

  __device__ __forceinline__ BandSweep(Method method, Band<R, N>& band, int turn, bool is_writer,
                                       int last_row)
      : from(band.copies[turn & 1]),
        to(band.copies[~turn & 1]),
        writes(is_writer),
        last(last_row),
        next(from[1]),
        sweep(method.sweep(from[0].d,
                           wilkinson_shift(from[last - 1].d,
                                           from[last].e_above * from[last].e_above, from[last].d),
                           last)) {}

  template <class Rows>
  __device__ __forceinline__ void run([[maybe_unused]] Rows& z) {
    if constexpr (has_vectors<Rows>) {
      rotate_columns(z, StepsTo<N - 1>{});
    } else {
#pragma unroll 4
      for (int i = 0; i < last; ++i) step(i);
    }
    if (writes) to[last] = {sweep.finish().d, sweep.finish().e_above};
  }

 private:
  __device__ __forceinline__ void step(int i) {
    const Row below = next;
    next = from[i + 2];
    const auto settled = sweep.step(below.e_above, below.d);
    if (writes) to[i] = {settled.d, settled.e_above};
  }

  // Returns whether the sweep goes on. Column i comes in `passed`, and column i + 1 leaves there,
  // so that one in the overflow is loaded once and stored once.
  template <int i, class Rows, class T>
  __device__ __forceinline__ bool rotate_pair(Rows& z, T (&passed)[Rows::count]) {
    T right[Rows::count];
#pragma unroll
    for (int r = 0; r < Rows::count; ++r) right[r] = z(r, i + 1);
    step(i);
    const auto rotation = Polishes ? sweep.rotation.polished() : sweep.rotation;
    const bool goes_on = i + 2 < N && i + 1 < last;
#pragma unroll
    for (int r = 0; r < Rows::count; ++r) {
      rotation.apply(passed[r], right[r]);
      z.set(r, i, passed[r]);
      if (i + 1 < Rows::length_held || !goes_on) z.set(r, i + 1, right[r]);
      passed[r] = right[r];
    }
    return goes_on;
  }

  template <class Rows, int... i>
  __device__ __forceinline__ void rotate_columns(Rows& z, Steps<i...>) {
    typename Rows::Value passed[Rows::count];
#pragma unroll
    for (int r = 0; r < Rows::count; ++r) passed[r] = z(r, 0);
    static_cast<void>((rotate_pair<i>(z, passed) && ...));
  }
};

// Takes the first copy of the band to its `values`, in no order. Returns whether it got there.
template <class Problem, class Method, class Team, class R, int N, class Rows>
__device__ __forceinline__ bool iterate_band(Method method, Team team, Band<R, N>& band, Rows& z,
                                             int last = N - 1) {
  const bool writes = team.active && team.rank == 0;
#pragma unroll 1
  for (int turn = 0; turn < sweeps_per_value * N; ++turn) {
    const auto* const from = band.copies[turn & 1];
    for (; last >= 0; --last) {
      if (last > 0 && Method::is_needed(from[last - 1].d, from[last].e_above, from[last].d)) break;
      if (writes) band.values[last] = from[last].d;
    }
    // Several warps need no vote, and with one the compiler gives their rows far more registers.
    if (!(Team::warps > 1 ? last > 0 : any_team_in_warp(team, last > 0))) break;
    if (last > 0)
      BandSweep<R, N, Method, !has_unit_vectors<Problem>>(method, band, turn, writes, last).run(z);
    team.sync();
  }
  team.sync();
  return last < 0;
}

// Whether a quarter of the values lie close together, beside the largest. Only then do many sweeps
// have like shifts, and some rows converge long before the rest.
template <class Team, class R, int N>
__device__ __forceinline__ bool has_cluster(Team team, Band<R, N>& band) {
  constexpr int span = greater(N / 4, 1);
  int found = 0;
#pragma unroll 1
  for (int j = team.rank; j < N - span && team.active; j += Team::size) {
    const R size = fmax(fabs(band.value_at(0)), fabs(band.value_at(N - 1)));
    found += band.value_at(j + span) - band.value_at(j) <= size / 6;
  }
  return team.reduce(found, Sum{}) > 0;
}

// Brings back to length 1 the columns that have drifted from it. It reads them from memory: any
// further use of the rows in registers makes the compiler copy them about in every sweep.
template <class Team, class R, int N, class Z>
__device__ __forceinline__ void restore_lengths(Team team, Band<R, N>& band, Z vectors) {
  const bool may_drift = has_cluster(team, band) && team.active;
#pragma unroll 1
  for (int j = team.rank; j < N && may_drift; j += Team::size) {
    const auto column = vectors.from(0, j);
    const unsigned start = N % 8 == 0 ? j : 0;  // or the members would meet in one bank
    R squares = 0;
#pragma unroll 4
    for (int i = 0; i < N; ++i) squares = plus_square(squares, column((start + i) % N));
    if (!(fabs(squares - 1) > greater(16, N / 2) * UnitRange<R>::eps)) continue;
#pragma unroll 1
    for (int i = 0; i < N; ++i) column.set(i, column(i) * fma(squares, R(-0.5), R(1.5)));
  }
  team.sync();
}

// Puts the band's `values` in w, ascending, and the columns of z in `vectors`. Returns `info`.
template <class Problem, class Team, class R, int N, class Rows, class W, class Z>
__device__ __forceinline__ int deliver_band(Team team, Band<R, N>& band, Outcome<R> outcome,
                                            [[maybe_unused]] Rows& z, W w,
                                            [[maybe_unused]] Z vectors) {
#pragma unroll 1
  for (int j = team.rank; j < N && team.active; j += Team::size) {
    const R value = band.values[j];
    int place = 0;
#pragma unroll 8
    for (int i = 0; i < N; ++i) place += i < j ? band.values[i] <= value : band.values[i] < value;
    if (outcome.info != 0) place = j;
    w.set(place, value * outcome.scale);
    band.place_of(j) = R(place), band.value_at(place) = value;
  }
  team.sync();
  if constexpr (has_vectors<Z>) {
    const auto own = vectors.from(z.rank, 0);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const auto column = own.from(0, int(band.place_of(j)));
#pragma unroll
      for (int r = 0; r < Rows::count; ++r)
        if (team.active && z.exists(r)) column.set(r * Team::size, z(r, j));
    }
    team.sync();
    if constexpr (has_unit_vectors<Problem>) restore_lengths(team, band, vectors);
  }
  return outcome.info;
}

// Diagonalises the band, which `size` has scaled, and z with it, and delivers both.
template <class Problem, class Team, class R, int N, class Rows, class W, class Z>
__device__ __forceinline__ int solve_band(Team team, Band<R, N>& band, Magnitude<R> size, Rows& z,
                                          W w, Z vectors) {
  const Outcome<R> outcome(size, iterate_band<Problem>(ExplicitShifts<R>{}, team, band, z), N);
  return deliver_band<Problem>(team, band, outcome, z, w, vectors);
}

// For htev with vectors.
struct EigenBand {};

template <class Problem, class Team, class D, class E, class Z>
__device__ __forceinline__ int eigen_tridiagonal(EigenBand, Team team, D d, E e, Z vectors) {
  using R = typename D::Value;
  using T = typename Z::Value;
  constexpr int N = Problem::m_size;
  auto& band = team.template shared<Band<R, N>>();
  const auto size = magnitude_of(team, d, e);
  // A team with no problem has a band of its own, which it may fill.
  Team owner = team;
  owner.active = true;
  for_each_element(owner, d, [&](int i, int) {
    band.copies[0][i] = {team.active ? d(i) * size.to_unit() : 0,
                         team.active && i > 0 ? e(i - 1) * size.to_unit() : 0};
  });
  OwnRows<T, N, Team::size> z(team);
  z.each([&](int r, int j) {
    z.set(r, j, z.exists(r) ? initial_vectors<Problem>(vectors, z.row(r), j) : T(0));
  });
  return clear_off_diagonal(team, e, solve_band<Problem>(team, band, size, z, d, vectors));
}
