// The QR factorisation of a panel of at most 32 columns, with its block reflector, in one launch.
//
// Each block keeps its own tiles. A step makes one pass over them, which applies a reflector and
// takes the next column's products with all the others; so the crew meets once for each column.
#pragma once
#include "large/panel.cuh"
#include "large/reflectors.cuh"

template <class T, int Threads, bool Tensor>
struct PanelQr : PanelTiles<T, Threads> {
  using Tiles = PanelTiles<T, Threads>;
  using Tiles::crew, Tiles::rows, Tiles::each_tile, Tiles::each_slab, Tiles::run_at;
  using R = Real<T>;
  using Lanes = SlabLanes<T>;
  using Run = typename Lanes::Run;
  static constexpr int warps = Threads / warp_size;

  // Shared memory starts with this. Meetings use the two of a kind in turn.
  struct Near {
    T of_warp[2][warps][tile_order], heads[2][tile_order];
    T gram[tile_order][tile_order + 1], factor[tile_elements];
  };

  Near& near;
  T* exchange;  // twice, a row for the heads and one for each block
  int turn = 0;

  __device__ __forceinline__ T* heads() const {
    return crew.blocks == 1 ? near.heads[turn] : exchange + turn * (crew.blocks + 1) * tile_order;
  }

  // Every warp gives a value for each column. Each lane gets the result for its own number.
  template <class Combine>
  __device__ __forceinline__ T meet(int column, T value, Combine combine) const {
    near.of_warp[turn][crew.team.warp][column] = value;
    crew.team.sync();
    value = near.of_warp[turn][0][crew.lane];
#pragma unroll
    for (int warp = 1; warp < warps; ++warp)
      value = combine(value, near.of_warp[turn][warp][crew.lane]);
    if (crew.blocks == 1) return value;
    T* const of_block = heads() + tile_order + crew.lane;
    if (crew.team.warp == 0) of_block[crew.block * tile_order] = value;
    crew.sync();
    return combine_terms<8>(
        crew.blocks, [&](int block) { return of_block[block * tile_order]; }, combine);
  }

  // Takes the panel, with each column scaled to a size near 1, which changes no reflector. Each
  // lane gets the size of its column.
  template <class A>
  __device__ __forceinline__ Magnitude<R> load(A a) {
    const Lanes lanes(crew.lane);
    Magnitude<R> sizes[Lanes::cols];
    Tiles::fill(a);
    each_slab([&](View<T, T, false> own, int) {
#pragma unroll
      for (int c = 0; c < Lanes::cols; ++c) {
        for (const T x : Run(run_at(own, c * Lanes::groups)).values) sizes[c].include(x);
      }
    });
    int exponent = 0;
#pragma unroll
    for (int c = 0; c < Lanes::cols; ++c) {
      const int bits = -reduce_lanes<Lanes::cols>(-sizes[c].bits, Least{});
      if (c == lanes.member) exponent = bits >> Magnitude<R>::shift;
    }
    const T largest =
        meet(lanes.own_col(), T(exponent), [](T x, T y) { return real(x) > real(y) ? x : y; });
    turn ^= 1;
    const Magnitude<R> size{int(real(largest)) << Magnitude<R>::shift};
    each_slab([&](View<T, T, false> own, int) {
#pragma unroll
      for (int c = 0; c < Lanes::cols; ++c) {
        const R scale = shuffle<warp_size>(size.to_unit(), lanes.col(c));
        Run run = run_at(own, c * Lanes::groups);
        for (T& x : run.values) x = x * scale;
        run_at(own, c * Lanes::groups) = run;
      }
    });
    __syncwarp();
    return size;
  }

  // Of a lane's column: its entry in row `next`, and the product with column `next` below that.
  struct Products {
    T head, dot;
  };

  // With x for column j below row j, adds x times a lane's `multiple` to each later column, and
  // makes column j that multiple of x, below a 1. Then it looks at column `next`, which is j or
  // j + 1. Column -1 is 0.
  __device__ __forceinline__ Products pass(int j, int next, T multiple) {
    const Lanes lanes(crew.lane);
    const int seen = lesser(next, tile_order - 1);
    const T next_multiple = shuffle<warp_size>(multiple, seen);
    T multiples[Lanes::cols], dots[Lanes::cols] = {};
#pragma unroll
    for (int c = 0; c < Lanes::cols; ++c) multiples[c] = shuffle<warp_size>(multiple, lanes.col(c));
    each_slab([&](View<T, T, false> own, int i) {
      Run x = run_at(own, greater(j, 0) - lanes.group), y = run_at(own, seen - lanes.group);
      __syncwarp();
#pragma unroll
      for (int r = 0; r < Lanes::run; ++r) {
        if (j < 0 || i + r <= j) x.values[r] = 0;
        const T entry = plus_product(next == j ? T(0) : y.values[r], x.values[r], next_multiple);
        y.values[r] = i + r > next ? conj(entry) : T(0);
      }
#pragma unroll
      for (int c = 0; c < Lanes::cols; ++c) {
        Run run = run_at(own, c * Lanes::groups);
        if (lanes.col(c) >= j) {
#pragma unroll
          for (int r = 0; r < Lanes::run; ++r) {
            const T entry = lanes.col(c) == j ? T(i + r == j) : run.values[r];
            run.values[r] = plus_product(entry, x.values[r], multiples[c]);
          }
          run_at(own, c * Lanes::groups) = run;
        }
#pragma unroll
        for (int r = 0; r < Lanes::run; ++r)
          dots[c] = plus_product(dots[c], y.values[r], run.values[r]);
      }
    });
    __syncwarp();
    if (crew.warp == 0) heads()[crew.lane] = Tiles::tile(0)(seen, crew.lane);
    const T dot = meet(lanes.own_col(), lanes.sum_over_members(dots), Sum{});
    const T head = heads()[crew.lane];
    turn ^= 1;
    return {head, dot};
  }

  // Writes the tails to `a`, the whole vectors to v, and V T^H to y.
  template <class A, class V>
  __device__ __forceinline__ void store(A a, V v, V y) const {
    const auto factor = tile_view(near.factor).block(0, 0, a.cols, a.cols);
    triangular_factor(crew.team, matrix_at<T, false>(near.gram[0], a.cols, a.cols, tile_order + 1),
                      factor);
    Tiles::template write<true>(a), Tiles::template write<false>(v);
    each_tile([&](View<T, T, false> tile, int top) {
      using Sums = Accumulator<T, 16, 16, Tensor>;
#pragma unroll 1
      for (int part = 0; part < 4; ++part) {
        const int i = part % 2 * 16, j = part / 2 * 16;
        if (j >= a.cols) return;
        Sums sums(crew.lane);
        sums.each([](typename Sums::Wide& x, int, int) { x = 0; });
        sums.add_product(tile.block(i, 0, 16, a.cols), factor.adjoint().from(0, j));
        const auto own = y.from(top + i + sums.row(0), j + sums.col(0));
        sums.each([&](typename Sums::Wide& x, int down, int across) {
          if (down < own.rows && across < own.cols) own.set(down, across, converted<T>(x));
        });
      }
    });
  }
};

// geqrf on a panel with no fewer rows than columns. Q^H = I - Y V^H, with V left in `vectors` and Y
// in `scaled`. `tiles` has one matrix for each block.
template <int Threads, bool Tensor, class A, class Tau, class V, class Counters>
__device__ __forceinline__ void factor_panel(A panels, Tau taus, V vectors, V scaled, V exchange,
                                             V tiles, int near, int blocks, Counters arrivals) {
  using T = typename A::Value;
  using R = Real<T>;
  using Work = PanelQr<T, Threads, Tensor>;
  constexpr R up = SquareRange<R>::up, low = SquareRange<R>::low;
  const Crew<Threads> crew(blocks, arrivals);
  const int lane = crew.lane, problem = crew.problem;
  const auto a = panels[problem];
  auto& shared = *dynamic_shared<typename Work::Near>();
  Work work{{crew, reinterpret_cast<T*>(&shared + 1), tiles[blockIdx.x].data, a.rows,
             near / tile_elements},
            shared,
            exchange[problem].data};
  const R from_unit = work.load(a).from_unit();
  T multiple = 0, head, alpha;
  bool is_raised = false;  // the tail of column j has been scaled up
#pragma unroll 1
  for (int j = 0;;) {
    const auto products = work.pass(is_raised ? j : j - 1, j, multiple);
    if (j == a.cols) break;
    if (!is_raised) head = products.head, alpha = shuffle<warp_size>(head, j);
    const R tail = real(shuffle<warp_size>(products.dot, j));
    if (!is_raised && __any_sync(whole_warp, tail < low)) {
      is_raised = true, multiple = lane == j ? up : 0;
      continue;
    }

    // Beside an alpha of ordinary size, a raised tail adds nothing to the norm.
    const bool is_small = is_raised && plus_square(R(0), alpha) < low;
    const T first = alpha * (is_small ? up : 1);
    auto h =
        Reflector<T>::of(first, plus_square(is_raised && !is_small ? tail / up / up : tail, first));
    h.beta *= is_small ? 1 / up : 1, h.factor = h.factor * (is_raised && !is_small ? 1 / up : 1);
    if (tail == 0 && imag(alpha) == 0) h = Reflector<T>::identity(alpha);

    const T projection = plus_product(head, conj(h.factor), products.dot);  // on the reflector
    const T change = is_zero(h.tau) ? T(0) : -conj(h.tau) * projection;
    if (crew.team.warp == 0 && lane <= j)
      work.near.gram[j][lane] = lane < j ? conj(projection) : h.tau;
    if (crew.warp == 0 && j <= lane && lane < a.cols)
      a.set(j, lane, (lane == j ? T(h.beta) : head + change) * from_unit);
    if (crew.is_leader()) taus[problem].set(j, h.tau);
    multiple = lane == j ? h.factor : h.factor * change, is_raised = false, ++j;
  }
  work.store(a, vectors[problem], scaled[problem]);
}
