// Keeps values out of registers until they are needed.
#pragma once

// x, but the compiler cannot tell. It would otherwise work out before a long loop all that follows
// from x, and spill it.
__device__ __forceinline__ int opaque(int x) {
#ifdef __CUDACC__
  asm volatile("" : "+r"(x));
#endif
  return x;
}
