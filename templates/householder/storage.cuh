// Views that bring LAPACK's four ways to store reflectors to one: forward, and in columns.
#pragma once
#include "core/view.cuh"

// A row holds the conjugate of its reflector. Backward ones end in their 1, and count from the
// last.
template <bool RowWise, bool Backward>
struct Storage {
  static constexpr bool row_wise = RowWise, backward = Backward;

  template <class V>
  static __device__ __forceinline__ auto reflectors(V v) {
    return v.template transposed<RowWise>()
        .template conjugated<RowWise>()
        .template reversed<Backward>();
  }

  template <class Tau>
  static __device__ __forceinline__ auto factors(Tau tau) {
    return tau.template rows_reversed<Backward>();
  }
};

using AsInQr = Storage<false, false>;
using AsInLq = Storage<true, false>;
using AsInQl = Storage<false, true>;

// A problem's op(Q) * C or C * op(Q), as Q or Q^H from the left of another view of C. It rests on
// C * Q = (Q^H * C^H)^H and Q^T * C = conj(Q^H * conj(C)).
template <class Problem, class Stored>
struct FromTheLeft {
  static constexpr bool right = Problem::side == side::right;
  static constexpr int order = right ? Problem::n_size : Problem::m_size;
  static constexpr bool adjoint = right != (Problem::transpose != transpose::non_transposed);

  template <class C>
  static __device__ __forceinline__ auto target(C c) {
    constexpr bool conjugate = right != (Problem::transpose == transpose::transposed);
    return c.template transposed<right>()
        .template conjugated<conjugate>()
        .template rows_reversed<Stored::backward>();
  }
};
