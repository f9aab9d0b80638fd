// The steps of a level of divide and conquer that follow deflation, each of which is a kernel.
// The band's diagonal holds the parts' values. The vectors of a part lie in its own rows of a
// matrix, from column 0, and those of a merge likewise.
#pragma once
#include "large/deflation.cuh"
#include "large/product.cuh"

enum class Merged { eigenvectors, left_vectors, right_vectors };

// A lone root of a bidiagonal matrix's merge is the size of its weight, which may be 0.
template <bool Squared, class R>
__device__ __forceinline__ bool is_lone(const MergeState<R>& state) {
  return Squared && state.roots() == 1;
}

template <int Threads, bool Squared, class Memory>
__device__ __forceinline__ void find_roots(Memory memory, int pairs) {
  const SlotBlock<Threads> block({int(memory.rows), pairs});
  const MergeState<typename Memory::Value> state(memory[block.problem], block.pair);
  const int j = block.own;
  if (j >= state.size) return;
  if (j >= state.roots()) return state.value.set(j, state.pole(j));
  if (is_lone<Squared>(state)) return state.value.set(j, fabs(state.weight(j)));
  const auto root = secular_root<Squared>(state.poles(), state.weight, j);
  state.origin.set(j, root.pole), state.offset.set(j, root.offset);
  state.value.set(j, root.value());
}

// Makes the weights fit the roots, and writes the values in order to `sorted`, times the scales.
template <int Threads, bool Squared, class Memory, class Sorted>
__device__ __forceinline__ void settle_roots(Memory memory, Sorted sorted, Memory scales, int pairs,
                                             bool descends) {
  using R = typename Memory::Value;
  const SlotBlock<Threads> block({int(memory.rows), pairs});
  const MergeState<R> state(memory[block.problem], block.pair);
  const int j = block.own;
  if (j >= state.size) return;
  const int rank = sorted_place(state.value, j, 0, state.size);
  const int place = descends ? state.size - 1 - rank : rank;
  R value = state.value(j);
  for (int k = 0; k < scales.rows; ++k) value *= scales[block.problem](k);
  state.place.set(j, place);
  if (state.value(j) != state.no_value) sorted[block.problem].set(block.pair.first + place, value);
  if (j >= state.roots() || is_lone<Squared>(state)) return;
  const auto root = [&](int k) { return state.template root<Squared>(k); };
  state.weight.set(j,
                   copysign(consistent_weight<Squared>(state.poles(), root, j), state.weight(j)));
}

template <int Threads, Merged merged, class Memory, class Vectors>
__device__ __forceinline__ void form_merge_vectors(Memory memory, Vectors vectors, int pairs) {
  using R = typename Memory::Value;
  constexpr bool squared = merged != Merged::eigenvectors, left = merged == Merged::left_vectors;
  const SlotBlock<Threads> block({int(memory.rows), pairs});
  const MergeState<R> state(memory[block.problem], block.pair);
  const auto root = state.template root<squared>(lesser(block.own, state.size - 1));
  // It keeps the squares of a singular vector's entries in range.
  const R factor = !squared ? R(1) : fabs(root.offset) / (left ? root.value() : R(1));
  const bool lone = is_lone<squared>(state);
  const auto entry = [&](int slot, R pole, R weight) {
    if (lone) return left ? R(1) : copysign(R(1), weight);
    const R right = weight * (factor * quick_reciprocal(root.minus(pole)));
    return !left ? right : slot == 0 ? factor : pole * right;
  };
  const int unturned = left && block.pair.end < memory.rows ? state.size - 1 : state.none;
  const R scale =
      write_merge_vector(whole_block<Threads>(), state, block.own,
                         vectors[block.problem].from(block.pair.first, 0), unturned, entry);
  if (block.own < state.size) state.scale.set(int(state.place(block.own)), scale);
}

// merged <- each part's vectors times its rows of the merge's. `merged` may be complex.
template <class Tiling, class Result, class Z, class Vectors, class Memory>
__device__ __forceinline__ void multiply_merges(Result merged, Z z, Vectors vectors, Memory memory,
                                                int pairs) {
  using R = typename Z::Value;
  const int n = z.rows;
  BlockNumber block;
  const int top = block.next(ceil_div(ceil_div(n, 2 * pairs), Tiling::rows)) * Tiling::rows;
  const int left = block.next(ceil_div(ceil_div(n, pairs), Tiling::cols)) * Tiling::cols;
  const LevelPart part({n, pairs}, block.next(2 * pairs));
  const int problem = block.problem(), first = part.first, size = part.size;
  const MergeState<R> state(memory[problem], part.pair);
  const auto tile = merged[problem].block(first, 0, size, state.size).from(top, left);
  store_product<Tiling>(tile, z[problem].block(first, 0, size, size).from(top, 0),
                        vectors[problem].block(first, 0, size, state.size).from(0, left),
                        [&](R x, decltype(tile), int, int j) { return x * state.scale(left + j); });
}
