// heev by a team of any size, with whole rows of the matrix, and then of its vectors, in registers.
#pragma once
#include "core/workspace.cuh"
#include "core/chunk.cuh"
#include "eigen/band.cuh"
#include "eigen/bisection.cuh"

// Held entries of each row are in registers. Without vectors, the eigenvalues come from bisection
// if Bisects.
template <int Held, bool Bisects>
struct EigenRows {};

// A team's `work`. The overflow of its rows follows.
template <class T, int N>
struct alignas(16) RowScratch {
  WideLine<T, N> lines[2];
  T factors[N];
  Band<Real<T>, N> band;
};

// One text serves this many reflectors in turn, at the width that the first of them needs. Members
// that hold many reals get fewer texts, which bounds the time to compile them.
template <class Rows,
          int Reals = Rows::order * Rows::count * (1 + is_complex<typename Rows::Value>)>
inline constexpr int phase_length = greater(2, ceil_div(Rows::order, Reals > 128 ? 4 : 8));

// product[r] = row r times `line`, over the columns from First to End. The line starts at column
// LineStart. Several partial sums keep the pipeline full.
template <int First, int End, int FirstSlot, int LineStart, class Rows, class T, int N>
__device__ __forceinline__ void multiply_rows(const Rows& a, const WideLine<T, N>& line,
                                              T (&product)[Rows::count]) {
  constexpr int ways = Rows::count * (1 + is_complex<T>) > 2 || End - First < 8 ? 1 : 2;
  T partial[Rows::count][ways];
  line.template each<First - LineStart, End - LineStart>([&](int i, T entry) {
    const int j = i + LineStart;
#pragma unroll
    for (int r = FirstSlot; r < Rows::count; ++r) {
      T& sum = partial[r][(j - First) % ways];
      sum = j - First < ways ? a(r, j) * entry : minus_product(sum, -a(r, j), entry);
    }
  });
#pragma unroll
  for (int r = FirstSlot; r < Rows::count; ++r)
    product[r] = ways == 1 ? partial[r][0] : partial[r][0] + partial[r][ways - 1];
}

// a <- a - u * w^H - w * u^H, moved one column to the left. The lines hold all of u and of w.
template <int Width, int FirstSlot, class Rows, class T, int N>
__device__ __forceinline__ void subtract_and_shift(Rows& a, const T (&u)[Rows::count],
                                                   const T (&w)[Rows::count],
                                                   const WideLine<T, N> (&lines)[2]) {
  constexpr int wide = WideLine<T, N>::wide;
#pragma unroll
  for (int start = 0; start < Width - 1; start += wide) {
    const auto of_u = lines[0].chunks[start / wide], of_w = lines[1].chunks[start / wide];
    Rows::template each<0, wide, FirstSlot>([&](int r, int j) {
      if (start + j >= Width - 1) return;
      const T half = minus_product(a(r, start + j + 1), u[r], conj(of_w.values[j]));
      a.set(r, start + j, minus_product(half, w[r], conj(of_u.values[j])));
    });
  }
}

// Reduces the columns of one phase, from `first` on. Each update also moves the rows one place to
// the left, so that the column to reduce is always in register 0 and the loop need not be unrolled.
// Reflector k is kept in column k of `kept`, if there are vectors.
template <int first, class Team, class Rows, class T, int N, class Kept>
__device__ __forceinline__ void reduce_phase(Team team, Rows& a, RowScratch<T, N>& scratch,
                                             [[maybe_unused]] Kept kept) {
  using R = Real<T>;
  constexpr int width = N - first, slot = first / Team::size;
  auto &all_u = scratch.lines[0], &all_w = scratch.lines[1];
#pragma unroll 1
  for (int k = first; k < lesser(first + phase_length<Rows>, N - 1); ++k) {
    T u[Rows::count], w[Rows::count];
    R squares = 0, energy = 0;
#pragma unroll
    for (int r = slot; r < Rows::count; ++r) {
      u[r] = a.row(r) > k ? a(r, 0) : T(0);
      squares = plus_square(squares, u[r]);
    }
    const UnitReflector<T> h(team.reduce(squares, Sum{}));
    if constexpr (Team::warps == 1) team.sync();  // the lines are free; `reduce` does so for more

    // The lines start at row k + 1. Row k clears the entry by which they have shrunk.
    const auto place = [&](int r) { return a.row(r) > k ? a.row(r) - k - 1 : N - k - 1; };
    const auto writes = [&](int r) { return team.active && a.row(r) >= k && a.exists(r); };
#pragma unroll
    for (int r = slot; r < Rows::count; ++r) {
      const R beta = h.beta(u[r]);
      if (a.row(r) == k + 1) u[r] = u[r] - T(beta);
      if (team.active && a.row(r) == k) scratch.band.copies[0][k].d = real(a(r, 0));
      if (writes(r)) all_u.set(place(r), u[r]);
    }
    team.sync();

    const T head = all_u.chunks[0].values[0], factor = h.factor(head);
    multiply_rows<1, width, slot, 1>(a, all_u, w);
#pragma unroll
    for (int r = slot; r < Rows::count; ++r) energy += real(conj(u[r]) * w[r]);
    energy = team.reduce(energy, Sum{});
#pragma unroll
    for (int r = slot; r < Rows::count; ++r) {
      w[r] = a.row(r) > k ? update_entry(factor, energy, u[r], w[r]) : T(0);
      if (writes(r)) all_w.set(place(r), w[r]);
      if constexpr (has_vectors<Kept>) {
        if (writes(r)) kept.set(a.row(r), k, u[r]);
      }
    }
    if (team.active && team.rank == 0) {
      scratch.band.copies[0][k + 1].e_above = h.beta(head);
      if constexpr (has_vectors<Kept>) scratch.factors[k] = factor;
    }
    team.sync();

    subtract_and_shift<width, slot>(a, u, w, scratch.lines);
  }
}

// z <- z * H(k), for the reflectors of one phase. A member reads only what it has kept itself.
template <int first, class Team, class Rows, class T, int N, class Kept>
__device__ __forceinline__ void accumulate_phase(Team team, Rows& z, RowScratch<T, N>& scratch,
                                                 Kept kept) {
#pragma unroll 1
  for (int k = first; k < lesser(first + phase_length<Rows>, N - 1); ++k) {
    auto& line = scratch.lines[k & 1];
#pragma unroll
    for (int r = first / Team::size; r < Rows::count; ++r)
      if (team.active && z.exists(r)) line.set(z.row(r), z.row(r) > k ? kept(z.row(r), k) : T(0));
    team.sync();
    T product[Rows::count];
    multiply_rows<first + 1, N, 0, 0>(z, line, product);
#pragma unroll
    for (int r = 0; r < Rows::count; ++r) product[r] = product[r] * scratch.factors[k];
    team.sync();  // without it the compiler would hold the whole line in registers
    line.template each<first + 1, N>([&](int j, T entry) {
#pragma unroll
      for (int r = 0; r < Rows::count; ++r)
        z.set(r, j, minus_product(z(r, j), product[r], conj(entry)));
    });
  }
}

// Leaves the tridiagonal matrix in the band, and Q in the rows if there are vectors.
template <class Team, class Rows, class T, int N, class Kept, int... phase>
__device__ __forceinline__ void reduce_rows(Team team, Rows& a, RowScratch<T, N>& scratch,
                                            Kept kept, Steps<phase...>) {
  (reduce_phase<phase * phase_length<Rows>>(team, a, scratch, kept), ...);
  constexpr int last = Rows::count - 1;
  if (team.active && a.row(last) == N - 1) scratch.band.copies[0][N - 1].d = real(a(last, 0));
  team.sync();
  if constexpr (has_vectors<Kept>) {
    a.each([&](int r, int j) { a.set(r, j, T(a.rank == j - r * Team::size)); });
    (accumulate_phase<phase * phase_length<Rows>>(team, a, scratch, kept), ...);
  }
}

// Loads both triangles from the lower one, and scales them to a size near 1.
template <class Team, class Rows, class A>
__device__ __forceinline__ auto load_hermitian(Team team, Rows& a, A lower) {
  using T = typename A::Value;
  const auto row = lower.from(a.rank, 0);
  const auto column = lower.from(0, a.rank).conjugated();
  Magnitude<Real<T>> size;
  a.each([&](int r, int j) {
    const int top = r * Team::size;
    const bool is_left = j <= top || (j < top + Team::size && a.rank >= j - top);
    T entry = T(0);
    if (a.exists(r)) entry = is_left ? row(top, j) : column(j, top);
    if (is_complex<T> && a.rank == j - top) entry = T(real(entry));
    size.include(entry);
    a.set(r, j, entry);
  });
  size.share(team);
  a.each([&](int r, int j) { a.set(r, j, a(r, j) * size.to_unit()); });
  return size;
}

template <class Problem, int Held, bool Bisects, class Team, class A, class W, class Work>
__device__ __forceinline__ int eigen_hermitian(EigenRows<Held, Bisects>, Team team, A a, W w,
                                               Work work) {
  using T = typename A::Value;
  constexpr int N = Problem::m_size;
  constexpr bool upper = Problem::fill_mode == fill_mode::upper;
  using Rows = OwnRows<T, N, Team::size, Held>;
  using Scratch = RowScratch<T, N>;
  constexpr int overflow = (N - Held) * Rows::count * Team::size;
  static_assert(sizeof(Scratch) + overflow * sizeof(T) <= decltype(work.room)::bytes);
  auto& scratch = work.room.template as<Scratch>();

  Rows rows(team, reinterpret_cast<T*>(&scratch + 1));
  const auto size =
      load_hermitian(team, rows, a.template transposed<upper>().template conjugated<upper>());
  reduce_rows(team, rows, scratch, vectors_in<Problem>(a.template transposed<A::by_rows>()),
              StepsTo<ceil_div(N - 1, phase_length<Rows>)>{});
  if constexpr (wants_vectors<Problem>) {
    return solve_band<Problem>(team, scratch.band, size, rows, w, a);
  } else if constexpr (Bisects) {
    const Outcome<Real<T>> outcome(size, true, N);
    bisect_all<N>(team, scratch.band.diagonal(), scratch.band.off_diagonal(), w, outcome.scale);
    return outcome.info;
  } else {
    NoVectors none;
    return solve_band<Problem>(team, scratch.band, size, none, w, none);
  }
}
