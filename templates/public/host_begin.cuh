// Lets a plain host compiler read a solver's traits: it sees nothing under SOLDX_DEVICE_CODE, and
// CUDA's keywords mean nothing to it until public/host_end.cuh. See public/types.cuh on guards.
#ifndef SOLDX_HOST
#define SOLDX_HOST
#if defined(__CUDACC__) || defined(SOLDX_CPU_VECTORS)
#define SOLDX_DEVICE_CODE
namespace soldx::detail {
using BlockShape = ::dim3;
}
#else
struct float2;
struct double2;
namespace soldx::detail {
struct BlockShape {
  unsigned x, y, z;

  // To dim3, whether CUDA's headers come before this or after.
  template <class Dim3, class = decltype(Dim3(0u, 0u, 0u).z)>
  constexpr operator Dim3() const {
    return Dim3(x, y, z);
  }
};
}  // namespace soldx::detail
#endif
#endif

#ifndef SOLDX_DEVICE_CODE
#pragma push_macro("__host__")
#pragma push_macro("__device__")
#pragma push_macro("__forceinline__")
#undef __host__
#undef __device__
#undef __forceinline__
#define __host__
#define __device__
#define __forceinline__ inline
#endif
