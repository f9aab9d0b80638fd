// What a problem's Job asks of its eigenvectors.
#pragma once
#include "eigen/ql.cuh"

template <class Problem>
inline constexpr bool wants_vectors = Problem::job != job::no_vectors;

// The type of a problem's matrices, from that of its eigenvalues.
template <class Problem, class R>
using DataOf = Either<Problem::type == type::complex, Complex<R>, R>;

template <class Problem, class Z>
__device__ __forceinline__ auto vectors_in([[maybe_unused]] Z z) {
  if constexpr (wants_vectors<Problem>)
    return z;
  else
    return NoVectors{};
}

// An entry of the matrix that the eigenvectors multiply.
template <class Problem, class Z>
__device__ __forceinline__ auto initial_vectors([[maybe_unused]] Z z, int i, int j) {
  if constexpr (Problem::job == job::multiply_vectors)
    return z(i, j);
  else
    return typename Z::Value(i == j);
}
