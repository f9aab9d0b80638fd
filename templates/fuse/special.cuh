// SciPy's special functions that only some kernels need.
#pragma once
#include "fuse/elementwise.cuh"

namespace special {

template <class R>
__device__ __forceinline__ R erfc(R x) {
#ifdef __CUDACC__
  return ::erfc(x);
#else
  return R(__builtin_erfc(x));
#endif
}

// Unlike C's lgamma, it keeps the sign of an infinity.
template <class R>
__device__ __forceinline__ R gammaln(R x) {
#ifdef __CUDACC__
  return isinf(x) ? x : ::lgamma(x);
#else
  return isinf(x) ? x : R(__builtin_lgamma(x));
#endif
}

}  // namespace special
