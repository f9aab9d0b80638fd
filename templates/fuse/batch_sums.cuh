// Sums over a batch, with the same bits in every run. A complex number is two reals here.
#pragma once
#include "core/batch.cuh"

// Of terms[outer][length][inner], every `parts`-th along the middle axis, into
// sums[outer][parts][inner], whose element `e` this makes.
template <class T>
__device__ void sum_part(const T* terms, T* sums, Offset length, Offset parts, Offset inner,
                         bool adds, Offset e) {
  const Offset step = parts * inner, end = length * inner;
  terms += e / step * end;
  double sum = adds ? sums[e] : 0;
#pragma unroll 8
  for (Offset at = e % step; at < end; at += step) sum += terms[at];
  sums[e] = T(sum);
}

// Of the outer products of a[rows][m] and b[rows][n], every `parts`-th, into sums[parts][m][n].
// `e` counts tiles of those.
template <class T>
__device__ void multiply_part(const T* a, const T* b, T* sums, Offset rows, Offset parts, int m,
                              int n, Offset e) {
  constexpr int tile = 4;
  const int down = ceil_div(m, tile), across = ceil_div(n, tile);
  const int top = e / across % down, left = e % across;
  const Offset part = e / across / down;
  double sum[tile][tile] = {};
#pragma unroll 2
  for (Offset row = part; row < rows; row += parts) {
#pragma unroll
    for (int k = 0; k < tile * tile; ++k) {
      const int i = top + k / tile * down, j = left + k % tile * across;
      sum[k / tile][k % tile] +=
          double(a[row * m + lesser(i, m - 1)]) * b[row * n + lesser(j, n - 1)];
    }
  }
#pragma unroll
  for (int k = 0; k < tile * tile; ++k) {
    const int i = top + k / tile * down, j = left + k % tile * across;
    if (i < m && j < n) sums[(part * m + i) * n + j] = T(sum[k / tile][k % tile]);
  }
}

// One element of a table, to which threads add in any order. Its terms are whole multiples of a
// unit that the largest of them decides, so their sum is exact.
struct ExactSum {
  unsigned long long largest, high, low;

  __device__ void expect(double term) {
    if (term != 0) atomicMax(&largest, (unsigned long long)__double_as_longlong(fabs(term)));
  }
  __device__ bool is_finite() const { return largest >> 52 < 0x7ff; }
  __device__ int exponent() const { return int(largest >> 52) - 1022; }

  // Each word takes `bits` of a term, which leaves it room for all the terms.
  __device__ void add(double term, int bits) {
    if (term == 0 || !is_finite()) return;
    const double scaled = ldexp(term, bits - exponent());
    const long long whole = (long long)scaled, rest = (long long)ldexp(scaled - whole, bits);
    atomicAdd(&high, (unsigned long long)whole);
    if (rest) atomicAdd(&low, (unsigned long long)rest);
  }
  __device__ double value(int bits) const {
    if (!is_finite()) return __longlong_as_double(0x7ff8LL << 48);
    return ldexp((long long)high + ldexp(double((long long)low), -bits), exponent() - bits);
  }
};

// One of four launches that add each terms[i][width] to table[rows[i]], unless that is negative.
// `e` counts the table's elements in the first and the last, and the terms' in the others.
template <class T>
__device__ void add_rows(const T* terms, const Offset* rows, ExactSum* sums, T* table, Offset width,
                         int bits, int phase, Offset e) {
  if (phase == 0) {
    sums[e] = {};
  } else if (phase == 3) {
    if (sums[e].largest) table[e] = T(table[e] + sums[e].value(bits));
  } else if (const Offset row = rows[e / width]; row >= 0) {
    ExactSum& sum = sums[row * width + e % width];
    phase == 1 ? sum.expect(terms[e]) : sum.add(terms[e], bits);
  }
}
