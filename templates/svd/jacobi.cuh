// gesvd by one-sided Jacobi in registers: rotations from the right turn A into U * S.
#pragma once
#include "core/opaque.cuh"
#include "svd/gesvd.cuh"
#include "svd/jacobi_sweeps.cuh"
#include "svd/scaling.cuh"

// On a JacobiGrid. If Recovers, V comes from A^H * U after the sweeps. Otherwise it accumulates the
// rotations, in twice the registers.
template <class Grid, bool Recovers>
struct JacobiSvd {};

// Two powers of two that take the largest entry to JacobiRange's `top`, and a third for the wide
// range.
template <class R>
struct JacobiScale {
  Magnitude<R> size;
  R to_unit, lift, widening = 1;

  __device__ __forceinline__ explicit JacobiScale(Magnitude<R> largest)
      : size(largest),
        to_unit(size.to_unit()),
        lift(JacobiRange<R>::top *
             normaliser(size.is_finite() ? fmax(rough_size(size) * to_unit, R(0x1p-24)) : R(1))) {}

  __device__ __forceinline__ R undone(R x) const {
    return x * normaliser(widening) * normaliser(lift) * size.from_unit();
  }
};

// Loads A scaled, or zeros if it is not finite. Any carried rows start as the identity.
template <bool IsWide, class Team, class Columns, class A>
__device__ __forceinline__ auto load_for_jacobi(Team team, Columns& columns, A a) {
  using T = typename A::Value;
  auto& tile = columns.tile;
  tile.load(team, a);
  Magnitude<Real<T>> size;
  tile.each([&](T& x, int, int) { size.include(x); });
  size.share(team);
  JacobiScale<Real<T>> scale(size);
  Smallest<Real<T>> smallest;
  tile.each([&](T& x, int r, int c) {
    if (r < Columns::own_rows) {
      x = size.is_finite() ? x * scale.to_unit * scale.lift : T(0);
      smallest.include(x);
    } else {
      x = T(tile.row(r - Columns::own_rows) == tile.col(c));
    }
  });
  smallest.share(team);
  if constexpr (IsWide) {
    scale.widening = Columns::Range::lift(a.rows * a.cols, smallest.value());
    tile.each([&](T& x, int r, int) { x = r < Columns::own_rows ? x * scale.widening : x; });
  } else {
    columns.has_tiny_entries = smallest.value() < 4 * Columns::Range::seeded;
  }
  return scale;
}

// Where each of a lane's columns comes, the longest first. Equal ones keep their first order.
template <class T, class Grid, class Team, class R, int Held>
__device__ __forceinline__ void rank_columns(Team team, int own_q, const R (&length)[Held],
                                             int (&place)[Held]) {
  constexpr int P = Grid::P, Q = Grid::Q;
  [[maybe_unused]] R* posted = nullptr;
  if constexpr (Team::warps > 1) {
    using Boxes = Mailboxes<T, Team::size, Grid::mail_depth>;
    static_assert(sizeof(Boxes) >= Q * sizeof(length), "the mailboxes hold every length");
    posted = reinterpret_cast<R*>(team.template shared<Boxes>().slot);
#pragma unroll
    for (int c = 0; c < Held; ++c)
      if (Grid::writes(team) && team.rank % P == 0) posted[own_q * Held + c] = length[c];
    team.sync();
  }
#pragma unroll
  for (int c = 0; c < Held; ++c) place[c] = 0;
#pragma unroll 1
  for (int q = 0; q < Q; ++q) {
#pragma unroll
    for (int k = 0; k < Held; ++k) {
      R other = length[k];
      if constexpr (Team::warps > 1)
        other = posted[q * Held + k];
      else if constexpr (Q > 1)
        other = team.fetch(other, q * P);
#pragma unroll
      for (int c = 0; c < Held; ++c) {
        const bool is_earlier = k < c || (k == c && q < own_q);
        place[c] += is_earlier ? other >= length[c] : other > length[c];
      }
    }
  }
}

// One thread moves the columns themselves, so that operands in its registers can stay there.
template <int c, class Tile, class R, int Held>
__device__ __forceinline__ void insert_column(Tile& tile, R (&length)[Held]) {
#pragma unroll
  for (int k = c; k > 0; --k) {
    const ExchangeIf exchange{length[k - 1] < length[k]};
    exchange(length[k - 1], length[k]);
#pragma unroll
    for (int r = 0; r < Tile::rows; ++r) exchange(tile.slot[r][k - 1], tile.slot[r][k]);
  }
}

template <class Tile, class R, int Held, int... c>
__device__ __forceinline__ void sort_columns(Tile& tile, R (&length)[Held], int (&place)[Held],
                                             Steps<c...>) {
  ((insert_column<c>(tile, length), place[c] = c), ...);
}

// Stores Count slot rows of slot column c, from slot row First, as a unit vector in column `place`.
// Adding 0 clears the sign of a zero, which depends on how long the rest of the warp went on.
template <int First, int Count, class Tile, class Z>
__device__ __forceinline__ void store_vector(const Tile& tile, int c,
                                             Real<typename Z::Value> factor, Z z, int place) {
  if (place >= z.cols) return;
  const auto own = z.from(tile.p, place);
#pragma unroll
  for (int r = 0; r < Count; ++r) {
    if (tile.p < z.rows - r * Tile::grid_rows)
      own.set(r * Tile::grid_rows, tile.slot[First + r][c] * factor + typename Z::Value(0));
  }
}

// A^H * U is V * S but for errors of eps times the largest value. Taking from each column its parts
// along the longer ones changes it by no more than that, and leaves V orthonormal at any rank.
// `finish_left` is called once A and U have been read.
template <int M, int N, class Grid, bool IsWide, class Team, class A, class R, class U, class V,
          class Finish>
__device__ __forceinline__ bool recover_right(Team team, A a, JacobiScale<R> scale, U u, V v,
                                              Finish finish_left) {
  using T = typename A::Value;
  using Columns = JacobiColumns<T, N, N, Grid, IsWide>;
  constexpr int P = Grid::P, Q = Grid::Q;
  Columns columns(team.rank);
  auto& tile = columns.tile;
  tile.each([](T& x, int, int) { x = T(0); });
  // U takes as much of the scale as cannot overflow, so that A is used as it lies.
  const R early = fmin(scale.to_unit, R(0x1p64)), late = scale.to_unit * normaliser(early);
  // With constant indices one thread may hold A and U in registers too, if they are small.
  [[maybe_unused]] constexpr int unrolled = Team::size == 1 && M * N * sizeof(T) <= 144 ? M : 2;
#pragma unroll unrolled
  for (int i = 0; i < M; ++i) {
    if (!team.active || !scale.size.is_finite()) break;
    const auto row_of_a = a.from(i, tile.p);
    const auto row_of_u = u.from(i, tile.q);
    T left[Columns::held];
#pragma unroll
    for (int c = 0; c < Columns::held; ++c)
      left[c] = tile.q < N - c * Q ? row_of_u(0, c * Q) * (early * scale.lift) : T(0);
#pragma unroll
    for (int r = 0; r < Columns::own_rows; ++r) {
      const T entry = tile.p < N - r * P ? conj(row_of_a(0, r * P)) : T(0);
#pragma unroll
      for (int c = 0; c < Columns::held; ++c)
        tile.slot[r][c] = minus_product(tile.slot[r][c], -entry, left[c]);
    }
  }
  tile.each([&](T& x, int, int) { x = x * late * scale.widening; });
  team.sync();
  finish_left();
  const bool converged = columns.template orthogonalise<PairProjection>(team);
  const R unit = scale.size.is_finite() ? R(1) : scale.size.from_unit();
#pragma unroll
  for (int c = 0; c < Columns::held; ++c) {
    const R factor = unit * quick_inverse_root(columns.squares[c]);
    if (Grid::writes(team)) store_vector<0, Columns::own_rows>(tile, c, factor, v, tile.col(c));
  }
  return converged;
}

// The values, and the vectors of the sides that have columns. Columns of U beyond A's start as 0.
template <int N, class Grid, class Team, class Columns, class R, class S, class U, class V>
__device__ __forceinline__ void store_columns(Team team, Columns& columns, JacobiScale<R> scale,
                                              S s, U u, [[maybe_unused]] V v) {
  constexpr int held = Columns::held;
  const R least = columns.has_seeds ? Columns::Range::seeded : R(0);
  const R unit = scale.size.is_finite() ? R(1) : scale.size.from_unit();
  R length[held];
  int place[held];
#pragma unroll
  for (int c = 0; c < held; ++c)
    length[c] = quick_root(fmax(columns.squares[c], SafeRange<R>::tiny));
  if constexpr (Team::size == 1)
    sort_columns(columns.tile, length, place, StepsTo<held>{});
  else
    rank_columns<typename Columns::Value, Grid>(team, columns.tile.q, length, place);
  team.sync();
#pragma unroll
  for (int c = 0; c < held; ++c) {
    if (!Grid::writes(team)) break;
    if (columns.tile.p == 0 && place[c] < N)
      s.set(place[c], scale.undone(length[c] < least ? R(0) : length[c]));
    const R factor = unit * quick_reciprocal(length[c]);
    store_vector<0, Columns::own_rows>(columns.tile, c, factor, u, place[c]);
    if constexpr (Columns::carried_rows > 0)
      store_vector<Columns::own_rows, Columns::carried_rows>(columns.tile, c, unit, v, place[c]);
  }
  team.sync();
}

struct JacobiOutcome {
  bool is_finite, converged;
  bool needs_wide_range;  // then nothing was written
};

// To recover V, `work` holds the M x N of U unless that has storage of its own.
template <class Svd, class Grid, bool Recovers, bool IsWide, class Team, class A, class S, class U,
          class V, class Work>
__device__ __forceinline__ JacobiOutcome jacobi_in_range(Team team, A a, S s, U u, V v,
                                                         [[maybe_unused]] Work work) {
  constexpr int M = Svd::m, N = Svd::n;
  constexpr bool accumulates = Svd::has_right && !Recovers;
  static_assert(!accumulates || Svd::left_cols == N, "V cannot follow columns that A lacks");
  JacobiColumns<typename A::Value, M, Svd::left_cols, Grid, IsWide, accumulates * N> columns(
      team.rank);
  const auto scale = load_for_jacobi<IsWide>(team, columns, a);
  bool converged = columns.template orthogonalise<PairRotation>(team);
  team.active &= !columns.needs_wide_range;
  team.rank = opaque(team.rank);
  if constexpr (!Svd::has_right || accumulates) {
    store_columns<N, Grid>(team, columns, scale, s, u.col_range(0, Svd::has_left * Svd::left_cols),
                           v);
  } else if constexpr (Svd::has_left && !Svd::left_overwrites) {
    store_columns<N, Grid>(team, columns, scale, s, u, v);
    converged &= recover_right<M, N, Grid, IsWide>(team, a, scale, u, v, [] {});
  } else {
    const auto left = work.left.transposed();
    store_columns<N, Grid>(team, columns, scale, s, left, v);
    converged &= recover_right<M, N, Grid, IsWide>(team, a, scale, left, v, [&] {
      if constexpr (Svd::has_left) copy(team, left, u);
    });
  }
  team.sync();
  return {scale.size.is_finite(), converged, columns.needs_wide_range};
}

// The two ranges share no values, so the rare one costs the usual one no registers.
template <class Svd, class Grid, bool Recovers, class Team, class A, class S, class U, class V,
          class Work>
__device__ __forceinline__ int tall_svd([[maybe_unused]] JacobiSvd<Grid, Recovers> schedule,
                                        Team team, A a, S s, U u, V v, Work work) {
  if constexpr (Svd::m == Svd::n && !Svd::has_left) {
    using Adjoint = TallSvd<Svd::n, Svd::n, job::some_vectors, job::no_vectors>;
    return tall_svd<Adjoint>(schedule, team, a.adjoint(), s, v, u, work);
  } else {
    auto [is_finite, converged, is_wide] =
        jacobi_in_range<Svd, Grid, Recovers, false>(team, a, s, u, v, work);
    if (__builtin_expect(any_team_in_warp(team, is_wide), 0)) {
      team.active = is_wide;
      const auto wide = jacobi_in_range<Svd, Grid, Recovers, true>(team, a, s, u, v, work);
      converged &= wide.converged || !is_wide;
    }
    return is_finite ? int(!converged) : Svd::n;
  }
}
