// For a loop that reads or writes one row of a long array in global memory on each pass.
#pragma once
#include "core/chunk.cuh"

// A lone thread's registers for the rows of Passes passes, a power of two. Pass p has row
// First + Direction * p, of Row elements. Each such group starts on a chunk of Width elements.
template <class T, int Row, int Passes, int First, int Direction, int Width>
struct Window {
  static constexpr int elements = Passes * Row;
  T rows[elements] = {};  // in the order of the passes

  // The place in `rows` of a group's element e, counted as it lies in memory.
  __device__ __forceinline__ static int place(int e) {
    return Direction > 0 ? e : (Passes - 1 - e / Row) * Row + e % Row;
  }

  // The lowest element of the group that begins with this pass.
  __device__ __forceinline__ static Offset start(Offset pass) {
    return (Direction > 0 ? First + pass : First - pass - (Passes - 1)) * Row;
  }

  __device__ __forceinline__ void drop_first_row() {
#pragma unroll
    for (int e = Row; e < elements; ++e) rows[e - Row] = rows[e];
  }
};

// Loads each group while the one before it is in use. The array has Size elements, which lie
// Spacing apart, and nothing outside it is read.
template <class T, int Row, int Passes, int First, int Direction, int Width, int Size, int Spacing>
struct RowReader : Window<T, Row, Passes, First, Direction, Width> {
  Chunk<T, Width> next[Passes * Row / Width] = {};

  __device__ __forceinline__ void load(const T* array, Offset pass) {
#pragma unroll
    for (int chunk = 0; chunk < Passes * Row / Width; ++chunk)
      if (const Offset at = this->start(pass) + chunk * Width; 0 <= at && at < Size)
        next[chunk] = *reinterpret_cast<const Chunk<T, Width>*>(array + at * Spacing);
  }

  // Brings this pass's row to the front of `rows`. Call load(array, 0) before the loop.
  __device__ __forceinline__ void advance(const T* array, Offset pass) {
    if (pass & (Passes - 1)) return this->drop_first_row();
#pragma unroll
    for (int e = 0; e < Passes * Row; ++e)
      this->rows[this->place(e)] = next[e / Width].values[e % Width];
    load(array, pass + Passes);
  }
};

// Stores a group once it is whole.
template <class T, int Row, int Passes, int First, int Direction, int Width>
struct RowWriter : Window<T, Row, Passes, First, Direction, Width> {
  // Takes the last row of `rows` as this pass's.
  __device__ __forceinline__ void advance(T* array, Offset pass) {
    if (~pass & (Passes - 1)) return this->drop_first_row();
    auto* const to = reinterpret_cast<Chunk<T, Width>*>(array + this->start(pass - (Passes - 1)));
#pragma unroll
    for (int chunk = 0; chunk < Passes * Row / Width; ++chunk) {
      Chunk<T, Width> joined;
#pragma unroll
      for (int e = 0; e < Width; ++e) joined.values[e] = this->rows[this->place(chunk * Width + e)];
      to[chunk] = joined;
    }
  }

  // Stores what is left after Count passes.
  template <int Count>
  __device__ __forceinline__ void finish(T* array) {
    constexpr int left = Count % Passes;
#pragma unroll
    for (int e = 0; e < left * Row; ++e)
      array[(First + Direction * (Count - left + e / Row)) * Row + e % Row] =
          this->rows[(Passes - 1 - left) * Row + e];
  }
};
