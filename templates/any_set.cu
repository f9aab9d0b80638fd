// Sets *answer if any of the bytes is not zero. They start at a multiple of 8.
extern "C" __global__ void soldx_any_set(const unsigned char* bytes, long long count, int* answer) {
  const long long first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
  unsigned long long seen = first < count % 8 ? bytes[count - 1 - first] : 0;
#pragma unroll 8
  for (long long word = first; word < count / 8; word += step)
    seen |= reinterpret_cast<const unsigned long long*>(bytes)[word];
  if (seen) *answer = 1;
}
