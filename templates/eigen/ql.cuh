// LAPACK's QL/QR iterations on a symmetric tridiagonal matrix, in place and with no scratch, for a
// team of one thread or of whole warps. QL is QR on reversed views. Every member follows the whole
// recurrence, and rotates its own rows of the vectors.
#pragma once
#include "core/loops.cuh"
#include "core/rotation.cuh"
#include "core/scaling.cuh"

inline constexpr int sweeps_per_value = 30;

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
    const R coupling = rotation.c * e;
    rotation = Rotation<R>::of(pivot, rotation.s * e);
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

// One sweep over rows `first` to `last`, which also clears the negligible entry of e above them.
// Members take turns to remember a step's result, and write it once all have read past it.
template <class Sweep, class Team, class D, class E, class Z>
__device__ __forceinline__ void sweep_rows(Sweep sweep, Team team, D d, E e, Z z, int first,
                                           int last) {
#pragma unroll 1
  for (int start = first; start <= last; start += Team::size) {
    const int own = start + team.rank, end = lesser(start + Team::size, last);
    Settled<typename D::Value> kept{};
#pragma unroll 1
    for (int i = start; i < end; ++i) {
      const auto settled = sweep.step(e(i), d(i + 1));
      if (i == own) kept = settled;
      if constexpr (has_vectors<Z>) sweep.rotation.apply_to_columns(team, z, i, i + 1);
    }
    if (own == last) kept = sweep.finish();
    team.sync();
    if (own <= last) d.set(own, kept.d);
    if (own <= last && own > 0) e.set(own - 1, own == first ? 0 : kept.e_above);
  }
  team.sync();
}

// Diagonalises a matrix of size near 1 from its last row up, and takes its sweeps from `budget`.
template <class Sweep, class Team, class D, class E, class Z>
__device__ __forceinline__ void deflate_upwards(Team team, D d, E e, Z z, int& budget) {
  using R = typename D::Value;
  constexpr R eps = UnitRange<R>::eps, least = UnitRange<R>::least;
  const auto square = [&](int i) { return Sweep::keeps_squares ? e(i) : e(i) * e(i); };
  int last = d.rows - 1;
#pragma unroll 1
  while (last > 0) {
    int first = last;
    while (first > 0 &&
           square(first - 1) > eps * eps * fabs(d(first - 1) * d(first)) + least * least)
      --first;
    if (first == last) {
      --last;
    } else if (budget > 0) {
      --budget;
      const Sweep sweep(d(first), wilkinson_shift(d(last - 1), square(last - 1), d(last)));
      sweep_rows(sweep, team, d, e, z, first, last);
    } else {
      break;
    }
  }
  team.sync();
  transform(team, e.row_range(last, e.rows - last), [](R) { return R(0); });
}

// Diagonalises an unreduced block at a scale of its own, sweeping from its larger end.
template <class Sweep, class Team, class D, class E, class Z>
__device__ __forceinline__ void diagonalise_block(Team team, D d, E e, Z z, int& budget) {
  using R = typename D::Value;
  if (fabs(d(0)) + fabs(e(0)) <= fabs(d(d.rows - 1)) + fabs(e(e.rows - 1))) {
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
  using R = typename D::Value;
  const int n = d.rows;
  if (!magnitude_of(team, d, e).is_finite()) {
    team.sync();
    return info_for_not_finite(n);
  }
  int budget = sweeps_per_value * n;
#pragma unroll 1
  for (int first = 0, last = 0; first < n - 1; first = ++last) {
    while (last < n - 1 &&
           fabs(e(last)) > UnitRange<R>::eps * sqrt(fabs(d(last))) * sqrt(fabs(d(last + 1))))
      ++last;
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
