// One step of a sweep: the reflector that moves the bulge to column k, and how it is applied.
#pragma once
#include "core/moderate.cuh"
#include "schur/balance.cuh"

// (x, y, z) / back, whose sum of squares is safe.
template <class T>
struct Bulge {
  using R = Real<T>;
  T x, y, z;
  R squares, back = 1;

  __device__ __forceinline__ Bulge(T first, T second, T third) : x(first), y(second), z(third) {
    squares = plus_square(plus_square(plus_square(R(0), y), z), x);
    if (!(squares >= SquareRange<R>::low)) {
      constexpr R up = SquareRange<R>::up;
      x = x * up, y = y * up, z = z * up, back = 1 / up;
      squares = plus_square(plus_square(plus_square(R(0), y), z), x);
      if (squares == 0) x = T(1), squares = 1, back = 0;
    }
  }
};

// The reflector H = I - tau * v * v^H, v = (1, v1, v2), for which H^H * (x, y, z) = (beta, 0, 0).
template <class T>
struct BulgeReflector {
  using R = Real<T>;
  R beta;
  T v1, v2, tau, tau_v1, tau_v2;  // the last two hold conj(v)

  __device__ __forceinline__ explicit BulgeReflector(const Bulge<T>& bulge) {
    const auto [x, y, z, squares, back] = bulge;
    const R norm = copysign(quick_root(squares), real(x)), inverse = quick_reciprocal(norm);
    const T head = x + T(norm), factor = quick_reciprocal(head);
    beta = -norm * back;
    v1 = y * factor, v2 = z * factor;
    tau = head * inverse, tau_v1 = tau * conj(v1), tau_v2 = tau * conj(v2);
  }

  // (x, y, z) * v
  __device__ __forceinline__ T weighed(T x, T y, T z) const {
    return minus_product(minus_product(x, -y, v1), -z, v2);
  }

  // (x, y, z) <- (x, y, z) * H
  __device__ __forceinline__ void apply(T& x, T& y, T& z) const {
    const T sum = weighed(x, y, z);
    x = minus_product(x, sum, tau), y = minus_product(y, sum, tau_v1);
    z = minus_product(z, sum, tau_v2);
  }

  // Multiplies columns k to k + 2 of some rows by H. In the last step of a matrix v2 is 0, and the
  // second column stands in for the third, which is why that is stored first.
  template <class Walk, class M>
  __device__ __forceinline__ void apply(Walk walk, [[maybe_unused]] M m, int k, int first,
                                        int end) const {
    if constexpr (is_basis<M>) {
      const int third = lesser(k + 2, Walk::order - 1);
      const auto store = [&](int i, T x, T y, T z) __attribute__((always_inline)) {
        apply(x, y, z);
        m.set(i, third, z), m.set(i, k + 1, y), m.set(i, k, x);
      };
      if constexpr (Walk::is_unrolled || Walk::size == 1 || Walk::size >= Walk::order) {
        walk.share(first, end, [&](int i) __attribute__((always_inline)) {
          store(i, m(i, k), m(i, k + 1), m(i, third));
        });
      } else {  // No load may pass a store, so two rows at once wait half as long.
#pragma unroll 1
        for (int i = first + walk.team.rank; i < end; i += 2 * Walk::size) {
          const int next = i + Walk::size < end ? i + Walk::size : i;
          const T x = m(next, k), y = m(next, k + 1), z = m(next, third);
          store(i, m(i, k), m(i, k + 1), m(i, third));
          if (next != i) store(next, x, y, z);
        }
      }
    }
  }
};

// A basis during a sweep. Where a member has few rows, it keeps the two entries of each that the
// next step needs, so that a step loads and stores one column instead of three.
template <class Walk, class Z, class T>
struct SweptBasis {
  static constexpr int n = Walk::order, rows = ceil_div(n, Walk::size);
  static constexpr bool is_kept = is_basis<Z> && Walk::size > 1 && rows * sizeof(T) <= 40;
  Walk walk;
  Z z;
  T kept[is_kept ? rows : 1][3] = {};

  // Loads column j into place `at`.
  __device__ __forceinline__ void load([[maybe_unused]] int at, [[maybe_unused]] int j,
                                       [[maybe_unused]] bool is_due) {
    if constexpr (is_kept) {
#pragma unroll
      for (int r = 0, i = walk.team.rank; r < rows; ++r, i += Walk::size)
        if (is_due && i < n) kept[r][at] = z(i, lesser(j, n - 1));
    }
  }

  // Stores the first place as column j.
  __device__ __forceinline__ void store([[maybe_unused]] int j, [[maybe_unused]] bool is_due) {
    if constexpr (is_kept) {
#pragma unroll
      for (int r = 0, i = walk.team.rank; r < rows; ++r, i += Walk::size)
        if (is_due && i < n) z.set(i, j, kept[r][0]);
    }
  }

  __device__ __forceinline__ void step(const BulgeReflector<T>& reflector, int k, bool is_due) {
    if constexpr (is_kept) {
      if (!is_due) return;
#pragma unroll
      for (int r = 0; r < rows; ++r) reflector.apply(kept[r][0], kept[r][1], kept[r][2]);
      store(k, true);
#pragma unroll
      for (int r = 0; r < rows; ++r) kept[r][0] = kept[r][1], kept[r][1] = kept[r][2];
    } else {
      reflector.apply(walk, z, k, 0, is_due ? n : 0);
    }
  }
};

// Writes what a reflector made of the bulge in column k - 1.
template <class Walk, class H, class R>
__device__ __forceinline__ void clear_bulge(Walk walk, H h, int k, R beta, bool is_due) {
  walk.template share_few<3>(k, is_due ? lesser(k + 3, Walk::order) : 0,
                             [&](int i) { h.set(i, k - 1, typename H::Value(i == k ? beta : 0)); });
}

// The matrix during a sweep, in rows from `top` and columns before `end`. It is multiplied from the
// left, and then from the right.
template <class Walk, class H>
struct SideBySide {
  Walk walk;
  H h;
  int top, end;

  __device__ __forceinline__ void load(int, bool) {}
  __device__ __forceinline__ void finish() {}

  __device__ __forceinline__ void step(const BulgeReflector<typename H::Value>& reflector, int k,
                                       bool is_due, bool has_bulge) {
    reflector.apply(walk, h.adjoint(), k, k, is_due ? end : 0);
    walk.team.sync();
    reflector.apply(walk, h, k, top, is_due ? lesser(k + 4, end) : 0);
    clear_bulge(walk, h, k, reflector.beta, has_bulge);
  }
};

// The same with no barrier between the sides. Only the block of order 3 at h(k, k) is changed from
// both, so the members that have its rows load all of it. With no branch, the loads and their
// addresses fill the waits in the reflector: a member that needs none loads zeros from the corner.
template <class Walk, class H>
struct BothSides {
  using T = typename H::Value;
  static constexpr int n = Walk::order, rounds = ceil_div(n + 2, Walk::size);
  static constexpr int ahead = lesser(rounds, sizeof(T) <= 8 ? 3 : 2);
  static constexpr bool is_possible = n >= 9 && Walk::size >= 4;

  // Three neighbours in a row, or the conjugates of three in a column.
  struct Line {
    H along;
    bool is_column, exists;
    T x, y, z;

    __device__ __forceinline__ T turned(T entry) const { return is_column ? conj(entry) : entry; }
  };

  Walk walk;
  H h;
  int top, end;
  int spent = 0;  // the k of a bulge that other warps may still be reading, or 0
  Real<T> beta = 0;
  T block[3][3] = {};
  Line lines[ahead] = {};

  __device__ __forceinline__ void load(int k, bool is_due) {
#pragma unroll
    for (int r = 0; r < ahead; ++r) fetch(lines[r], walk.team.rank + r * Walk::size, k, is_due);
    const H corner = from_or_zeros(is_due & (walk.team.rank < 3), k, k);
#pragma unroll
    for (int i = 0; i < 3; ++i) {
#pragma unroll
      for (int j = 0; j < 3; ++j)
        if ((i < 2 && j < 2) || k + 2 < n) block[i][j] = corner(i, j);
    }
  }

  __device__ __forceinline__ void step(const BulgeReflector<T>& reflector, int k, bool is_due,
                                       bool has_bulge) {
    const int rank = walk.team.rank;
    const T weight = rank == 0 ? reflector.tau : rank == 1 ? reflector.tau_v1 : reflector.tau_v2;
    const auto from_left = [&](T& entry, int j) {
      const T sum = reflector.weighed(conj(block[0][j]), conj(block[1][j]), conj(block[2][j]));
      entry = minus_product(entry, conj(sum), conj(weight));
    };
    from_left(lines[0].x, 0), from_left(lines[0].y, 1), from_left(lines[0].z, 2);
#pragma unroll
    for (int r = 0; r < ahead; ++r) reflector.apply(lines[r].x, lines[r].y, lines[r].z);
    walk.team.own_warp().sync();
#pragma unroll
    for (int r = 0; r < ahead; ++r) store(lines[r], k);
    if constexpr (rounds > ahead) {
#pragma unroll 1
      for (int at = rank + ahead * Walk::size; is_due && at < end - top + 2; at += Walk::size) {
        Line& line = lines[0];
        fetch(line, at, k, true), reflector.apply(line.x, line.y, line.z), store(line, k);
      }
    }
    if constexpr (Walk::size <= warp_size) {
      clear_bulge(walk, h, k, reflector.beta, has_bulge);
    } else {
      clear_bulge(walk, h, spent, beta, spent > 0);
      spent = has_bulge ? k : 0, beta = reflector.beta;
    }
  }

  __device__ __forceinline__ void finish() {
    clear_bulge(walk, h, spent, beta, spent > 0);
    walk.team.sync();
  }

 private:
  __device__ __forceinline__ H from_or_zeros(bool exists, int i, int j) const {
    return h.from(exists ? i : n - 3, exists ? j : 0);
  }

  // Rows k to k + 3 come first, then the columns from k + 3, and then the rows above k.
  __device__ __forceinline__ void fetch(Line& line, int at, int k, bool is_due) const {
    const int j = k + at - 1, i = at < 4 ? k + at : j - greater(end, k + 3) + top;
    line.is_column = (at >= 4) & (j < end);
    line.exists = is_due & (line.is_column | (i < (at < 4 ? end : k)));
    line.along = from_or_zeros(line.exists, line.is_column ? k : i, line.is_column ? j : k);
    line.along.col_stride = line.is_column ? h.row_stride : h.col_stride;
    line.x = line.turned(line.along(0, 0)), line.y = line.turned(line.along(0, 1));
    line.z = line.turned(line.along(0, third(k)));
  }

  // As in BulgeReflector::apply, the second may stand in for the third.
  static __device__ __forceinline__ int third(int k) { return k + 2 < n ? 2 : 1; }

  __device__ __forceinline__ void store(const Line& line, int k) const {
    if (!line.exists) return;
    line.along.set(0, third(k), line.turned(line.z));
    line.along.set(0, 1, line.turned(line.y)), line.along.set(0, 0, line.turned(line.x));
  }
};
