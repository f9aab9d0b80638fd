// The state of one level of divide and conquer whose merges are products, and its deflation.
//
// A merge's own vectors are written out in full, with deflation's rotations and the sorting in
// them. The shapes of the products then do not depend on the data.
#pragma once
#include "divide/merge.cuh"
#include "large/matrices.cuh"

// A pair has a slot for each of its columns. Those that enter the secular equation fill the slots
// from the first, and the deflated ones from the last. Its columns in ascending order are its
// items. Indices count from the pair's first column, and are kept as reals, which is exact.
template <class R>
struct MergeState {
  using Vector = View<R, R, false>;
  static constexpr int none = -1;
  static constexpr R no_value = 0x1p100;  // that of a null vector, which sorts last

  // Of a slot. `place` is its column afterwards, and `scale` belongs to that column.
  Vector pole, weight, origin, offset, value, place, scale;
  // Of an item: its column; the slot that it fills, or none if it was rotated into a later item;
  // and the slot of the item that was rotated into it, if any, with that rotation.
  Vector column, slot, absorbed, cosine, sine;
  Vector undeflated;  // how many, in the first row
  int size;

  // `memory` has a column for each of those.
  template <class Memory>
  __device__ __forceinline__ MergeState(Memory memory, PartPair pair)
      : size(pair.end - pair.first) {
    int used = 0;
    const auto next = [&] { return memory.block(pair.first, used++, size, 1); };
    pole = next(), weight = next(), origin = next(), offset = next(), value = next();
    place = next(), scale = next(), column = next(), slot = next(), absorbed = next();
    cosine = next(), sine = next(), undeflated = next();
  }

  __device__ __forceinline__ int roots() const { return int(undeflated(0)); }
  __device__ __forceinline__ Vector poles() const { return pole.row_range(0, roots()); }
  template <bool Squared>
  __device__ __forceinline__ SecularRoot<R, Squared> root(int j) const {
    return {origin(j), offset(j)};
  }
};

// The pair of parts that this block deflates, with its band and vectors from its first row on.
template <class Band, class Z>
struct PairOfBlock {
  using R = typename Band::Value;

  BlockNumber block;
  PartPair pair;
  MergeState<R> state;
  decltype(Band{}[0]) band;
  decltype(Z{}[0]) vectors;

  template <class Memory>
  __device__ __forceinline__ PairOfBlock(Band bands, Z z, Memory memory, int pairs)
      : pair(MergeLevel{int(bands.rows), pairs}.pair(block.next(pairs))),
        state(memory[block.problem()], pair),
        band(bands[block.problem()].from(pair.first, 0)),
        vectors(z[block.problem()].from(pair.first, 0)) {}
};

template <class R>
struct MergeItem {
  R pole, weight, column;
};

// Writes item(j) for each j below `end` to `sorted`, in ascending order of pole(j), which ascends
// before `middle` and from there on.
template <class Team, class Pole, class Item, class R>
__device__ __forceinline__ void merge_runs(Team team, int middle, int end, Pole pole, Item item,
                                           MergeItem<R>* sorted) {
  for (int j = team.rank; j < end; j += Team::size) {
    const bool is_left = j < middle;
    const R own = pole(j);
    int low = is_left ? middle : 0, high = is_left ? end : middle;
    while (low < high) {
      const int at = (low + high) / 2;
      if (is_left ? pole(at) < own : pole(at) <= own)
        low = at + 1;
      else
        high = at;
    }
    sorted[j + low - middle] = item(j);
  }
  team.sync();
}

// One thread's walk through the items in order, which fills the slots.
template <class R>
struct Deflation {
  const MergeState<R>& state;
  int kept = 0, dropped = state.size;
  int open = MergeState<R>::none;  // the last item that had weight. A later one may yet absorb it
  R open_pole = 0, open_weight = 0;

  // An item whose weight is negligible.
  __device__ __forceinline__ void drop(int i, R pole) {
    state.pole.set(--dropped, pole), state.slot.set(i, dropped);
    state.absorbed.set(i, state.none);
  }

  // Rotates the open item into item i, and leaves `left` as the value of what it deflates.
  __device__ __forceinline__ void absorb(int i, Rotation<R> rotation, R left, R pole) {
    state.pole.set(--dropped, left), state.slot.set(open, state.none);
    state.absorbed.set(i, dropped), state.cosine.set(i, rotation.c), state.sine.set(i, rotation.s);
    open = i, open_pole = pole, open_weight = rotation.r;
  }

  __device__ __forceinline__ void keep(int i, R pole, R weight) {
    close();
    state.absorbed.set(i, state.none);
    open = i, open_pole = pole, open_weight = weight;
  }

  // An item with weight is absorbed if the rotation leaves a negligible entry beside the diagonal.
  __device__ __forceinline__ void take(int i, R pole, R weight, R tolerance) {
    const R gap = pole - open_pole, squares = weight * weight + open_weight * open_weight;
    if (open == state.none || gap * fabs(weight * open_weight) > tolerance * squares)
      return keep(i, pole, weight);
    const auto rotation = Rotation<R>::of_safe(weight, open_weight);
    const R moved = gap * rotation.s * rotation.s;
    absorb(i, rotation, open_pole + moved, fmax(pole - moved, open_pole));
  }

  __device__ __forceinline__ void finish() { close(), state.undeflated.set(0, kept); }

  // Gives the open item its slot.
  __device__ __forceinline__ void close() {
    if (open == state.none) return;
    state.pole.set(kept, open_pole), state.weight.set(kept, open_weight);
    state.slot.set(open, kept++), open = state.none;
  }
};

// Part number `index` of a level, whose pair is number index / 2.
struct LevelPart {
  PartPair pair;
  int first, size;

  __device__ __forceinline__ LevelPart(MergeLevel level, int index) : pair(level.pair(index / 2)) {
    first = index % 2 ? pair.middle : pair.first;
    size = (index % 2 ? pair.end : pair.middle) - first;
  }
};

// Which slots of which pair a block has, when there is a thread for each.
template <int Threads>
struct SlotBlock {
  PartPair pair;
  int own, problem;

  __device__ __forceinline__ explicit SlotBlock(MergeLevel level) {
    BlockNumber block;
    own = block.next(ceil_div(ceil_div(level.n, level.pairs), Threads)) * Threads + threadIdx.x;
    pair = level.pair(block.next(level.pairs)), problem = block.problem();
  }
};

// Writes the vector of slot `own` to its column of `vectors`, without normalising it, and returns
// its norm's reciprocal. If the slot is not deflated, its entry for an undeflated slot is
// entry(slot, pole, weight). The rotation that deflated slot `unturned` is left out. The whole
// block calls it, with `own` past the last slot if need be.
template <class Team, class R, class Vectors, class Entry>
__device__ __forceinline__ R write_merge_vector(Team team, const MergeState<R>& state, int own,
                                                Vectors vectors, int unturned, Entry entry) {
  struct alignas(16) Item {
    R pole, weight, cosine, sine;
    int row, slot, absorbed;
  };
  Item* const items = dynamic_shared<Item>();
  const int roots = state.roots();
  const bool is_present = own < state.size;
  const auto vector = vectors.from(0, is_present ? int(state.place(own)) : 0);
  R carried = 0, squares = 0;
  // The rotations are undone from the last.
#pragma unroll 1
  for (int end = state.size; end > 0; end -= Team::size) {
    const int count = lesser(end, Team::size), i = end - 1 - team.rank;
    team.sync();
    if (team.rank < count) {
      const int slot = int(state.slot(i)), at = greater(slot, 0);
      const int absorbed = int(state.absorbed(i));
      const bool turns = absorbed != unturned;
      items[team.rank] = {state.pole(at),
                          state.weight(at),
                          turns ? state.cosine(i) : R(1),
                          turns ? state.sine(i) : R(0),
                          int(state.column(i)),
                          slot,
                          absorbed};
    }
    team.sync();
    R part = 0;
#pragma unroll 4
    for (int k = 0; k < count; ++k) {
      const Item item = items[k];
      const R component = entry(item.slot, item.pole, item.weight);
      R x = own < roots && item.slot < roots ? component : R(item.slot == own);
      if (item.slot == state.none)
        x = carried;
      else
        part += x * x;
      if (item.absorbed != state.none) {
        const R y = item.absorbed == own;
        part += y, carried = item.sine * x + item.cosine * y, x = item.cosine * x - item.sine * y;
      }
      if (is_present) vector.set(item.row, x);
    }
    squares += part;
  }
  return 1 / sqrt(squares);
}
