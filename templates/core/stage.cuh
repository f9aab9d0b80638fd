// Moves a block's problems between the arrays of a batched call and shared memory.
#pragma once
#include "core/batch.cuh"
#include "core/chunk.cuh"

// Starts a copy from global to shared memory that passes through no register.
template <class T>
__device__ __forceinline__ void start_copy(T* to, const T* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const unsigned address = unsigned(__cvta_generic_to_shared(to));
  if constexpr (sizeof(T) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from),
                 "n"(sizeof(T))
                 : "memory");
#else
  *to = *from;
#endif
}

// Returns once this thread's copies have arrived.
__device__ __forceinline__ void wait_for_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Returns once every copy that the block has started is visible to all of it.
__device__ __forceinline__ void finish_copies() {
  wait_for_copies();
  __syncthreads();
}

// One operand of Problems problems in shared memory, with leading dimension Ld and Stride elements
// from one to the next. Only `part` is sure to be moved, and the rest keeps its bits.
template <class T, int Rows, int Cols, bool ByRows, int Ld, int Stride, Part part, int Threads,
          int Problems>
struct Stage {
  T* data;

  __device__ __forceinline__ auto operator[](int problem) const {
    return matrix_at<T, ByRows>(data + problem * Stride, Rows, Cols, Ld);
  }

  template <class Array>
  __device__ __forceinline__ void load(const Array& array, Offset first, int count) const {
    pair_up(array, first, count, Load{});
  }

  template <class Array>
  __device__ __forceinline__ void store(const Array& array, Offset first, int count) const {
    pair_up(array, first, count, Store{});
  }

 private:
  struct Load {
    template <class Piece>
    __device__ __forceinline__ void operator()(Piece* staged, const Piece* global) const {
      start_copy(staged, global);
    }
  };
  struct Store {
    template <class Piece>
    __device__ __forceinline__ void operator()(const Piece* staged, Piece* global) const {
      *global = *staged;
    }
  };

  static constexpr unsigned length = ByRows ? Cols : Rows, elements = Rows * Cols;
  static constexpr bool flat = Ld == length && (Stride == elements || Problems == 1);

  // The widest run of elements that is aligned and unbroken on both sides, for any multiple of
  // `together` problems.
  static __host__ __device__ constexpr unsigned width_for(unsigned together) {
    return chunk_width<T>(flat           ? elements * together
                          : Ld == length ? elements | Stride
                                         : length | Ld | Stride);
  }

  // Whether the 32-byte sector around an element of the block holds any of `part`. Where lines
  // start within chunks, it is quicker to move the unused triangle than to step around it.
  static __device__ __forceinline__ bool sector_matters(unsigned index) {
    constexpr unsigned sector = 32 / sizeof(T);
    if constexpr (part == Part::whole || length <= sector || length * sizeof(T) % 16 != 0) {
      return true;
    } else {
      const unsigned start = index / sector * sector % elements, at = start % length,
                     line = start / length;
      if constexpr ((part == Part::lower) != ByRows)
        return at + sector > line;
      else
        return at <= line || at + sector > length;
    }
  }

  template <class Array, class Move>
  __device__ __forceinline__ void pair_up(const Array& array, Offset first, int count,
                                          Move move) const {
    constexpr bool lies_alike = Array::by_rows == ByRows || Rows == 1 || Cols == 1;
    if constexpr (elements > 0 && Array::copies_flat && lies_alike) {
      if (count == Problems)
        pair_chunks<width_for(Problems), 16>(array.data + first * elements, Problems, move);
      else
        pair_chunks<width_for(1), 4>(array.data + first * elements, count, move);
    } else if constexpr (elements > 0) {
#pragma unroll 1
      for (unsigned index = threadIdx.x; index < count * elements; index += Threads) {
        const int problem = index / elements, at = index % length, line = index % elements / length;
        const int i = ByRows ? line : at, j = ByRows ? at : line;
        if (is_in<part>(i, j))
          move((*this)[problem].address(i, j), array[first + problem].address(i, j));
      }
    }
  }

  template <unsigned width, int Unrolled, class Stored, class Move>
  __device__ __forceinline__ void pair_chunks(Stored* global, unsigned count, Move move) const {
    const unsigned total = elements * count;
    using Staged = Chunk<T, width>;
    using Global = Either<same_type<Stored, T>, Staged, const Staged>;
#pragma unroll Unrolled
    for (unsigned base = 0; base < total; base += Threads * width) {
      const unsigned index = base + threadIdx.x * width;
      if ((total % (Threads * width) != 0 && index >= total) || !sector_matters(index)) continue;
      const unsigned staged =
          flat ? index
               : index / elements * Stride + index % elements / length * Ld + index % length;
      move(reinterpret_cast<Staged*>(data + staged), reinterpret_cast<Global*>(global + index));
    }
  }
};
