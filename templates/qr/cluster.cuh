// Blocked QR with a band of rows in the shared memory of each block of a cluster. A block works on
// its own rows only. Whatever is summed down a column, each block publishes its part of, and all
// add up the parts in the same order.
#pragma once
#include "core/cluster.cuh"
#include "qr/compact_wy.cuh"
#include "qr/qr.cuh"

// A sum of squares at each scale that might prove right, so that no barrier depends on the data.
template <class R>
struct ScaledSquares {
  R plain, up, down;

  friend __device__ __forceinline__ ScaledSquares operator+(ScaledSquares a, ScaledSquares b) {
    return {a.plain + b.plain, a.up + b.up, a.down + b.down};
  }
  friend __device__ __forceinline__ ScaledSquares shuffle_xor(ScaledSquares a, int distance) {
    return {shuffle_xor(a.plain, distance), shuffle_xor(a.up, distance),
            shuffle_xor(a.down, distance)};
  }
};

// What a block publishes, and keeps of the current panel. Workers warps take slabs at a time.
template <class T, int Width, int Workers>
struct BandScratch {
  WySquare<T, Width> gram, factor;
  T projections[Workers][slab_width * Width / warp_size][warp_size];
  T products[Width], taus[Width], alpha;
  ScaledSquares<Real<T>> squares;
};

// The rows of an M x N matrix that this block holds, by columns; its scratch lies after them.
template <class T, class Stored, int M, int N, int Ld, int Blocks, class Scratch>
struct RowBand {
  using Value = T;
  static constexpr int height = ceil_div(M, Blocks);

  Stored* data;
  int top;

  // The part of the matrix from (i, j) on that is in this band.
  __device__ __forceinline__ auto from(int i, int j) const {
    const int rows = greater(0, lesser(height, M - top));
    return matrix_at<T, false>(data, rows, N, Ld).from(greater(0, lesser(i - top, rows)), j);
  }

  // This band's part of the vectors of `count` reflectors, from number k on.
  __device__ __forceinline__ auto reflectors(int k, int count) const {
    return Reflectors<decltype(from(k, k))>(from(k, k).col_range(0, count), greater(0, top - k));
  }

  __device__ __forceinline__ bool has_row(int i) const { return i >= top && i < top + height; }
  __device__ __forceinline__ Scratch& scratch() const {
    return *reinterpret_cast<Scratch*>(data + Ld * N);
  }

  template <bool Loading, class Cluster, class Matrix>
  __device__ __forceinline__ void exchange(Cluster cluster, Matrix a) const {
    const auto own = from(0, 0);
    const auto global = a.row_range(lesser(top, M), own.rows);
    if (cluster.is_in_local_team()) {
      for_each_element(cluster.local, global, [&](int i, int j) {
        if constexpr (Loading)
          own.set(i, j, global(i, j));
        else
          global.set(i, j, own(i, j));
      });
    }
    cluster.sync();
  }
};

// Bytes is the shared memory that the plan gives each block.
template <int Width, bool Tensor, int Ld, int Blocks, int Workers, int Bytes>
struct QrCluster {
  template <class Problem, class T, class Stored>
  static __device__ __forceinline__ auto distributed(Stored* data) {
    using Scratch = BandScratch<T, Width, Workers>;
    using Band = RowBand<T, Stored, Problem::m_size, Problem::n_size, Ld, Blocks, Scratch>;
    static_assert(sizeof(T) * Ld * Problem::n_size + sizeof(Scratch) <= Bytes, "too little memory");
    return Band{data, block_in_cluster() * Band::height};
  }

  template <class Problem, class Cluster, class Matrix, class Band>
  static __device__ __forceinline__ void load(Cluster cluster, Matrix a, Band band) {
    band.template exchange<true>(cluster, a);
  }

  template <class Problem, class Cluster, class Matrix, class Band>
  static __device__ __forceinline__ void store(Cluster cluster, Band band, Matrix a) {
    band.template exchange<false>(cluster, a);
  }
};

// The sum of what each block has in the place of `own`.
template <int Blocks, class T>
__device__ __forceinline__ T sum_over_blocks(T& own) {
  T sum = *in_block(&own, 0);
#pragma unroll
  for (int block = 1; block < Blocks; ++block) sum = sum + *in_block(&own, block);
  return sum;
}

template <class Team, class Band>
__device__ __forceinline__ void publish_squares(Team team, Band a, int k) {
  using R = Real<typename Band::Value>;
  const auto x = a.from(k + 1, k);
  ScaledSquares<R> sums{};
  for (int i = team.rank; i < x.rows; i += Team::size)
    sums = {plus_square(sums.plain, x(i)), plus_square(sums.up, x(i) * SquareRange<R>::up),
            plus_square(sums.down, x(i) * SquareRange<R>::down)};
  sums = team.reduce(sums, Sum{});
  if (team.rank == 0) {
    a.scratch().squares = sums;
    if (a.has_row(k)) a.scratch().alpha = a.from(k, k)(0);
  }
}

// make_reflector for column k, from the published squares. Returns tau.
template <int Blocks, class Team, class Band>
__device__ __forceinline__ auto reflect_band(Team team, Band a, int k) {
  using T = typename Band::Value;
  const T alpha = *in_block(&a.scratch().alpha, k / Band::height);
  const auto sums = sum_over_blocks<Blocks>(a.scratch().squares);
  const auto scale = scale_for_sum(plus_square(sums.plain, alpha));
  const auto tail = scale == 1 ? sums.plain : scale > 1 ? sums.up : sums.down;
  if (sums.up == 0 && imag(alpha) == 0) return T(0);
  const auto h = Reflector<T>::of(alpha * scale, plus_square(tail, alpha * scale));
  if (team.rank == 0 && a.has_row(k)) a.from(k, k).set(0, h.beta * (1 / scale));
  transform(team, a.from(k + 1, k).col_range(0, 1), [&](T x) { return x * scale * h.factor; });
  return h.tau;
}

// Makes the reflector of column k, and applies it to the `count` columns after it, a warp to each.
template <class Cluster, class Band>
__device__ __forceinline__ auto reflect_across_cluster(Cluster cluster, Band a, int k, int count) {
  using T = typename Band::Value;
  const auto team = cluster.local;
  const bool works = cluster.is_in_local_team();
  const auto v = a.reflectors(k, 1);
  const auto c = a.from(k, k + 1);
  auto& products = a.scratch().products;
  T tau = T(0);

  if (works) publish_squares(team, a, k);
  cluster.sync();
  if (works) {
    tau = reflect_band<Cluster::blocks>(team, a, k);
    for (int j = team.warp; j < count; j += team.warps) {
      T product = T(0);
#pragma unroll 4
      for (int i = team.lane(); i < v.rows; i += warp_size)
        product = minus_product(product, -conj(v(i)), c(i, j));
      product = reduce_lanes<warp_size>(product, Sum{});
      if (team.lane() == 0) products[j] = product;
    }
  }
  cluster.sync();
  if (works && !is_zero(tau)) {
    for (int j = team.warp; j < count; j += team.warps) {
      const T weight = conj(tau) * sum_over_blocks<Cluster::blocks>(products[j]);
#pragma unroll 4
      for (int i = team.lane(); i < v.rows; i += warp_size)
        c.set(i, j, minus_product(c(i, j), v(i), weight));
    }
    team.sync();
  }
  return tau;
}

// Applies the `width` reflectors from number k on to the columns after them. A band has about M
// rows.
template <int M, int Width, bool Tensor, int Workers, class Cluster, class Band>
__device__ __forceinline__ void apply_across_cluster(Cluster cluster, Band a, int k, int width) {
  using T = typename Band::Value;
  using Projection = Accumulator<T, slab_width, Width, Tensor>;
  using Wide = typename Projection::Wide;
  const auto team = cluster.local;
  const auto v = a.reflectors(k, width);
  const auto c = a.from(k, k + width);
  const auto gram = a.scratch().gram.view(), factor = a.scratch().factor.view();

  if (cluster.is_in_local_team()) form_gram<M, Width, Tensor>(team, v, gram);
  cluster.sync();
  if (cluster.is_in_local_team()) {
    for_each_element<Part::upper>(team, factor, [&](int i, int j) {
      factor.set(i, j, sum_over_blocks<Cluster::blocks>(*gram.address(i, j)));
    });
    gram_to_factor<Width>(team, factor, matrix_at<T, false>(a.scratch().taus, width, 1, Width));
  }
#pragma unroll 1
  for (int first = 0; first < c.cols; first += Workers * slab_width) {
    const int left = first + team.warp * slab_width, lane = team.lane();
    const bool works = team.warp < Workers && left < c.cols;
    const auto slab = c.col_range(left, lesser(slab_width, c.cols - left));
    if (works) {
      auto* part = a.scratch().projections[team.warp];
      project_slab<M, Width, Tensor>(lane, v, slab).each([&](Wide& x, int, int) {
        (*part++)[lane] = converted<T>(x);
      });
    }
    cluster.sync();
    if (works && slab.rows > 0) {
      auto* part = a.scratch().projections[team.warp];
      Projection projection(lane);
      projection.each([&](Wide& x, int, int) {
        x = converted<Wide>(sum_over_blocks<Cluster::blocks>((*part++)[lane]));
      });
      update_slab(lane, projection, v, factor, slab);
    }
    cluster.sync();
  }
}

// The first thread of every block writes tau, so it may lie in shared or in global memory.
template <class Problem, int Width, bool Tensor, int Ld, int Blocks, int Workers, int Bytes,
          class Cluster, class Band, class Tau>
__device__ __forceinline__ void geqrf(QrCluster<Width, Tensor, Ld, Blocks, Workers, Bytes>,
                                      Cluster cluster, Band a, Tau tau) {
  constexpr int N = Problem::n_size, order = lesser(Problem::m_size, N);
#pragma unroll 1
  for (int k = 0; k < order; k += Width) {
    const int width = lesser(Width, order - k);
#pragma unroll 1
    for (int j = 0; j < width; ++j) {
      const auto factor = reflect_across_cluster(cluster, a, k + j, width - 1 - j);
      if (cluster.local.rank == 0) tau.set(k + j, a.scratch().taus[j] = factor);
    }
    if (k + width < N)
      apply_across_cluster<Problem::m_size / Blocks, Width, Tensor, Workers>(cluster, a, k, width);
  }
  cluster.sync();  // no block may leave while another still reads its memory
}
