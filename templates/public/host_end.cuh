#ifndef SOLDX_DEVICE_CODE
#pragma pop_macro("__host__")
#pragma pop_macro("__device__")
#pragma pop_macro("__forceinline__")
#endif
