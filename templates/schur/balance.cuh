// Exact similarities that come before the QR iteration, in memory. Each is applied to the bases as
// it is found, so none has to be undone.
#pragma once
#include "core/scaling.cuh"
#include "schur/walker.cuh"

// A matrix is iterated on with its largest entry near `lift`. Products of two entries are then far
// from overflow, and there is more room for small ones than at a size of 1. An entry below `floor`
// counts as zero. Balancing scales a row by at most 2^`reach`.
template <class R>
struct SchurRange;
template <>
struct SchurRange<float> {
  static constexpr float lift = 0x1p30f, floor = 0x1p-90f, ulp = 0x1p-23f, least = 0x1p-149f;
  static constexpr int reach = 90, most_exponent = 127;
};
template <>
struct SchurRange<double> {
  static constexpr double lift = 0x1p300, floor = 0x1p-700, ulp = 0x1p-52, least = 0x1p-1074;
  static constexpr int reach = 900, most_exponent = 1023;
};

// `found`, or the least number of the sign of `exact` if that has underflowed to 0.
template <class R>
__device__ __forceinline__ R kept_nonzero(R found, R exact) {
  return found == 0 && exact != 0 ? copysign(SchurRange<R>::least, exact) : found;
}

// Of the elements that lie at most `depth` below the diagonal. Every member gets the same.
template <class Team, class A>
__device__ __forceinline__ auto magnitude_to_depth(Team team, A a, int depth) {
  Magnitude<Real<typename A::Value>> size;
  for_each_element(team, a, [&](int i, int j) {
    if (i - j <= depth) size.include(a(i, j));
  });
  size.share(team);
  return size;
}

template <class R>
__device__ __forceinline__ int exponent_of(Magnitude<R> size) {
  return (size.bits >> Magnitude<R>::shift) - SchurRange<R>::most_exponent;
}

// Rows and columns `first` to `last`. Outside them the matrix is triangular.
struct Coupled {
  int first, last;
};

template <class Walk, class M>
__device__ __forceinline__ void exchange_columns(Walk walk, [[maybe_unused]] M m, int j, int k) {
  if constexpr (is_basis<M>) {
    walk.share(0, j == k ? 0 : Walk::order, [&](int i) {
      const auto held = m(i, j);
      m.set(i, j, m(i, k));
      m.set(i, k, held);
    });
  }
}

template <class M>
__device__ __forceinline__ bool is_lone_in_row(M m, int i, Coupled block) {
#pragma unroll 1
  for (int j = block.last; j >= block.first; --j)
    if (j != i && !is_zero(m(i, j))) return false;
  return true;
}

// Permutes eigenvalues that stand alone in their row to the end, and those alone in their column to
// the start. They then come out exactly, as all those of a triangular matrix do.
template <class Walk, class A, class Right, class Left>
__device__ __forceinline__ Coupled isolate_eigenvalues(Walk walk, A a, Right right, Left left) {
  constexpr int n = Walk::order;
  Coupled block{0, n - 1};
  while (true) {
    int found = -1;  // n + i for row i, which goes before any column; n - 1 - i for column i
    walk.share(block.first, block.first < block.last ? block.last + 1 : 0, [&](int i) {
      if (is_lone_in_row(a, i, block))
        found = greater(found, n + i);
      else if (is_lone_in_row(a.transposed(), i, block))
        found = greater(found, n - 1 - i);
    });
    found = walk.greatest(found);
    walk.team.sync();
    if (!any_team_in_warp(walk.team, found >= 0)) return block;
    int from = 0, to = 0;
    if (found >= n)
      from = found - n, to = block.last--;
    else if (found >= 0)
      from = n - 1 - found, to = block.first++;
    exchange_columns(walk, a, from, to);
    exchange_columns(walk, right, from, to);
    exchange_columns(walk, left, from, to);
    walk.team.sync();
    exchange_columns(walk, a.transposed(), from, to);
    walk.team.sync();
  }
}

// Scales by powers of two until each row of the block is about as large as its column. The norms
// include the diagonal: without it, a nearly triangular matrix would be scaled until its vectors
// were lost. The exponents are left in `powers`, a complex vector.
template <class Walk, class A, class Right, class Left, class Powers>
__device__ __forceinline__ void balance_norms(Walk walk, A a, Coupled block,
                                              [[maybe_unused]] Right right,
                                              [[maybe_unused]] Left left, Powers powers) {
  using R = Real<typename A::Value>;
  using Range = SchurRange<R>;
  constexpr int n = Walk::order, octave = 1 << Magnitude<R>::shift;
  const auto team = walk.team;
  int reach = Range::reach;
  // Entries beside the block are in no norm, and must neither overflow nor dwarf it.
  if (const bool is_part = block.last - block.first < n - 1; any_team_in_warp(team, is_part)) {
    const int room = Range::most_exponent - 1 - exponent_of(magnitude_to_depth(team, a, n));
    if (is_part) reach = greater(0, lesser(reach / 2, room));
  }
  walk.share(0, n, [&](int i) { powers.set(i, R(0)); });
  team.sync();
  bool goes_on = team.active;
#pragma unroll 1
  for (int pass = 0; pass < 32 + 2 * n && any_team_in_warp(team, goes_on); ++pass) {
    const int end = goes_on ? block.last + 1 : 0;
    goes_on = false;
    walk.in_step(block.first, end, [&](int i, bool is_due) __attribute__((always_inline)) {
      Complex<R> norms(0);  // of the column and of the row
      walk.share(block.first, is_due ? end : 0,
                 [&](int j) { norms = norms + Complex<R>(taxicab(a(j, i)), taxicab(a(i, j))); });
      norms = team.reduce(norms, Sum{});
      int power = 0, so_far = 0;
      if (fmin(norms.re, norms.im) > SafeRange<R>::tiny && isfinite(norms.re + norms.im)) {
        // Half the logarithm of their ratio, which is 0 until that ratio is about 2.5.
        const int apart = (leading_bits(norms.im) - leading_bits(norms.re)) / (octave / 4);
        so_far = int(powers(i).re);
        power = (apart + (apart < 0 ? -3 : 3)) / 8;
        power = greater(-reach, lesser(greater(-reach, lesser(power, reach)) + so_far, reach));
        power -= so_far;
      }
      if (!any_team_in_warp(team, power != 0)) return;
      team.sync();
      if (power != 0) {
        goes_on = true;
        const R up = ldexp(R(1), power), down = ldexp(R(1), -power);
        if (walk.leads()) powers.set(i, R(so_far + power));
        walk.share(0, n, [&](int j) {
          if (j != i) a.set(j, i, a(j, i) * up), a.set(i, j, a(i, j) * down);
          if constexpr (is_basis<Right>) right.set(j, i, right(j, i) * up);
          if constexpr (is_basis<Left>) left.set(j, i, left(j, i) * down);
        });
      }
      team.sync();
    });
  }
  team.sync();
}
