// Reduces a matrix with no fewer rows than columns to upper bidiagonal form by panels, as LAPACK's
// gebrd does, in one launch.
//
// A step needs A^H v and A u, and reads the trailing matrix only once for both: a column's product
// with v gives its entry of u, but for a common factor, while the column is still in registers.
#pragma once
#include "large/crew.cuh"

// The pending update is A - L R^H. Each step adds (v, x) to L and (y, u) to R.
inline constexpr int pending_columns = warp_size;

// A thread holds Rows rows of a column, so the matrix has at most Rows * Threads.
template <class T, int Threads, int Rows, bool Tensor>
struct Bidiagonalisation {
  using R = Real<T>;
  using Run = RunOf<T>;
  using Matrix = View<T, T, false>;
  static constexpr int warps = Threads / warp_size, run = SlabLanes<T>::run, runs = Rows / run;
  static constexpr int batch = greater(1, 8 / runs);       // columns that a warp takes together
  static constexpr int together = sizeof(T) > 8 ? 8 : 16;  // and columns of a panel

  // The left or the right.
  struct Side {
    int length;
    T* reflector;  // each block's own
    T* line;       // the next column; or the next row, conjugated
    T* parts;      // each block's part of panel^H line
    Matrix panel;
  };

  // Shared memory starts with this, and goes on with the two reflectors and `bases`.
  struct Near {
    T dots[pending_columns], heads[pending_columns];
    T of_warp[2][warps][warp_size];
    T sums[Threads * Rows];
  };

  struct Range {
    int begin, end;
  };

  const Crew<Threads>& crew;
  Matrix a;  // whose columns are padded with zeros to whole tiles
  Near& near = *dynamic_shared<Near>();
  Side left, right;
  T *bases, *block_sums;

  __device__ __forceinline__ Bidiagonalisation(const Crew<Threads>& threads, Matrix matrix, T* far,
                                               int near_elements)
      : crew(threads), a(matrix) {
    const int blocks = crew.blocks, m = a.rows, n = a.cols, tall = a.col_stride,
              wide = ceil_div(n, tile_order) * tile_order;
    T* const v = reinterpret_cast<T*>(&near + 1);
    bases = v + tall + wide;
    CrewMemory<T> memory{bases + wide, far, near_elements};
    left = {m, v, memory.take(m), memory.take(blocks * pending_columns)};
    right = {n, v + tall, memory.take(n), memory.take(blocks * pending_columns)};
    block_sums = memory.take(blocks * tall);
    right.panel =
        matrix_at<T, false>(memory.take(wide * pending_columns), n, pending_columns, wide);
    left.panel = matrix_at<T, false>(memory.take(tall * pending_columns), m, pending_columns, tall);
  }

  // Takes `given`, scaled to a size near 1; or zeros, if it is not finite.
  template <class Given>
  __device__ __forceinline__ Magnitude<R> load(Given given) const {
    Magnitude<R> size;
    each_run(given, [&](Run from, int, int) {
      for (const T x : from.values) size.include(x);
    });
    crew.share(size, reinterpret_cast<int*>(block_sums));
    each_run(given, [&](Run from, int i, int j) {
      for (T& x : from.values) x = size.is_finite() ? x * size.to_unit() : T(0);
      if (j < a.cols) *reinterpret_cast<Run*>(a.address(i, j)) = from;
      if (j == 0) *reinterpret_cast<Run*>(left.line + i) = from;
    });
    crew.sync();
    return size;
  }

  // This block's share of what follows row or column k.
  __device__ __forceinline__ Range own(const Side& side, int k) const {
    const int share = ceil_div(side.length - k - 1, crew.blocks);
    const int begin = k + 1 + crew.block * share;
    return {begin, lesser(begin + share, side.length)};
  }

  // Reflects the side's line from `head` on, and calls keep(i, entry) for the vector's entries in
  // `range`, which also follow the panel's `pending` columns. For those columns, `near` gets the
  // products with the vector and the conjugates of row `head`.
  template <class Keep>
  __device__ __forceinline__ Reflector<T> reflect(const Side& side, int head, int pending,
                                                  Range range, Keep keep) const {
    const int c = crew.team.rank;
    T first = 0, rest = 0;
    if (c < pending) {
      first = conj(side.panel(head, c));
      rest = sum_over_blocks(side.parts + c, pending_columns);
    }
    const auto h = reflect_into(crew.team, side.line, side.reflector, head, side.length);
    if (c < pending_columns)
      near.heads[c] = first, near.dots[c] = plus_product(first, h.factor, rest);
#pragma unroll 1
    for (int i = range.begin + crew.team.rank; i < range.end; i += Threads)
      side.panel.set(i, pending, side.reflector[i]), keep(i, side.reflector[i]);
    crew.team.sync();
    return h;
  }

  // Subtracts row i of the panel times near.dots from one number, and times near.heads from
  // another.
  __device__ __forceinline__ void subtract_pending(const Side& side, int i, int pending, T& product,
                                                   T& entry) const {
#pragma unroll 1
    for (int first = 0; first < pending; first += together) {
      T row[together];
      load_row(side, i, first, pending, row);
#pragma unroll
      for (int c = 0; c < together; ++c) {
        product = minus_product(product, row[c], near.dots[first + c]);
        entry = minus_product(entry, row[c], near.heads[first + c]);
      }
    }
  }

  // Leaves this block's part of panel^H line, over `range` without `head`. A thread reads only the
  // rows that match its rank there.
  __device__ __forceinline__ void project(const Side& side, int head, int pending,
                                          Range range) const {
    const int lane = crew.lane, warp = crew.team.warp;
    T sum = 0;
#pragma unroll 1
    for (int top = range.begin + warp * warp_size; top < range.end; top += Threads) {
      const int i = top + lane;
      const bool is_present = head < i && i < range.end;
      const T entry = is_present ? side.line[i] : T(0);
#pragma unroll 1
      for (int first = 0; first < pending; first += together) {
        T row[together];
        load_row(side, i, first, is_present ? pending : 0, row);
#pragma unroll
        for (T& x : row) x = conj(x) * entry;
        const T part = sums_over_warp(row, lane);
        if (lane / together == first / together) sum = sum + part;
      }
    }
    near.of_warp[0][warp][lane] = sum;
    crew.team.sync();
    if (warp > 0) return;
#pragma unroll
    for (int other = 1; other < warps; ++other) sum = sum + near.of_warp[0][other][lane];
    side.parts[crew.block * pending_columns + lane] = sum;
  }

  // Applies column k's reflector: y joins the right panel, and row k becomes the right line. Leaves
  // this block's part of the product of the columns after k + 1 with that line.
  __device__ __forceinline__ void sweep(int k, int pending, T tau) const {
    const Range columns = own(right, k);
    T* const stale_line = right.reflector;
#pragma unroll 1
    for (int j = columns.begin + crew.team.rank; j < columns.end; j += Threads) {
      T base = 0, entry = conj(a(k, j));
      subtract_pending(right, j, pending, base, entry);
      bases[j] = base, stale_line[j] = entry;
    }

    // Gangs of `width` warps each take a batch of whole columns in a round.
    const int top = k / tile_order * tile_order, lane = crew.lane, warp = crew.team.warp;
    const int width = ceil_div(a.rows - top, Rows * warp_size), gangs = warps / width;
    const int gang = warp / width, member = warp % width, step = gangs * batch;
    const int rounds = ceil_div(columns.end - columns.begin, step),
              end = gang < gangs ? columns.end : 0;
    const auto row = [&](int r) { return top + ((r * width + member) * warp_size + lane) * run; };
    const auto is_live = [&](int r) { return k < row(r) + run && row(r) < a.rows; };
    Run v[runs], x[runs] = {};
#pragma unroll
    for (int r = 0; r < runs; ++r)
      v[r] = is_live(r) ? *reinterpret_cast<const Run*>(left.reflector + row(r)) : Run{};

    // Forwards and backwards in turn, so that what a cache has kept is read first.
    const auto first_column = [&](int round) {
      return columns.begin + (k % 2 ? round : rounds - 1 - round) * step + gang * batch;
    };
    const auto fetch = [&](int round, Run(&to)[batch][runs]) {
      const int j = first_column(round), count = round < rounds ? end - j : 0;
#pragma unroll
      for (int r = 0; r < runs; ++r) {
        const T* from = a.address(row(r), j);
        const int present = is_live(r) ? count : 0;
#pragma unroll
        for (int c = 0; c < batch; ++c, from += a.col_stride)
          to[c][r] = stream_run(from, c < present);
      }
    };
    const auto use = [&](int round, const Run(&held)[batch][runs]) {
      T dots[batch] = {};
      each_held(held, [&](T entry, int c, int r, int i) {
        dots[c] = plus_product(dots[c], conj(entry), v[r].values[i]);
      });
      auto& of_warp = near.of_warp[round % 2];
      of_warp[warp][lane] = sums_over_warp(dots, lane);
      crew.team.sync();
      const int j = first_column(round) + lane % batch;
      T dot = 0, z = 0;
#pragma unroll 1
      for (int other = lane / batch; other < width && j < end; other += warp_size / batch)
        dot = dot + of_warp[gang * width + other][lane];
      dot = reduce_lanes<warp_size, batch>(dot, Sum{});
      if (j < end) {
        const T y = tau * (dot + bases[j]), entry = stale_line[j] - y;
        if (member == 0 && lane < batch) right.panel.set(j, pending, y), right.line[j] = entry;
        if (j > k + 1) z = entry;
      }
#pragma unroll
      for (int c = 0; c < batch; ++c) dots[c] = shuffle<warp_size>(z, c);
      each_held(held, [&](T entry, int c, int r, int i) {
        x[r].values[i] = plus_product(x[r].values[i], entry, dots[c]);
      });
    };
    Run even[batch][runs], odd[batch][runs];
    fetch(0, even);
#pragma unroll 1
    for (int round = 0; round < rounds; round += 2) {
      fetch(round + 1, odd), use(round, even);
      if (round + 1 < rounds) fetch(round + 2, even), use(round + 1, odd);
    }

    const int span = width * warp_size * Rows;
#pragma unroll
    for (int r = 0; r < runs; ++r)
      if (gang < gangs) *reinterpret_cast<Run*>(near.sums + gang * span + row(r) - top) = x[r];
    crew.team.sync();
#pragma unroll 1
    for (int i = k + 1 + crew.team.rank; i < a.rows; i += Threads) {
      T sum = 0;
#pragma unroll 4
      for (int other = 0; other < gangs; ++other) sum = sum + near.sums[other * span + i - top];
      block_sums[crew.block * a.col_stride + i] = sum;
    }
    project(right, k + 1, pending + 1, columns);
  }

  // Applies row k's reflector: x joins the left panel, and column k + 1 becomes the left line.
  __device__ __forceinline__ void advance(int k, int pending, Reflector<T> h) const {
    const Range rows = own(left, k);
#pragma unroll 1
    for (int i = rows.begin + crew.team.rank; i < rows.end; i += Threads) {
      const T entry = a(i, k + 1), sum = sum_over_blocks(block_sums + i, a.col_stride);
      T product = 0, change = 0;
      subtract_pending(left, i, pending, product, change);
      const T x = h.tau * plus_product(entry + product, h.factor, sum);
      left.panel.set(i, pending, x), left.line[i] = entry + change - x;
    }
    project(left, k + 1, pending + 1, rows);
  }

  // Subtracts full panels' update from the rows and columns that start at `first`.
  __device__ __forceinline__ void update(int first) const {
    constexpr int rows = sizeof(T) > 4 ? 16 : 32, cols = sizeof(T) > 8 ? 8 : 16;
    const int down = ceil_div(a.rows - first, rows), parts = down * ceil_div(a.cols - first, cols);
    const int share = ceil_div(parts, crew.blocks), end = lesser(parts, (crew.block + 1) * share);
#pragma unroll 1
    for (int part = crew.block * share + crew.team.warp; part < end; part += warps) {
      const int i = first + part % down * rows, j = first + part / down * cols;
      const int height = lesser(rows, a.rows - i), width = lesser(cols, a.cols - j);
      subtract_product<rows, cols, Tensor>(crew.team.own_warp(), a.block(i, j, height, width),
                                           left.panel.row_range(i, height),
                                           right.panel.row_range(j, width).adjoint());
    }
  }

 private:
  __device__ __forceinline__ T sum_over_blocks(const T* first, int step) const {
    if (crew.blocks == 1) return *first;
    return combine_terms<together>(
        crew.blocks, [&](int block) { return first[block * step]; }, Sum{});
  }

  template <class Given, class Visit>
  __device__ __forceinline__ void each_run(Given given, Visit visit) const {
    const int down = ceil_div(a.rows, tile_order), tiles = down * ceil_div(a.cols, tile_order);
#pragma unroll 1
    for (int tile = crew.warp; tile < tiles; tile += crew.warps) {
      SlabLanes<T>(crew.lane).template each_run<false>(given, tile % down * tile_order,
                                                       tile / down * tile_order, visit);
    }
  }

  template <class Visit>
  static __device__ __forceinline__ void each_held(const Run (&held)[batch][runs], Visit visit) {
#pragma unroll
    for (int c = 0; c < batch; ++c) {
#pragma unroll
      for (int i = 0; i < Rows; ++i) visit(held[c][i / run].values[i % run], c, i / run, i % run);
    }
  }

  static __device__ __forceinline__ void load_row(const Side& side, int i, int first, int end,
                                                  T (&row)[together]) {
    const auto from = side.panel.from(i, first);
#pragma unroll
    for (int c = 0; c < together; ++c) row[c] = c < end - first ? from(0, c) : T(0);
  }
};

// A = Q B P^H, with B left as `normalise_band` leaves it. `lefts`, whose columns are whole tiles
// apart, gets Q as geqrf would leave it, and so does `rights` P, if it has columns; P's first
// reflector is the identity. `taus` has a column for each. A matrix that is not finite gets a B of
// zeros, NaN for a scale and for the first taus, and its `info`.
template <int Threads, int Rows, bool Tensor, class A, class Band, class V, class Info,
          class Counters>
__device__ __forceinline__ void bidiagonalise(A a, Band bands, Band scales, V lefts, V rights,
                                              V taus, Info info, V memory, int near, int blocks,
                                              Counters arrivals) {
  using T = typename A::Value;
  Crew<Threads> crew(blocks, arrivals);
  const int n = a.cols, &problem = crew.problem;
  const auto reduction = [&] {
    auto matrix = lefts[problem];
    matrix.cols = opaque(n), matrix.col_stride = opaque(matrix.col_stride);
    return Bidiagonalisation<T, Threads, Rows, Tensor>(crew, matrix, memory[problem].data, near);
  };
  const auto size = reduction().load(a[problem]);
  if (rights.cols > 0 && crew.block == 0) {
    for (int i = crew.team.rank; i < n; i += Threads) rights[problem].set(i, 0, T(0));
  }
#pragma unroll 1
  for (int k = 0;; ++k) {
    crew.renew();
    const auto work = reduction();
    const int pending = 2 * k % pending_columns;
    const auto h = work.reflect(work.left, k, pending, work.own(work.left, k),
                                [&](int i, T entry) { work.a.set(i, k, entry); });
    if (crew.is_leader()) bands[problem].set(k, 0, h.beta), taus[problem].set(k, 0, h.tau);
    if (k == n - 1) break;
    work.sweep(k, pending, h.tau);
    crew.sync();
    const auto g =
        work.reflect(work.right, k + 1, pending + 1, work.own(work.right, k), [&](int j, T entry) {
          if (rights.cols > 0) rights[problem].set(j, k + 1, entry);
        });
    if (crew.is_leader()) bands[problem].set(k, 1, g.beta), taus[problem].set(k + 1, 1, g.tau);
    work.advance(k, pending + 1, g);
    crew.sync();
    if (pending + 2 == pending_columns) work.update(k + 1), crew.sync();
  }
  if (crew.block > 0) return;
  if (crew.is_leader()) {
    const T mark = size.from_unit() * 0;
    info[problem].set(0, size.is_finite() ? 0 : n), bands[problem].set(n - 1, 1, 0);
    taus[problem].set(0, 0, taus[problem](0, 0) + mark), taus[problem].set(0, 1, mark);
  }
  crew.team.sync();
  normalise_band(crew.team, bands[problem], scales[problem], size.from_unit());
}
