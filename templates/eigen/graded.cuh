// steqr with its vectors in registers. As in the general form, each unreduced block has a scale of
// its own and is swept from its larger end. Here that is settled first, by scaling and reversing
// the blocks, so that one iteration can then sweep the whole matrix from its first row.
#pragma once
#include "eigen/band.cuh"
#include "eigen/thread.cuh"

// By one thread, or by a team with Held entries of each row in its registers.
template <bool OneText>
struct GradedThread {};
template <int Held>
struct GradedBand {};

// Leaves the first `idle` rows alone, since a shift from another block would spoil their grading.
// Where the matrix splits it starts a new bulge, since the old one has lost the shift's last digits
// to the rows above.
template <class R>
struct RestartingSweep : ImplicitSweep<R> {
  R shift, above = 0;
  int idle, row = 0;

  __device__ __forceinline__ RestartingSweep(R first, R by, int idle_rows)
      : ImplicitSweep<R>(first, first), shift(by), idle(idle_rows) {
    this->pivot = this->rotation.s = 0;
  }

  __device__ __forceinline__ Settled<R> step(R e, R below) {
    constexpr R least = UnitRange<R>::least;
    const R bulge = this->rotation.s * e, shifted = this->diagonal - shift;
    const bool restarts = !joins(above, this->pivot * this->pivot + bulge * bulge, this->diagonal);
    auto next = Rotation<R>::of_safe(restarts ? shifted + copysign(least, shifted) : this->pivot,
                                     restarts ? this->rotation.c * e : bulge);
    if (restarts) next.r = 0;
    if (row++ < idle) next = {1, 0, this->pivot};
    const auto settled = this->turn(next, e, below);
    above = settled.d;
    return settled;
  }
};

// In place of ExplicitShifts. first_of(i) is the first row of the block that holds row i.
template <class R, class Firsts>
struct ImplicitShifts {
  using Sweep = RestartingSweep<R>;
  Firsts first_of;

  static __device__ __forceinline__ bool is_needed(R above, R e, R below) {
    return joins(above, e * e, below);
  }
  __device__ __forceinline__ Sweep sweep(R first, R shift, int last) const {
    return {first, shift, first_of(last)};
  }
};

// A bit for each row that starts a block.
struct FirstRows {
  unsigned bits = 0;
  __device__ __forceinline__ int operator()(int i) const {
    return 31 - __clz(bits & ((2u << i) - 1));
  }
};

// Gives the rows of the matrix whose blocks have been scaled and reversed.
template <class D, class E>
struct OrientedBlocks {
  using R = typename D::Value;
  struct Row {
    R d, e_above, back;  // `back` undoes the scaling
    int source;          // its number before
  };

  D d;
  E e;
  int first = 0, last = -1;
  bool is_reversed = false;
  Magnitude<R> size{};

  // Calls must come with rising i.
  __device__ __forceinline__ Row row(int i) {
#pragma unroll 1
    while (i > last) {
      first = last + 1, last = last_of_block(d, e, first);
      is_reversed = last > first && is_larger_at_end(d.row_range(first, last - first + 1),
                                                     e.row_range(first, last - first));
      size = ScaledBlock<SymmetricTridiagonal<D, E>>::magnitude({d, e}, first, last + 1);
    }
    const int source = is_reversed ? first + last - i : i;
    const R above = i > first ? e(source - !is_reversed) : 0;
    return {d(source) * size.to_unit(), above * size.to_unit(), size.from_unit(), source};
  }
};

// Of size 1, unless the matrix is not finite.
template <class Team, class D, class E>
__device__ __forceinline__ auto finiteness_of(Team team, D d, E e) {
  auto size = magnitude_of(team, d, e);
  if (size.is_finite()) size.bits = leading_bits(typename D::Value(1));
  return size;
}

template <class Problem, bool OneText, class Team, class D, class E, class Z>
__device__ __forceinline__ int eigen_tridiagonal(GradedThread<OneText>, Team team, D d, E e, Z z) {
  using R = typename D::Value;
  constexpr int N = Problem::m_size;
  ThreadTridiagonal<typename Z::Value, N, N, ImplicitShifts<R, FirstRows>> t;
  const auto size = finiteness_of(team, d, e);
  OrientedBlocks<D, E> blocks{d, e};
  R backs[N];
  int sources[N];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const auto row = blocks.row(i);
    t.d[i] = row.d, t.e[i] = row.e_above, backs[i] = row.back, sources[i] = row.source;
    t.method.first_of.bits |= 1u << blocks.first;
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
#pragma unroll
    for (int r = 0; r < N; ++r) t.z[r][i] = initial_vectors<Problem>(z, r, sources[i]);
  }
  t.iterate(EigenThread<OneText>{}, d);
#pragma unroll
  for (int i = 0; i < N; ++i) t.d[i] *= backs[i];
  return clear_off_diagonal(team, e, t.deliver(size, d, z));
}

template <class T, int N, int Overflow>
struct GradedScratch {
  Band<Real<T>, N> band;
  Real<T> backs[N];
  int firsts[N];
  T overflow[greater(Overflow, 1)];
};

template <class Problem, int Held, class Team, class D, class E, class Z>
__device__ __forceinline__ int eigen_tridiagonal(GradedBand<Held>, Team team, D d, E e, Z vectors) {
  using R = typename D::Value;
  using T = typename Z::Value;
  constexpr int N = Problem::m_size;
  using Rows = OwnRows<T, N, Team::size, Held>;
  auto& scratch =
      team.template shared<GradedScratch<T, N, (N - Held) * Rows::count * Team::size>>();
  auto& band = scratch.band;
  const auto size = finiteness_of(team, d, e);
  OrientedBlocks<D, E> blocks{d, e};
#pragma unroll 1
  for (int i = team.rank; i < N && team.active; i += Team::size) {
    const auto row = blocks.row(i);
    band.copies[0][i] = {row.d, row.e_above};
    band.values[i] = R(row.source);
    scratch.backs[i] = row.back, scratch.firsts[i] = blocks.first;
  }
  team.sync();
  Rows z(team, scratch.overflow);
  z.each([&](int r, int j) {
    const int source = team.active ? int(band.values[j]) : j;
    z.set(r, j, z.exists(r) ? initial_vectors<Problem>(vectors, z.row(r), source) : T(0));
  });
  team.sync();
  const int last = team.active ? N - 1 : -1;  // a team with no problem has filled no band
  const ImplicitShifts<R, View<int, int, false>> method{
      matrix_at<int, false>(scratch.firsts, N, 1, N)};
  const Outcome<R> outcome(size, iterate_band<Problem>(method, team, band, z, last), N);
#pragma unroll 1
  for (int i = team.rank; i < N && team.active; i += Team::size) band.values[i] *= scratch.backs[i];
  team.sync();
  return clear_off_diagonal(team, e, deliver_band<Problem>(team, band, outcome, z, d, vectors));
}
