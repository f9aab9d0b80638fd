// Exchanges two values in registers, with no branch.
#pragma once
#include "core/scalar.cuh"

struct ExchangeIf {
  bool is_wanted;
  template <class T>
  __device__ __forceinline__ void operator()(T& first, T& second) const {
    const T kept = is_wanted ? second : first;
    second = is_wanted ? first : second;
    first = kept;
  }

  // The compiler would branch round a choice between structs.
  template <class R>
  __device__ __forceinline__ void operator()(Complex<R>& first, Complex<R>& second) const {
    (*this)(first.re, second.re);
    (*this)(first.im, second.im);
  }
};
