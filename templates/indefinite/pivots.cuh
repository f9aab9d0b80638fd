// The pivots of A = L * D * L^T, as LAPACK stores them, and division by a 2 x 2 block of D.
#pragma once
#include "core/division.cuh"

// One step of the factorisation. The last row of its block of D was exchanged with `partner`.
struct SymmetricStep {
  int partner;
  bool is_pair;
};

// Exchanges two entries of a column, on one thread.
template <class Column>
__device__ __forceinline__ void exchange(Column x, int i, int j) {
  const auto held = x(i);
  x.set(i, x(j));
  x.set(j, held);
}

// `ipiv`, counting from 0. An upper problem is the lower one backwards, and so are its pivots.
template <bool Upper, class Stored>
struct SymmetricPivots {
  static constexpr bool backwards = Upper;
  Stored ipiv;

  __device__ __forceinline__ int stored_index(int i) const { return Upper ? ipiv.rows - 1 - i : i; }

  // Records the step whose block starts in row k.
  __device__ __forceinline__ void set(int k, SymmetricStep step) const {
    const int number = stored_index(step.partner) + 1;
    ipiv.set(stored_index(k), step.is_pair ? -number : number);
    if (step.is_pair) ipiv.set(stored_index(k + 1), -number);
  }

  // Whatever `ipiv` holds, these name only rows of the matrix.
  __device__ __forceinline__ SymmetricStep starting_at(int k) const {
    return read(k, k + 1 < ipiv.rows);
  }
  __device__ __forceinline__ SymmetricStep ending_at(int k) const { return read(k, k > 0); }

  // Whether the entries of the step that starts in row k are such as `set` writes.
  __device__ __forceinline__ bool holds(int k, SymmetricStep step) const {
    const int number = stored_index(step.partner) + 1;
    if (!step.is_pair) return ipiv(stored_index(k)) == number;
    return ipiv(stored_index(k)) == -number && ipiv(stored_index(k + 1)) == -number;
  }

 private:
  __device__ __forceinline__ SymmetricStep read(int k, bool has_room) const {
    const int number = ipiv(stored_index(k));
    const unsigned partner = number < 0 ? ~unsigned(number) : unsigned(number) - 1;
    return {partner < unsigned(ipiv.rows) ? stored_index(int(partner)) : k, number < 0 && has_room};
  }
};

// Solves with the symmetric block [first, off; off, second]. Everything is first divided by `off`,
// so that the determinant cannot overflow or underflow.
template <class T>
struct PairDivisor {
  Divisor<T> by_off;
  T first, second;
  Divisor<T> by_determinant;

  template <class Block>
  __device__ __forceinline__ explicit PairDivisor(Block lower)
      : by_off(lower(1, 0)),
        first(by_off.divide(lower(0, 0))),
        second(by_off.divide(lower(1, 1))),
        by_determinant(minus_product(T(1), first, second)) {}

  __device__ __forceinline__ void divide(T& x, T& y) const {
    const T scaled_x = by_off.divide(x), scaled_y = by_off.divide(y);
    x = by_determinant.divide(minus_product(scaled_y, second, scaled_x));
    y = by_determinant.divide(minus_product(scaled_x, first, scaled_y));
  }
};
