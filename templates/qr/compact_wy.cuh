// A panel's reflectors as one, Q = I - V * T * V^H, applied with the tile product.
//
// The update is made as C^H -= ((C^H * V) * T) * V^H, in slabs of 16 columns of C. Each product
// is then the left factor of the next, and never leaves the registers of the warp that has the
// slab.
#pragma once
#include "core/product.cuh"

inline constexpr int slab_width = 16;

// Some rows of V, or with Adjoint some columns of V^H, read from where the tails are stored.
// Entry (0, 0) lies `depth` places below V's diagonal of ones.
template <class Matrix, bool Adjoint = false>
struct Reflectors {
  using Value = typename Matrix::Value;

  Matrix tails;
  int depth, rows, cols;

  __device__ __forceinline__ Reflectors(Matrix stored, int first_depth)
      : tails(stored), depth(first_depth), rows(stored.rows), cols(stored.cols) {}

  static __device__ __forceinline__ int descent(int i, int j) { return Adjoint ? j - i : i - j; }

  __device__ __forceinline__ Value operator()(int i, int j = 0) const {
    const Value stored = tails(i, j);
    return depth > -descent(i, j) ? stored : Value(depth == -descent(i, j) ? 1 : 0);
  }
  __device__ __forceinline__ Reflectors from(int i, int j) const {
    return {tails.from(i, j), depth + descent(i, j)};
  }
  __device__ __forceinline__ Reflectors row_range(int i, int height) const {
    return {tails.row_range(i, height), depth + descent(i, 0)};
  }
  __device__ __forceinline__ auto conjugated() const {
    return Reflectors<decltype(tails.conjugated()), Adjoint>{tails.conjugated(), depth};
  }
  __device__ __forceinline__ auto adjoint() const {
    return Reflectors<decltype(tails.adjoint()), !Adjoint>{tails.adjoint(), depth};
  }
};

// Width x Width elements of shared memory, padded for the loads of add_chained_product.
template <class T, int Width>
struct WySquare {
  static constexpr int ld = Width + 16 / sizeof(T);
  T entry[Width * ld];

  __device__ __forceinline__ auto view() { return matrix_at<T, true>(entry, Width, Width, ld); }
};

template <class Sums>
__device__ __forceinline__ Sums zero_sums(int lane) {
  Sums sums(lane);
  sums.each([](typename Sums::Wide& x, int, int) { x = typename Sums::Wide(0); });
  return sums;
}

// sums += a * b, where a is itself a slab's sums. The tensor cores take the inner index in the
// order in which a's lanes hold it. Rows that b lacks are zero, and columns are meaningless.
template <class Sums, class Left, class B>
__device__ __forceinline__ void add_chained_product(Sums& sums, const Left& a, B b) {
  using Wide = typename Sums::Wide;
  const auto entry = [&](int t, int step, int j) {
    const auto own = b.from(2 * t, lesser(j, b.cols - 1));
    const int k = Left::across(step);
    return converted<Wide>(2 * t < b.rows - k ? own(k, 0) : typename B::Value(0));
  };
#pragma unroll
  for (int step = 0; step < Left::cols; ++step) {
    const Wide a0 = a.sum[0][step], a1 = a.sum[1][step];
    if constexpr (Sums::tensor) {
#pragma unroll
      for (int c = 0; c < Sums::cols; c += 2)
        sums.add_tile(0, c, a0, a1, entry(a.t, step, 4 * c + a.g));
    } else {
      auto &upper = sums.sum[0], &lower = sums.sum[1];
#pragma unroll 1
      for (int t = 0; t < 4; ++t) {
        const Wide left0 = -shuffle<4>(a0, t), left1 = -shuffle<4>(a1, t);
#pragma unroll
        for (int c = 0; c < Sums::cols; ++c) {
          const Wide x = entry(t, step, sums.col(c));
          upper[c] = minus_product(upper[c], left0, x);
          lower[c] = minus_product(lower[c], left1, x);
        }
      }
    }
  }
}

// sums += a * b^T, where b is a slab's sums, on tensor cores. Columns that a lacks are zero, and
// rows are meaningless.
template <class Sums, class A, class Right>
__device__ __forceinline__ void add_product_chained_on_right(Sums& sums, A a, const Right& b) {
  using Wide = typename Sums::Wide;
#pragma unroll
  for (int step = 0; step < Right::cols; ++step) {
    const int k = Right::across(step);
    Wide left[Sums::rows];
#pragma unroll
    for (int r = 0; r < Sums::rows; ++r) {
      const auto own = a.from(lesser(sums.row(r), a.rows - 1), 2 * b.t);
      left[r] = converted<Wide>(2 * b.t < a.cols - k ? own(0, k) : typename A::Value(0));
    }
#pragma unroll
    for (int r = 0; r < Sums::rows; r += 2) {
#pragma unroll
      for (int c = 0; c < Sums::cols; c += 2)
        sums.add_tile(r, c, left[r], left[r + 1], b.sum[c / 2][step]);
    }
  }
}

// gram <- V^H * V. The warps share the rows, and add their parts in a fixed order. Here and
// below, M bounds the rows of V.
template <int M, int Width, bool Tensor, class Team, class V, class Square>
__device__ __forceinline__ void form_gram(Team team, V v, Square gram) {
  using T = typename V::Value;
  using Sums = Accumulator<T, greater(Width, 16), Width, Tensor>;
  const int share = ceil_div(v.rows, 16 * Team::warps) * 16, first = team.warp * share;
  auto sums = zero_sums<Sums>(team.lane());
  if (first < v.rows) {
    const auto part = v.row_range(first, lesser(share, v.rows - first));
    sums.template add_product<M / Team::warps>(part.adjoint(), part);
  }
  const auto own = gram.from(sums.row(0), sums.col(0));
#pragma unroll 1
  for (int turn = 0; turn < Team::warps && (turn == 0 || turn * share < v.rows); ++turn) {
    if (team.warp == turn) {
      sums.each([&](typename Sums::Wide& x, int i, int j) {
        if (i < Width && i <= j) own.set(i, j, converted<T>(x) + (turn ? own(i, j) : T(0)));
      });
    }
    team.sync();
  }
}

// Replaces V^H * V by -T, a row for each lane. Columns past the end of tau become zero.
template <int Width, class Team, class Square, class Tau>
__device__ __forceinline__ void gram_to_factor(Team team, Square square, Tau tau) {
  using T = typename Square::Value;
  if (team.warp == 0) {
    const int i = team.lane();
    const T own_tau = i < tau.rows ? tau(i) : T(0);
    T row[Width];
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      T sum = T(0);
#pragma unroll
      for (int l = 0; l < j; ++l) sum = minus_product(sum, row[l], square(l, j));
      row[j] = (i == j ? T(-1) : sum) * shuffle<warp_size>(own_tau, j);
    }
    team.own_warp().sync();
#pragma unroll
    for (int j = 0; j < Width; ++j)
      if (i < Width) square.set(i, j, row[j]);
  }
  team.sync();
}

// C^H * V, for a slab of C.
template <int M, int Width, bool Tensor, class V, class C>
__device__ __forceinline__ auto project_slab(int lane, V v, C slab) {
  auto sums = zero_sums<Accumulator<typename C::Value, slab_width, Width, Tensor>>(lane);
  sums.template add_product<M>(slab.adjoint(), v);
  return sums;
}

// Finishes C <- Q^H * C from the slab's projection and `factor`, which is -T.
template <class Projection, class V, class Square, class C>
__device__ __forceinline__ void update_slab(int lane, const Projection& projection, V v,
                                            Square factor, C slab) {
  using T = typename C::Value;
  constexpr int height = is_complex<T> ? 16 : 32;
  // Lanes that are next to each other down an Accumulator store whole sectors, and those across it
  // half sectors, which is up to three times slower. So it runs the way that the slab lies.
  constexpr bool turned = Projection::tensor && !C::by_rows;
  using Sums = Accumulator<T, turned ? height : slab_width, turned ? slab_width : height,
                           Projection::tensor>;
  using Wide = typename Sums::Wide;
  auto weights = zero_sums<Projection>(lane);
  add_chained_product(weights, projection, factor);
  __syncwarp();  // other lanes have read what this one is about to write
#pragma unroll 1
  for (int top = 0; top < slab.rows; top += height) {
    Sums sums(lane);
    const auto own =
        slab.adjoint().from(0, top).template transposed<turned>().from(sums.row(0), sums.col(0));
    sums.each([&](Wide& x, int i, int j) {
      x = converted<Wide>(i < own.rows && j < own.cols ? own(i, j) : T(0));
    });
    if constexpr (turned)
      add_product_chained_on_right(sums, v.conjugated().from(top, 0), weights);
    else
      add_chained_product(sums, weights, v.adjoint().from(0, top));
    sums.each([&](Wide& x, int i, int j) {
      if (i < own.rows && j < own.cols) own.set(i, j, converted<T>(x));
    });
  }
}

// c <- Q^H * c. Slabs are dealt to the warps in turn, starting with `first_warp`. There is no
// barrier.
template <int M, int Width, bool Tensor, class Team, class V, class Square, class C>
__device__ __forceinline__ void apply_panel(Team team, V v, Square factor, C c,
                                            int first_warp = 0) {
  const int turn = (team.warp + Team::warps - first_warp) % Team::warps;
#pragma unroll 1
  for (int left = turn * slab_width; left < c.cols; left += Team::warps * slab_width) {
    const auto slab = c.col_range(left, lesser(slab_width, c.cols - left));
    update_slab(team.lane(), project_slab<M, Width, Tensor>(team.lane(), v, slab), v, factor, slab);
  }
}
