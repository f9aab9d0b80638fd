// One level of Cuppen's divide and conquer: every pair of neighbouring diagonalised parts becomes
// one. All pairs advance together, with a column for each member.
//
// A merge needs only the first and last rows of the parts' eigenvectors, and its own eigenvectors
// follow from a few numbers each. So they are never stored, and scratch is linear in the order.
#pragma once
#include "core/loops.cuh"
#include "core/ranking.cuh"
#include "divide/secular.cuh"

// Columns `first` to `middle` - 1 are one part, and those from there to `end` - 1 the other.
struct PartPair {
  int first, middle, end;
};

// n columns, divided evenly into `pairs` pairs. A part may be empty.
struct MergeLevel {
  int n, pairs;

  __device__ __forceinline__ PartPair pair(int k) const {
    return {boundary(2 * k), boundary(2 * k + 1), boundary(2 * k + 2)};
  }
  __device__ __forceinline__ PartPair around(int column) const {
    return pair(((column + 1u) * pairs - 1) / n);
  }

 private:
  __device__ __forceinline__ int boundary(int part) const {
    return int(Offset(part) * n >> __ffs(pairs));
  }
};

// A pair has a slot for each of its columns. Those that enter the secular equation fill the slots
// from the first, and the deflated ones from the last. Indices are kept as reals, which is exact.
template <class R>
struct Merge {
  using Vector = View<R, R, false>;
  static constexpr int reals_per_column = 10;
  static constexpr int top = 0, bottom = 1;  // the rows of `edges`

  Vector pole, column, place;  // of a slot: its value and column before, and its column afterwards
  Vector weight, origin, offset;  // of an undeflated slot
  Vector cosine, sine, partner;   // of a deflated one, in the same memory
  Vector undeflated;              // how many, in a pair's first slot
  Vector value;                   // of a slot, afterwards
  View<R, R, true> edges;

  __device__ __forceinline__ Merge(R* scratch, int n) {
    const auto vector = [&](int k) { return matrix_at<R, false>(scratch, n, 1, n, k); };
    pole = vector(0), column = vector(1), place = vector(2);
    weight = cosine = vector(3), origin = sine = vector(4), offset = partner = vector(5);
    undeflated = vector(6), value = vector(7);
    edges = matrix_at<R, true>(scratch + 8 * n, 2, n, n);
  }

  __device__ __forceinline__ int end_of_roots(PartPair pair) const {
    return pair.first + int(undeflated(pair.first));
  }
  __device__ __forceinline__ SecularRoot<R> root(int slot) const {
    return {origin(slot), offset(slot)};
  }

  // Fills a pair's slots, taking the values of its two parts in ascending order. A column is
  // deflated if its weight is negligible, or can be rotated into the next at a negligible cost.
  template <class D>
  __device__ __forceinline__ void deflate(PartPair pair, D d, R coupling) const {
    constexpr R tolerance = 4 * UnitRange<R>::eps;
    const R strength = sqrt(fabs(coupling));
    int kept = pair.first, dropped = pair.end;
    const auto drop = [&](R p, int j, Rotation<R> rotation, int into) {
      --dropped;
      pole.set(dropped, p), column.set(dropped, j), partner.set(dropped, into);
      cosine.set(dropped, rotation.c), sine.set(dropped, rotation.s);
    };
#pragma unroll 1
    for (int left = pair.first, right = pair.middle; kept < dropped;) {
      const bool is_left = right == pair.end || (left < pair.middle && d(left) <= d(right));
      const int j = is_left ? left++ : right++, inner = is_left ? bottom : top;
      R p = d(j), w = edges(inner, j) * (is_left ? strength : copysign(strength, coupling));
      if (pair.first < pair.middle && pair.middle < pair.end) edges.set(inner, j, 0);
      if (strength * fabs(w) <= tolerance) {
        drop(p, j, {}, j);
        continue;
      }
      if (kept > pair.first) {
        const auto rotation = Rotation<R>::of_safe(w, weight(kept - 1));
        const R before = pole(kept - 1), gap = p - before;
        if (gap * fabs(rotation.c * rotation.s) <= tolerance) {
          const R moved = gap * rotation.s * rotation.s;
          --kept;
          drop(before + moved, int(column(kept)), rotation, j);
          p = fmax(p - moved, before), w = rotation.r;
        }
      }
      pole.set(kept, p), column.set(kept, j), weight.set(kept, w);
      ++kept;
    }
    undeflated.set(pair.first, kept - pair.first);
  }

  // Replaces d by the merged eigenvalues, ascending within each pair, and prepares for `update`.
  template <class Team, class D, class E>
  __device__ __forceinline__ void solve(Team team, MergeLevel level, D d, E e) const {
#pragma unroll 1
    for (int k = team.rank; k < level.pairs; k += Team::size) {
      const PartPair pair = level.pair(k);
      deflate(pair, d, pair.first < pair.middle && pair.middle < pair.end ? e(pair.middle - 1) : 0);
    }
    team.sync();
    for_each_slot(team, level, [&](int slot, PartPair pair) {
      const int count = end_of_roots(pair) - pair.first, j = slot - pair.first;
      if (j >= count) return value.set(slot, pole(slot));
      const auto found =
          secular_root(pole.row_range(pair.first, count), weight.row_range(pair.first, count), j);
      origin.set(slot, found.pole), offset.set(slot, found.offset), value.set(slot, found.value());
    });
    for_each_slot(team, level, [&](int slot, PartPair pair) {
      const int count = end_of_roots(pair) - pair.first, j = slot - pair.first;
      const int sorted = sorted_place(value, slot, pair.first, pair.end);
      place.set(slot, sorted), d.set(sorted, value(slot));
      if (j >= count) return;
      const R size = consistent_weight(
          pole.row_range(pair.first, count), [&](int k) { return root(pair.first + k); }, j);
      weight.set(slot, copysign(size, weight(slot)));
    });
  }

  // Multiplies z by the merges' eigenvectors, through `panel`, which holds Height of its rows. If
  // it is BlockDiagonal, a pair's columns are zero outside the rows of the same numbers.
  template <int Height, bool BlockDiagonal, class Team, class Z, class Panel>
  __device__ __forceinline__ void update(Team team, MergeLevel level, Z z, Panel panel) const {
    using T = typename Z::Value;
#pragma unroll 1
    for (int i = team.rank; i < z.rows; i += Team::size) {
      if constexpr (BlockDiagonal) {
        rotate_row(level.around(i), z, i);
      } else {
#pragma unroll 1
        for (int k = 0; k < level.pairs; ++k) rotate_row(level.pair(k), z, i);
      }
    }
    team.sync();

    const int most_rows = BlockDiagonal ? ceil_div(level.n, level.pairs) : z.rows;
#pragma unroll 1
    for (int done = 0; done < most_rows; done += Height) {
      const auto first_row = [&](PartPair pair) { return (BlockDiagonal ? pair.first : 0) + done; };
      const auto has_row = [&](PartPair pair, int h) {
        return first_row(pair) + h < (BlockDiagonal ? pair.end : z.rows);
      };
      for_each_slot(team, level, [&](int slot, PartPair pair) {
#pragma unroll
        for (int h = 0; h < Height; ++h)
          panel.set(h, slot, has_row(pair, h) ? z(first_row(pair) + h, int(column(slot))) : T(0));
      });
      for_each_slot(team, level, [&](int slot, PartPair pair) {
        T entries[Height];
        merged_column(pair, slot, panel, entries);
#pragma unroll
        for (int h = 0; h < Height; ++h) {
          if (has_row(pair, h)) z.set(first_row(pair) + h, int(place(slot)), entries[h]);
        }
      });
    }
  }

 private:
  template <class Team, class Visit>
  static __device__ __forceinline__ void for_each_slot(Team team, MergeLevel level, Visit visit) {
#pragma unroll 1
    for (int slot = team.rank; slot < level.n; slot += Team::size) visit(slot, level.around(slot));
    team.sync();
  }

  // Makes deflation's rotations, in the order in which they were found.
  template <class Z>
  __device__ __forceinline__ void rotate_row(PartPair pair, Z z, int i) const {
#pragma unroll 1
    for (int slot = pair.end - 1; slot >= end_of_roots(pair); --slot) {
      const int from = int(column(slot)), into = int(partner(slot));
      if (from == into) continue;
      auto x = z(i, into), y = z(i, from);
      Rotation<R>{cosine(slot), sine(slot), 0}.apply(x, y);
      z.set(i, into, x), z.set(i, from, y);
    }
  }

  // The panel times a slot's eigenvector.
  template <class Panel, class T, int Height>
  __device__ __forceinline__ void merged_column(PartPair pair, int slot, Panel panel,
                                                T (&entries)[Height]) const {
    const int end = end_of_roots(pair);
#pragma unroll
    for (int h = 0; h < Height; ++h) entries[h] = slot < end ? T(0) : panel(h, slot);
    if (slot >= end) return;
    const auto own = root(slot);
    R squares = 0;
#pragma unroll 1
    for (int k = pair.first; k < end; ++k) {
      const R component = weight(k) * quick_reciprocal(own.minus(pole(k)));
      squares += component * component;
#pragma unroll
      for (int h = 0; h < Height; ++h) entries[h] = entries[h] + panel(h, k) * component;
    }
    const R to_unit = 1 / sqrt(squares);
#pragma unroll
    for (int h = 0; h < Height; ++h) entries[h] = entries[h] * to_unit;
  }
};
