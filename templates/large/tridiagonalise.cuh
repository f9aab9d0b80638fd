// Reduces a Hermitian matrix to tridiagonal form by panels, as LAPACK's hetrd does, in one launch.
//
// Most of the time goes to reading the trailing triangle once for each column. Each element serves
// both its row and its column, warps take equal runs of tiles, and they walk them forwards and
// backwards in turn, so that what a cache has kept is read first. Sums meet in a fixed order.
#pragma once
#include "large/crew.cuh"

__device__ __forceinline__ int triangular_number(int k) { return k * (k + 1) / 2; }

// Rows and columns of tiles are counted from the last. Numbering the lower triangle's tiles by
// columns then puts those that are still needed first.
struct TrianglePlace {
  int row, col;

  __device__ __forceinline__ explicit TrianglePlace(int number) {
    col = int(sqrtf(2 * number + 0.25f));
    col -= triangular_number(col) > number;
    row = number - triangular_number(col);
  }
};

// The tiles hold a matrix S for which S + S^H is the Hermitian one: this, at (i, j), for an x
// there.
template <class T>
__device__ __forceinline__ T lower_half(T x, int i, int j) {
  return i > j ? x : i == j ? T(real(x) * Real<T>(0.5)) : T(0);
}

// The pending update A - V W^H - W V^H has a tile [V W] for each row of tiles.
inline constexpr int reduction_panel = tile_order / 2;

template <class T, int Threads, bool Tensor>
struct Tridiagonalisation {
  using R = Real<T>;
  using Lanes = SlabLanes<T>;
  using Run = typename Lanes::Run;

  const Crew<Threads>& crew;
  int n, tiles, resident;
  T *v, *column, *row_sums, *col_sums, *forms, *panel, *near_tiles, *far_tiles;

  // Shared memory starts with v. CrewMemory has the next column, a row of sums for each tile, one
  // for each warp's run of tiles in a column, a number for each warp, the panel, and each tile.
  __device__ __forceinline__ Tridiagonalisation(const Crew<Threads>& threads, int order, T* far,
                                                int near)
      : crew(threads), n(order), tiles(ceil_div(order, tile_order)) {
    v = dynamic_shared<T>();
    CrewMemory<T> memory{v + tiles * tile_order, far, near};
    column = memory.take(n), row_sums = memory.take(triangular_number(tiles) * tile_order);
    col_sums = memory.take((crew.warps + tiles) * tile_order), forms = memory.take(crew.warps);
    panel = memory.take(tiles * tile_elements);
    near_tiles = memory.shared + memory.used, far_tiles = far + memory.used;
    resident = (near - memory.used) / tile_elements;
  }

  __device__ __forceinline__ Lanes own_lanes() const { return Lanes(crew.lane); }
  __device__ __forceinline__ T* tile(int number) const {
    return (number < resident ? near_tiles : far_tiles) + number * tile_elements;
  }
  __device__ __forceinline__ int start_of(int tile_row) const {
    return (tiles - 1 - tile_row) * tile_order;
  }

  // Calls visit(run, i, j, its place in the tiles) for each run of a's lower triangle.
  template <class A, class Visit>
  __device__ __forceinline__ void each_run(A a, Visit visit) const {
#pragma unroll 1
    for (int number = crew.warp; number < triangular_number(tiles); number += crew.warps) {
      const TrianglePlace place(number);
      const int top = start_of(place.row), left = start_of(place.col);
      own_lanes().template each_run<true>(a, top, left, [&](Run run, int i, int j) {
        visit(run, i, j,
              *reinterpret_cast<Run*>(tile_view(tile(number)).address(i - top, j - left)));
      });
    }
  }

  // Takes a's lower triangle, scaled to a size near 1; or zeros, if it is not finite.
  template <class A>
  __device__ __forceinline__ Magnitude<R> load(A a) const {
    Magnitude<R> size;
    each_run(a, [&](Run from, int, int, Run&) {
      for (const T x : from.values) size.include(x);
    });
    crew.share(size, reinterpret_cast<int*>(row_sums));
    const auto scaled = [&](T x) { return size.is_finite() ? x * size.to_unit() : T(0); };
    each_run(a, [&](Run from, int i, int j, Run& to) {
      for (T& x : from.values) x = scaled(x) * R(i++ == j ? 0.5 : 1);
      to = from;
    });
    if (crew.block == 0) {
      for (int i = crew.team.rank; i < n; i += Threads) column[i] = scaled(a(i, 0));
    }
    crew.sync();
    return size;
  }

  // The step that reduces the column before `first`.
  struct Step {
    int first, pending;  // the panel has that many columns of V
    int live;            // rows of tiles
    int share;           // tiles for each warp. The panel follows the triangle as one more column
    float per_tile;      // 1 / share
  };

  __device__ __forceinline__ Step step_at(int first) const {
    const int live = tiles - first / tile_order;
    const int share = ceil_div(triangular_number(live) + live, crew.warps);
    return {first, (first - 1) % reduction_panel, live, share, guess_reciprocal(float(share))};
  }

  // Adds a tile's adjoint times v to `sums`, and writes the tile times `right` to `to`, if any.
  // A lane reads only the columns that are `wanted`.
  __device__ __forceinline__ void multiply_tile(Step step, const T* from, int start,
                                                bool is_diagonal, unsigned wanted,
                                                const T (&right)[Lanes::cols],
                                                T (&sums)[Lanes::cols], T* to) const {
    const Lanes lanes = own_lanes();
#pragma unroll 1
    for (int top = 0; top < tile_order; top += Lanes::height) {
      const int row = top + lanes.row();
      unsigned present = step.first < start + row + Lanes::run && start + row < n ? wanted : 0;
      if (is_diagonal) present &= (1 << (row + Lanes::run + 3 - lanes.group) / Lanes::groups) - 1;
      const T* const own = from + (lanes.group * tile_order + row);
      Run slab[Lanes::cols];
#pragma unroll
      for (int c = 0; c < Lanes::cols; ++c)
        slab[c] = stream_run(own + c * Lanes::groups * tile_order, present & 1 << c);
      __syncwarp();  // or the compiler waits for some of those before it asks for the rest
      const Run left = lanes.load(v + start + top);
      Run across{};
#pragma unroll
      for (int c = 0; c < Lanes::cols; ++c) {
#pragma unroll
        for (int r = 0; r < Lanes::run; ++r) {
          const T x = slab[c].values[r];
          across.values[r] = plus_product(across.values[r], x, right[c]);
          sums[c] = plus_product(sums[c], conj(x), left.values[r]);
        }
      }
      const T sum = lanes.sum_over_groups(across);
      if (to && lanes.has_row()) to[top + lanes.own_row()] = sum;
    }
  }

  // Leaves the parts of A v, of [V W]^H v and of v^H A v, for the A that the tiles hold.
  __device__ __forceinline__ void multiply(Step step) const {
    const Lanes lanes = own_lanes();
    const int begin = crew.warp * step.share, direction = step.first % 2 ? 1 : -1;
    int left = lesser(step.share, triangular_number(step.live) + step.live - begin);
    TrianglePlace place(direction > 0 || left <= 0 ? begin : begin + left - 1);
    R form = 0;
#pragma unroll 1
    while (left > 0) {
      const bool is_panel = place.col == step.live;
      const int start = start_of(place.col);
      T right[Lanes::cols], sums[Lanes::cols];
      unsigned wanted = 0;
#pragma unroll
      for (int c = 0; c < Lanes::cols; ++c) {
        const int j = lanes.col(c);
        right[c] = is_panel ? T(0) : v[start + j], sums[c] = 0;
        wanted |= (is_panel ? j % reduction_panel < step.pending : start + j >= step.first) << c;
      }
#pragma unroll 1
      for (; left > 0 && 0 <= place.row && place.row <= place.col; --left, place.row += direction) {
        const int number = triangular_number(place.col) + place.row, top = start_of(place.row);
        const T* from = is_panel ? panel + place.row * tile_elements : tile(number);
        T* to = is_panel ? nullptr : row_sums + number * tile_order;
        multiply_tile(step, from, top, place.row == place.col, wanted, right, sums, to);
      }
      const T sum = lanes.sum_over_members(sums);
      col_sums[(crew.warp + place.col) * tile_order + lanes.own_col()] = sum;
      if (!is_panel) form += 2 * real(conj(v[start + lanes.own_col()]) * sum);
      place.col += direction, place.row = direction > 0 ? 0 : place.col;
    }
    form = sum_over_warp(form);
    if (crew.lane == 0) forms[crew.warp] = form;
  }

  // The rows of `col_sums` that belong to a column of tiles.
  struct Sums {
    const T* first;
    int count;
  };
  __device__ __forceinline__ Sums sums_of(Step step, int col) const {
    const auto warp_with = [&](int number) { return int((number + 0.5f) * step.per_tile); };
    const int begin = triangular_number(col), first_warp = warp_with(begin);
    return {col_sums + (first_warp + col) * tile_order,
            warp_with(begin + lesser(col, step.live - 1)) - first_warp + 1};
  }

  // Adds v and its w to the panel, and brings the next column up to date. keep(i, v(i)) is called
  // for each row.
  template <class Keep>
  __device__ __forceinline__ void extend_panel(Step step, T tau, Keep keep) const {
    const Lanes lanes = own_lanes();
    const int lane = crew.lane, top_row = step.live - 1, head = step.first % tile_order;
    const int first_slab = step.first / Lanes::height, slabs = ceil_div(n, Lanes::height);
    if (first_slab + crew.warp >= slabs) return;

    // Every warp finds v^H A v and the first entry of w. A lane has a column of the panel.
    const bool is_pending = lane % reduction_panel < step.pending;
    const T own_head = is_pending ? tile_view(panel + top_row * tile_elements)(head, lane) : T(0);
    const Sums of_panel = sums_of(step, step.live), of_head = sums_of(step, top_row);
    T own_dot = 0;
    T y_head = lane == 0 ? row_sums[(triangular_number(step.live) - 1) * tile_order + head] : T(0);
    R form = 0;
    // The three sums share a loop, so that their terms are in flight together.
    constexpr int together = Threads > 128 ? 8 : 2;
#pragma unroll 1
    for (int first = 0; first < of_panel.count || first * warp_size < crew.warps ||
                        first / together * warp_size < of_head.count;
         first += together) {
      const int own = first / together * warp_size + lane;
      T dots[together];
      R parts[together];
      const T part = own < of_head.count ? of_head.first[own * tile_order + head] : T(0);
#pragma unroll
      for (int k = 0, at = first; k < together; ++k, ++at) {
        dots[k] = at < of_panel.count ? of_panel.first[at * tile_order + lane] : T(0);
        parts[k] = at * warp_size + lane < crew.warps ? real(forms[at * warp_size + lane]) : R(0);
      }
#pragma unroll
      for (int k = 0; k < together; ++k) own_dot = own_dot + dots[k], form += parts[k];
      y_head = y_head + part;
    }
    const T other_dot = shuffle_xor(own_dot, reduction_panel);
    form = sum_over_warp(form - real(conj(own_dot) * other_dot));
    y_head = sum_over_warp(minus_product(y_head, own_head, other_dot));
    const R along_v = plus_square(R(0), tau) * form / 2;
    const T w_head = tau * y_head - T(along_v);

#pragma unroll 1
    for (int slab = first_slab + crew.warp; slab < slabs; slab += crew.warps) {
      const int start = slab * Lanes::height, top = start % tile_order;
      const int row = tiles - 1 - start / tile_order, i = start + lanes.own_row();
      const auto own = tile_view(panel + row * tile_elements).from(top, 0);
      const T stale = tile_view(tile(triangular_number(top_row) + row))(i % tile_order, head);
      Run pending[Lanes::cols], y{}, x{};
#pragma unroll
      for (int c = 0; c < Lanes::cols; ++c) {
        const int j = lanes.col(c);
        pending[c] = lanes.load(own.address(0, j), j % reduction_panel < step.pending);
      }
      const Sums of_column = sums_of(step, row);
      const int across = step.live - row, count = across + of_column.count;
      constexpr int held = together / 2 + 1;
      Run sums[held];
      const auto fetch = [&](int first) {
#pragma unroll
        for (int k = 0, at = first + lanes.group; k < held; ++k, at += Lanes::groups) {
          const int from_row_sums = (triangular_number(row + at) + row) * tile_order;
          const int from_column = int(of_column.first - row_sums) + (at - across) * tile_order;
          sums[k] =
              lanes.load(row_sums + top + (at < across ? from_row_sums : from_column), at < count);
        }
      };
      fetch(0);
#pragma unroll
      for (int c = 0; c < Lanes::cols; ++c) {
        const T dot = shuffle<warp_size>(other_dot, lanes.col(c));
        const T entry = conj(shuffle<warp_size>(own_head, lanes.col(c) ^ reduction_panel));
#pragma unroll
        for (int r = 0; r < Lanes::run; ++r) {
          y.values[r] = minus_product(y.values[r], pending[c].values[r], dot);
          x.values[r] = minus_product(x.values[r], pending[c].values[r], entry);
        }
      }
#pragma unroll 1
      for (int first = 0;; fetch(first)) {
#pragma unroll
        for (int k = 0; k < held * Lanes::run; ++k)
          y.values[k % Lanes::run] =
              y.values[k % Lanes::run] + sums[k / Lanes::run].values[k % Lanes::run];
        if ((first += held * Lanes::groups) >= count) break;
      }
      const T own_y = lanes.sum_over_groups(y), own_x = lanes.sum_over_groups(x);
      if (!lanes.has_row()) continue;
      const bool is_live = step.first <= i && i < n;
      const T own_v = v[i], w = is_live ? tau * own_y - own_v * along_v : T(0);
      own.set(lanes.own_row(), step.pending, own_v);
      own.set(lanes.own_row(), step.pending + reduction_panel, w);
      if (is_live)
        column[i] =
            minus_product(stale * R(i == step.first ? 2 : 1) + own_x, own_v, conj(w_head)) - w,
        keep(i, own_v);
    }
  }

  // Subtracts a full panel's update from the tiles. What lies outside the trailing triangle is
  // left with rubbish.
  __device__ __forceinline__ void update(Step step) const {
    constexpr int rows = sizeof(T) > 4 ? 16 : 32, cols = sizeof(T) > 8 ? 8 : 16;
    constexpr int down = tile_order / rows, parts = down * (tile_order / cols);
    using Update = Accumulator<T, rows, cols, Tensor>;
    using Wide = typename Update::Wide;
    const int all = triangular_number(step.live) * parts, share = ceil_div(all, crew.warps);
#pragma unroll 1
    for (int part = crew.warp * share; part < lesser(all, crew.warp * share + share); ++part) {
      const TrianglePlace place(part / parts);
      const int top = part % down * rows, left = part % parts / down * cols;
      const int i0 = start_of(place.row) + top, j0 = start_of(place.col) + left;
      if (j0 + cols <= step.first || i0 >= n) continue;
      const auto a = tile_view(panel + place.row * tile_elements).row_range(top, rows);
      const auto b = tile_view(panel + place.col * tile_elements).row_range(left, cols);
      Update sums(crew.lane);
      const auto c = tile_view(tile(part / parts)).from(top + sums.row(0), left + sums.col(0));
      const int below = i0 + sums.row(0) - j0 - sums.col(0);
      sums.each([&](Wide& x, int i, int j) {
        x = converted<Wide>(c(i, j) * R(below == j - i ? -2 : -1));
      });
#pragma unroll 1
      for (int half = 0; half < tile_order; half += reduction_panel) {
        sums.add_product(a.col_range(half, reduction_panel),
                         b.col_range(half ^ reduction_panel, reduction_panel).adjoint());
      }
      sums.each(
          [&](Wide& x, int i, int j) { c.set(i, j, lower_half(-converted<T>(x), below, j - i)); });
    }
  }
};

// A = Q T Q^H, from the lower triangle. T is left as `normalise_band` leaves it. If `reflectors`
// has columns, they and `tau` get Q as geqrf would leave it; the first reflector is the identity.
// A matrix that is not finite gets a T of zeros, NaN for a scale and for that tau, and its `info`.
template <int Threads, bool Tensor, class A, class Band, class V, class Info, class Counters>
__device__ __forceinline__ void tridiagonalise(A a, Band bands, Band scales, V reflectors, V taus,
                                               Info info, V memory, int near, int blocks,
                                               Counters arrivals) {
  using T = typename A::Value;
  Crew<Threads> crew(blocks, arrivals);
  const int n = a.rows, &problem = crew.problem;
  const auto reduction = [&] {
    return Tridiagonalisation<T, Threads, Tensor>(crew, opaque(n), memory[problem].data, near);
  };
  const auto size = reduction().load(a[problem]);
  if (crew.is_leader()) {
    info[problem].set(0, size.is_finite() ? 0 : info_for_not_finite(n));
    taus[problem].set(0, size.from_unit() * 0);
  }
  if (reflectors.cols > 0 && crew.block == 0) {
    for (int i = crew.team.rank; i < n; i += Threads) reflectors[problem].set(i, 0, T(0));
  }
#pragma unroll 1
  for (int first = 1; first < n; ++first) {
    crew.renew();
    const auto work = reduction();
    const auto h = reflect_into(crew.team, work.column, work.v, first, n);
    if (crew.is_leader()) {
      bands[problem].set(first - 1, 0, real(work.column[first - 1]));
      bands[problem].set(first - 1, 1, h.beta), taus[problem].set(first, h.tau);
    }
    const auto step = work.step_at(first);
    work.multiply(step);
    crew.sync();
    work.extend_panel(step, h.tau, [&](int i, T entry) {
      if (reflectors.cols > 0) reflectors[problem].set(i, first, entry);
    });
    crew.sync();
    if (step.pending == reduction_panel - 1) work.update(step), crew.sync();
  }
  if (crew.block > 0) return;
  if (crew.is_leader())
    bands[problem].set(n - 1, 0, real(reduction().column[n - 1])), bands[problem].set(n - 1, 1, 0);
  crew.team.sync();
  normalise_band(crew.team, bands[problem], scales[problem], size.from_unit());
}
