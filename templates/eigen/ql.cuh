// LAPACK's QL/QR iterations on a symmetric tridiagonal matrix, in place and with no scratch, for a
// team of one thread or of whole warps. QL is QR on reversed views. Every member follows the whole
// recurrence, and rotates its own rows of the vectors.
#pragma once
#include "bisection/blocks.cuh"
#include "core/loops.cuh"
#include "core/rotation.cuh"
#include "core/scaling.cuh"

inline constexpr int sweeps_per_value = 30;

using OneThread = Team<1, 0>;

// Stands for the matrix of vectors when none are wanted.
struct NoVectors {};
template <class Z>
inline constexpr bool has_vectors = !same_type<Z, NoVectors>;

// The eigenvalue of [above e; e last] that is nearer to `last`, from a normal e^2.
template <class R>
__device__ __forceinline__ R wilkinson_shift(R above, R e_squared, R last) {
  const R half_gap = (above - last) * R(0.5), squares = half_gap * half_gap + e_squared;
  const R root = squares * quick_inverse_root(squares);
  return last - e_squared * quick_reciprocal(half_gap + copysign(root, half_gap));
}

// A sweep's step from row i to row i + 1 settles d(i) and e(i - 1). After the last step, `finish`
// settles the last row in the same way.
template <class R>
struct Settled {
  R d, e_above;
};

// Chases a bulge down the matrix.
template <class R>
struct ImplicitSweep {
  static constexpr bool keeps_squares = false;
  R diagonal, pivot;
  Rotation<R> rotation{1, 1, 0};

  __device__ __forceinline__ ImplicitSweep(R first, R shift)
      : diagonal(first), pivot(first - shift) {}

  __device__ __forceinline__ Settled<R> step(R e, R below) {
    return turn(Rotation<R>::of(pivot, rotation.s * e), e, below);
  }

  __device__ __forceinline__ Settled<R> turn(Rotation<R> next, R e, R below) {
    const R coupling = rotation.c * e;
    rotation = next;
    const R t = (below - diagonal) * rotation.s + 2 * rotation.c * coupling, moved = rotation.s * t;
    const Settled<R> settled{diagonal + moved, rotation.r};
    diagonal = below - moved;
    pivot = rotation.c * t - coupling;
    return settled;
  }

  __device__ __forceinline__ Settled<R> finish() const { return {diagonal, pivot}; }
};

// Pal, Walker and Kahan's sweep, on the squares of e, of the pivot and of the rotation.
template <class R>
struct RootFreeSweep {
  static constexpr bool keeps_squares = true;
  R shift, gamma, pivot, c = 1, s = 0;

  __device__ __forceinline__ RootFreeSweep(R first, R by)
      : shift(by), gamma(first - by), pivot(gamma * gamma) {}

  __device__ __forceinline__ Settled<R> step(R e, R below) {
    const R r = pivot + e, inverse = quick_reciprocal(r);
    const R e_above = s * r, old_c = c, old_gamma = gamma;
    c = pivot * inverse;
    s = e * inverse;
    gamma = c * (below - shift) - s * old_gamma;
    // Where c is this small, gamma^2 would underflow, and the quotient has reached its limit.
    constexpr R small = UnitRange<R>::negligible * UnitRange<R>::negligible;
    pivot = c > small ? gamma * quick_reciprocal(c) * gamma : old_c * e;
    return {old_gamma + (below - gamma), e_above};
  }

  __device__ __forceinline__ Settled<R> finish() const { return {gamma + shift, s * pivot}; }
};

// Whether the e between two entries of d still matters to the smaller eigenvalues of a matrix of
// size near 1. False for NaN.
template <class R>
__device__ __forceinline__ bool joins(R above, R e_squared, R below) {
  constexpr R eps = UnitRange<R>::eps, least = UnitRange<R>::least;
  return e_squared > eps * eps * fabs(above * below) + least * least;
}

template <class Sweep, class R>
__device__ __forceinline__ R square_in(R e) {
  return Sweep::keeps_squares ? e : e * e;
}

// One sweep over rows `first` to `last`, which also clears the negligible entry of e above them.
// Members take turns to remember a step's result, and write it once all have read past it.
// Returns the last row before `last` at which the matrix now splits, or else `first`.
template <class Sweep, class Team, class D, class E, class Z>
__device__ __forceinline__ int sweep_rows(Sweep sweep, Team team, D d, E e, Z z, int first,
                                          int last) {
  using R = typename D::Value;
  Settled<R> kept{};
  int turn = 0, split = first;
  // Row i is row 0 of `near_d`, and the entry above it row 0 of `near_e`.
  D near_d = d.from(first, 0);
  E near_e = e.from(first - 1, 0);
  const auto settle = [&](int i, Settled<R> row) {
    if (turn == team.rank) kept = row;
    if (++turn == Team::size || i == last) {
      const int behind = turn - 1 - team.rank;
      turn = 0;
      team.sync();
      if (behind >= 0) near_d.set(-behind, kept.d);
      if (behind >= 0 && i - behind > first) near_e.set(-behind, kept.e_above);
    }
    near_d = near_d.from(1, 0), near_e = near_e.from(1, 0);
  };
  // Operands are loaded a step ahead, since no load may pass a store.
  R next_e = near_e(1), next_d = near_d(1), above = 0;
  [[maybe_unused]] constexpr int unrolled = has_vectors<Z> ? 1 : 2;
#pragma unroll unrolled
  for (int i = first; i < last; ++i) {
    const R beside = next_e, below = next_d;
    if (i + 1 < last) next_e = near_e(2), next_d = near_d(2);
    const auto row = sweep.step(beside, below);
    if constexpr (has_vectors<Z>) sweep.rotation.apply_to_columns(team, z, i, i + 1);
    if (!joins(above, square_in<Sweep>(row.e_above), row.d)) split = i;
    above = row.d;
    settle(i, row);
  }
  settle(last, sweep.finish());
  if (first > 0 && team.rank == 0) e.set(first - 1, 0);
  team.sync();
  return split;
}

// Diagonalises a matrix of size near 1 from its last row up, and takes its sweeps from `budget`.
template <class Sweep, class Team, class D, class E, class Z>
__device__ __forceinline__ void deflate_upwards(Team team, D d, E e, Z z, int& budget) {
  using R = typename D::Value;
  const auto is_joined = [&](int i) { return joins(d(i - 1), square_in<Sweep>(e(i - 1)), d(i)); };
  int last = d.rows - 1;
#pragma unroll 1
  for (int first = last;; --budget) {
#pragma unroll 1
    while (last > 0 && !is_joined(last)) --last;
    if (last == 0 || budget <= 0) break;
    if (first >= last) {
#pragma unroll 1
      for (first = last - 1; first > 0 && is_joined(first);) --first;
    }
    const Sweep sweep(d(first),
                      wilkinson_shift(d(last - 1), square_in<Sweep>(e(last - 1)), d(last)));
    first = sweep_rows(sweep, team, d, e, z, first, last);
  }
  team.sync();
  transform(team, e.row_range(last, e.rows - last), [](R) { return R(0); });
}

// The last row of the unreduced block that starts at row `first`.
template <class D, class E>
__device__ __forceinline__ int last_of_block(D d, E e, int first) {
  return end_of_block(SymmetricTridiagonal<D, E>{d, e}, first, UnitRange<typename D::Value>::eps) -
         1;
}

// Of a block of several rows.
template <class D, class E>
__device__ __forceinline__ bool is_larger_at_end(D d, E e) {
  return fabs(d(0)) + fabs(e(0)) <= fabs(d(d.rows - 1)) + fabs(e(e.rows - 1));
}

// Diagonalises an unreduced block at a scale of its own, sweeping from its larger end.
template <class Sweep, class Team, class D, class E, class Z>
__device__ __forceinline__ void diagonalise_block(Team team, D d, E e, Z z, int& budget) {
  using R = typename D::Value;
  if (is_larger_at_end(d, e)) {
    d = d.rows_reversed();
    e = e.rows_reversed();
    if constexpr (has_vectors<Z>) z = z.transposed().rows_reversed().transposed();
  }
  const auto size = magnitude_of(team, d, e);
  const R to_unit = size.to_unit(), from_unit = size.from_unit();
  team.sync();
  transform(team, d, [&](R x) { return x * to_unit; });
  transform(team, e, [&](R x) { return x * to_unit * (Sweep::keeps_squares ? x * to_unit : 1); });
  deflate_upwards<Sweep>(team, d, e, z, budget);
  transform(team, d, [&](R x) { return x * from_unit; });
  transform(team, e, [&](R x) { return (Sweep::keeps_squares ? sqrt(x) : x) * from_unit; });
}

// Sorts d into ascending order, and the columns of z with it.
template <class Team, class D, class Z>
__device__ __forceinline__ void sort_ascending(Team team, D d, Z z) {
#pragma unroll 1
  for (int j = 0; j < d.rows - 1; ++j) {
    const auto displaced = d(j);
    auto least = displaced;
    int at = j;
    for (int i = j + 1; i < d.rows; ++i) {
      if (d(i) < least) least = d(at = i);
    }
    if (at == j) continue;
    team.sync();
    if (team.rank == 0) {
      d.set(j, least);
      d.set(at, displaced);
    }
    if constexpr (has_vectors<Z>) {
      for (int i = team.rank; i < z.rows; i += Team::size) {
        const auto entry = z(i, j);
        z.set(i, j, z(i, at));
        z.set(i, at, entry);
      }
    }
    team.sync();
  }
  team.sync();
}

template <class Sweep, class Team, class D, class E, class Z>
__device__ __forceinline__ int diagonalise_blocks(Team team, D d, E e, Z z) {
  const int n = d.rows;
  if (!magnitude_of(team, d, e).is_finite()) {
    team.sync();
    return info_for_not_finite(n);
  }
  int budget = sweeps_per_value * n;
#pragma unroll 1
  for (int first = 0, last = 0; first < n - 1; first = ++last) {
    last = last_of_block(d, e, first);
    team.sync();
    if (last < n - 1 && team.rank == 0) e.set(last, 0);
    if (last == first) continue;
    Z columns = z;
    if constexpr (has_vectors<Z>) columns = z.col_range(first, last - first + 1);
    diagonalise_block<Sweep>(team, d.row_range(first, last - first + 1),
                             e.row_range(first, last - first), columns, budget);
  }
  team.sync();
  int unconverged = 0;
  for (int i = team.rank; i < n - 1; i += Team::size) unconverged += e(i) != 0;
  unconverged = team.reduce(unconverged, Sum{});
  if (unconverged == 0) sort_ascending(team, d, z);
  return unconverged;
}

// steqr: d <- eigenvalues, ascending; e <- 0; z <- z * eigenvectors. The view z may be real or
// complex, with any number of rows. Returns to every member 0, or the number of entries of e that
// did not converge. Input that is not finite is left as it is, and does not give 0.
template <class Team, class D, class E, class Z = NoVectors>
__device__ __forceinline__ int implicit_ql(Team team, D d, E e, Z z = {}) {
  return diagonalise_blocks<ImplicitSweep<typename D::Value>>(team, d, e, z);
}

// sterf: the same without vectors, and without a square root in the sweep.
template <class Team, class D, class E>
__device__ __forceinline__ int root_free_ql(Team team, D d, E e) {
  return diagonalise_blocks<RootFreeSweep<typename D::Value>>(team, d, e, NoVectors{});
}

template <class Team, class Matrix>
__device__ __forceinline__ void set_identity(Team team, Matrix z) {
  for_each_element(team, z, [&](int i, int j) { z.set(i, j, typename Matrix::Value(i == j)); });
}
