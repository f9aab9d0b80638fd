// Sorts the problems of a batch into bins by their own sizes, with no help from the host.
#pragma once
#include "core/batch.cuh"
#include "core/chunk.cuh"

inline constexpr int most_bins = 64, most_results = 5;

// A problem in the list of its bin. The order of a list differs from run to run.
struct alignas(16) Member {
  Offset problem;
  int m, n;
};

struct Bins {
  int bound_m, bound_n, count;
  int tops[most_bins];  // the largest size in each, ascending
};

// The results that lie back to back in one array, as so many 32-bit words for each problem.
struct Words {
  unsigned* data;
  Offset each;
};

// Each thread of the grid clears some of `count` words.
__device__ __forceinline__ void clear_words(unsigned* words, Offset count) {
  using Four = Chunk<unsigned, 4>;
  const Offset thread = block_number() * blockDim.x + threadIdx.x;
  const Offset before = -reinterpret_cast<Offset>(words) / 4 & 3;  // the first aligned chunk
  const Offset first = before + 4 * thread;
  if (thread < before && thread < count) words[thread] = 0;
  if (first + 4 <= count)
    *reinterpret_cast<Four*>(words + first) = Four{};
  else
    for (Offset at = first; at < count; ++at) words[at] = 0;
}

// Each thread files one problem, in a list of `batch` members for each bin. The lengths start as 0.
// A problem with a bad size joins no list. Its results get all bits set, which is NaN or -1.
template <class Rows, class Cols>
__device__ __forceinline__ void sort_into_bins(const Rows& rows, const Cols& cols, const Bins& bins,
                                               const Words (&results)[most_results], Member* lists,
                                               unsigned long long* lengths, Offset batch) {
  __shared__ int in_block[most_bins];
  __shared__ Offset starts[most_bins];
  const int thread = threadIdx.x;
  if (thread < most_bins) in_block[thread] = 0;
  __syncthreads();

  const Offset problem = block_number() * blockDim.x + thread;
  const Offset m = problem < batch ? Offset(rows[problem](0)) : -1;
  const Offset n = problem < batch ? Offset(cols[problem](0)) : -1;
  const bool is_good = m >= 0 && n >= 0 && m <= bins.bound_m && n <= bins.bound_n;
  int bin = 0;
  for (int other = 0; other < bins.count; ++other) bin += (m > n ? m : n) > bins.tops[other];
  const int place = is_good ? atomicAdd(&in_block[bin], 1) : 0;
  __syncthreads();
  if (thread < bins.count && in_block[thread])
    starts[thread] = atomicAdd(&lengths[thread], (unsigned long long)in_block[thread]);
  __syncthreads();

  if (is_good) {
    lists[bin * batch + starts[bin] + place] = {problem, int(m), int(n)};
  } else if (problem < batch) {
#pragma unroll
    for (const Words& result : results)
      for (Offset at = 0; at < result.each; ++at) result.data[problem * result.each + at] = ~0u;
  }
}
