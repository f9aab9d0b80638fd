// The sweep along a band: the rows that a step works on lie in registers, and slide along it.
#pragma once
#include "core/chunk.cuh"
#include "core/selection.cuh"
#include "core/team.cuh"

// A team is one thread or some lanes of a warp. Its members move a run of steps at once, Depth
// lines each, so that memory is read and written in long pieces. Lines change hands in shared
// memory, in slots of Length elements. Up to Columns right-hand sides share a pass.
//
// If Rows is 0, the first member makes every step, while the next run is on its way. A wide band
// leaves no registers for that, and in its factorisation each member holds Rows rows of the window.
template <int Depth, int Length, int Columns, int Rows>
struct BandWindow {
  static constexpr int depth = Depth, columns = Columns, rows = Rows;
  static constexpr bool is_wide = Rows > 0;

  template <class T>
  struct alignas(chunk_width<T>(Length) * sizeof(T)) Slot {
    T entry[Length];
  };
};

// What one step of a sweep takes or gives: Length elements of the band, and a row of K right-hand
// sides. In a slot they lie in that order, and then the pivot.
template <class T, int Length, int K, bool HasPivot = false>
struct BandLine {
  using Value = T;
  static constexpr int length = Length, sides = K;
  T band[greater(Length, 1)], side[greater(K, 1)];
  int pivot;

  template <class Slot>
  __device__ __forceinline__ void put(Slot& slot) const {
    static_assert((Length + K + HasPivot) * sizeof(T) <= sizeof(Slot));
#pragma unroll
    for (int c = 0; c < Length; ++c) slot.entry[c] = band[c];
#pragma unroll
    for (int c = 0; c < K; ++c) slot.entry[Length + c] = side[c];
    // A float holds the number of any row exactly.
    if constexpr (HasPivot) slot.entry[Length + K] = T(lesser(pivot, 1 << 24));
  }
  template <class Slot>
  static __device__ __forceinline__ BandLine in(const Slot& slot) {
    BandLine line{};
#pragma unroll
    for (int c = 0; c < Length; ++c) line.band[c] = slot.entry[c];
#pragma unroll
    for (int c = 0; c < K; ++c) line.side[c] = slot.entry[Length + c];
    if constexpr (HasPivot) line.pivot = int(real(slot.entry[Length + K]));
    return line;
  }

  // By selects, where a branch could turn into an index, which would send the lines to memory.
  __device__ __forceinline__ void take_if(bool wanted, const BandLine& other) {
#pragma unroll
    for (int c = 0; c < Length; ++c) band[c] = selected(wanted, other.band[c], band[c]);
#pragma unroll
    for (int c = 0; c < K; ++c) side[c] = selected(wanted, other.side[c], side[c]);
  }

  // What is left of a row once `multiplier` times the top one has cleared its first element.
  __device__ __forceinline__ BandLine eliminated(T multiplier, const BandLine& top) const {
    BandLine rest{};
#pragma unroll
    for (int c = 1; c < Length; ++c)
      rest.band[c - 1] = minus_product(band[c], multiplier, top.band[c]);
#pragma unroll
    for (int k = 0; k < K; ++k) rest.side[k] = minus_product(side[k], multiplier, top.side[k]);
    return rest;
  }

  // A row or a column that b lacks is zero here, and is not stored.
  template <class B>
  __device__ __forceinline__ void load_sides(B b, int i) {
#pragma unroll
    for (int c = 0; c < K; ++c) side[c] = i >= 0 && i < b.rows && c < b.cols ? b(i, c) : T(0);
  }
  template <class B>
  __device__ __forceinline__ void store_sides(B b, int i) const {
#pragma unroll
    for (int c = 0; c < K; ++c)
      if (i >= 0 && i < b.rows && c < b.cols) b.set(i, c, side[c]);
  }
};

// For t from 0 to steps - 1: load(t) is put in a slot, change(t, slot) leaves an Out there, and
// that goes to store(t, line). Every member calls `change` if Together, and else only the first.
// `load` is also called before the start and past the end. A store may overwrite only what has been
// loaded for its own step or an earlier one. A run starts at step Lag, so that its stores fill
// sectors.
template <class Out, bool Together, int Lag, class Window, class Team, class Load, class Change,
          class Store>
__device__ __forceinline__ void sweep_slots(Window, Team team, int steps, Load load, Change change,
                                            Store store) {
  using Slot = typename Window::template Slot<typename Out::Value>;
  constexpr int depth = Window::depth, run = depth * Team::size, ahead = Window::is_wide ? 0 : run;
  // The spare slots put the teams of a warp in different banks.
  Slot* const slots = team.template shared<Slot[run + (Window::is_wide ? 1 : Team::size)]>();
  Slot* const own = slots + team.rank;
  [[maybe_unused]] decltype(load(0)) coming[depth] = {};
#pragma unroll 1
  for (int start = -((run - Lag % run) % run) - ahead; start < steps; start += run) {
    const int first = greater(start, 0), end = lesser(start + run, steps);
    if constexpr (Window::is_wide) {
#pragma unroll 1
      for (int at = 0; at < run; at += Team::size) load(start + at + team.rank).put(own[at]);
    } else {
#pragma unroll
      for (int d = 0; d < depth; ++d) coming[d].put(own[d * Team::size]);
#pragma unroll
      for (int d = 0; d < depth; ++d) coming[d] = load(start + run + d * Team::size + team.rank);
    }
    team.sync();
    if constexpr (Together) {
#pragma unroll 1
      for (int t = first; t < end; ++t) change(t, slots[t - start]);
    } else if (team.rank == 0) {
#pragma unroll 4
      for (int t = first; t < end; ++t) change(t, slots[t - start]);
    }
    team.sync();
    constexpr int unrolled = Window::is_wide ? 1 : depth;
#pragma unroll unrolled
    for (int at = 0; at < run; at += Team::size) {
      const int t = start + at + team.rank;
      if (team.active && t >= first && t < end) store(t, Out::in(own[at]));
    }
  }
  team.sync();
}

// The same as store(t, step(t, load(t))), where only the first member calls `step`. A lone thread
// needs no slots.
template <int Lag = 0, class Window, class Team, class Load, class Step, class Store>
__device__ __forceinline__ void sweep_band(Window window, Team team, int steps, Load load,
                                           Step step, Store store) {
  using In = decltype(load(0));
  using Out = decltype(step(0, In{}));
  if constexpr (Team::size > 1) {
    using Slot = typename Window::template Slot<typename In::Value>;
    const auto change = [&](int t, Slot& slot)
                            __attribute__((always_inline)) { step(t, In::in(slot)).put(slot); };
    sweep_slots<Out, false, Lag>(window, team, steps, load, change, store);
  } else {
    constexpr int depth = Window::depth;
    In present[depth], coming[depth] = {};
#pragma unroll 1
    for (int start = -depth; start < steps; start += depth) {
#pragma unroll
      for (int d = 0; d < depth; ++d) present[d] = coming[d], coming[d] = load(start + depth + d);
#pragma unroll 1
      for (int t = greater(start, 0); t < lesser(start + depth, steps); ++t) {
        const Out line = step(t, present[0]);
        if (team.active) store(t, line);
#pragma unroll
        for (int d = 1; d < depth; ++d) present[d - 1] = present[d];
      }
    }
  }
}

// The KL + 1 rows of a wide window, dealt out to a team. Each runs from the window's first column.
// No row moves: it knows its place, and the one that leaves makes room for the one that enters. The
// window starts with rows of the identity, which go before the matrix.
template <class Row, int KL, int Rows>
struct DealtRows {
  Row row[Rows];
  int place[Rows];  // -1 for none

  template <class Team>
  __device__ __forceinline__ explicit DealtRows(Team team) : row{} {
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      const int index = r * Team::size + team.rank;
      place[r] = index <= KL ? index : -1;
#pragma unroll
      for (int c = 0; c < KL; ++c) row[r].band[c] = typename Row::Value(c == index);
    }
  }

  template <class Slot>
  __device__ __forceinline__ void enter(const Slot& slot) {
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      if (place[r] == KL) row[r] = Row::in(slot);
  }

  __device__ __forceinline__ void slide() {
#pragma unroll
    for (int r = 0; r < Rows; ++r) place[r] = place[r] == 0 ? KL : place[r] - (place[r] > 0);
  }
};
