// CUDA's keywords, vector types and thread built-ins for a host compiler. No standard header is
// included, which keeps a build to a fraction of a second.
#define __host__
#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// The fibres of a block, and only they, share an OS thread.
#define __shared__ thread_local

using size_t = decltype(sizeof(0));
using ptrdiff_t = __PTRDIFF_TYPE__;
extern "C" int printf(const char*, ...);
extern "C" void* memcpy(void*, const void*, size_t) noexcept;
extern "C" void* memset(void*, int, size_t) noexcept;

#define SOLDX_CPU_VECTORS(name, T)                                   \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                 \
  struct name##3 { T x, y, z; };                                     \
  struct alignas(16) name##4 { T x, y, z, w; };                      \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SOLDX_CPU_VECTORS(int, int)
SOLDX_CPU_VECTORS(uint, unsigned)
SOLDX_CPU_VECTORS(float, float)
SOLDX_CPU_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

// These are no macros, since a user's parameter or member may have the same name.
static thread_local uint3 threadIdx, blockIdx;
static thread_local dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace soldx_cpu {

static thread_local Thread* current;

inline void resume(Thread* self) {
  current = self;
  threadIdx = {self->thread_index.x, self->thread_index.y, self->thread_index.z};
}

constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return {file, line};
}

// Other fibres run during a wait, and each sets `current` to itself.
struct Waiting {
  Thread* const self = current;
  ~Waiting() { resume(self); }
};

inline int barrier(int id, int threads, bool vote = false, Site site = here()) {
  const Waiting waiting;
  return current->runtime->barrier(current, id, threads, vote, site);
}

inline void cluster_barrier(Site site = here()) {
  const Waiting waiting;
  current->runtime->cluster_barrier(current, site);
}

inline void* map_shared(const void* own, int block) {
  return current->runtime->map_shared(current, own, block);
}

// Meets the lanes of `mask`. Request::complete then fills in each one's result from all of them.
template <class Request>
Request collective(unsigned mask, Request request, Site site) {
  const Waiting waiting;
  const Completion complete = [](void* const* requests) {
    const auto lanes = reinterpret_cast<Request* const*>(requests);
    for (int lane = 0; lane < 32; ++lane)
      if (lanes[lane]) lanes[lane]->complete(lanes, lane);
  };
  current->runtime->collective(current, mask, &request, complete, site);
  return request;
}

template <class T>
struct Shuffle {
  T value;
  int source;
  T result;
  void complete(Shuffle* const* lanes, int) {
    // CUDA leaves a read from an absent lane undefined, so make it show.
    if (lanes[source])
      result = lanes[source]->value;
    else
      __builtin_memset(&result, 0xff, sizeof(T));
  }
};

// `offset` counts from the start of this lane's group. Outside the group, a lane keeps its value.
template <class T>
T shuffle(unsigned mask, T value, int offset, int width, Site site) {
  const int lane = current->lane,
            source = offset >= 0 && offset < width ? lane / width * width + offset : lane;
  return collective(mask, Shuffle<T>{value, source, value}, site).result;
}

struct Ballot {
  bool vote;
  unsigned result;
  void complete(Ballot* const* lanes, int) {
    for (int lane = 0; lane < 32; ++lane)
      result |= unsigned(lanes[lane] && lanes[lane]->vote) << lane;
  }
};

template <class T, bool Greatest>
struct Extremum {
  T value, result;
  void complete(Extremum* const* lanes, int) {
    for (int lane = 0; lane < 32; ++lane)
      if (lanes[lane] && (lanes[lane]->value > result) == Greatest) result = lanes[lane]->value;
  }
};

struct Meeting {
  void complete(Meeting* const*, int) {}
};

struct Mma {
  double c[2][2], a[2], b;
  void complete(Mma* const* lanes, int lane) {
    for (int half = 0; half < 2; ++half)
      for (int j = 0; j < 2; ++j)
        for (int k = 0; k < 4; ++k)
          c[half][j] += lanes[lane / 4 * 4 + k]->a[half] * lanes[(lane % 4 * 2 + j) * 4 + k]->b;
  }
};

inline void mma_16x8x4(double& c00, double& c01, double& c10, double& c11, double a0, double a1,
                       double b, Site site = here()) {
  const Mma done = collective(~0u, Mma{{{c00, c01}, {c10, c11}}, {a0, a1}, b}, site);
  c00 = done.c[0][0], c01 = done.c[0][1], c10 = done.c[1][0], c11 = done.c[1][1];
}

}  // namespace soldx_cpu

// Whatever is expanded in a user's text has a reserved name, which none of their macros can have.
inline void* __soldx_dynamic_shared() { return soldx_cpu::current->dynamic_shared; }

// printf holds a lock.
template <class... Value>
int __soldx_printf(const char* format, Value... values) {
  *soldx_cpu::current->stoppable = false;
  const int written = printf(format, values...);
  *soldx_cpu::current->stoppable = true;
  return written;
}
#define printf __soldx_printf

#define SOLDX_CPU_SITE ::soldx_cpu::Site site = ::soldx_cpu::here()

inline void __syncthreads(SOLDX_CPU_SITE) { soldx_cpu::barrier(0, 0, false, site); }
inline int __syncthreads_count(int vote, SOLDX_CPU_SITE) {
  return soldx_cpu::barrier(0, 0, vote, site);
}
inline int __syncthreads_or(int vote, SOLDX_CPU_SITE) {
  return __syncthreads_count(vote, site) > 0;
}
inline int __syncthreads_and(int vote, SOLDX_CPU_SITE) {
  return __syncthreads_count(!vote, site) == 0;
}
inline void __syncwarp(unsigned mask = ~0u, SOLDX_CPU_SITE) {
  soldx_cpu::collective(mask, soldx_cpu::Meeting{}, site);
}
inline void __threadfence_block() {}
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __trap(SOLDX_CPU_SITE) {
  soldx_cpu::current->runtime->fail(soldx_cpu::current, "__trap() was called", site);
}

inline unsigned __ballot_sync(unsigned mask, int vote, SOLDX_CPU_SITE) {
  return soldx_cpu::collective(mask, soldx_cpu::Ballot{vote != 0, 0}, site).result;
}
inline int __any_sync(unsigned mask, int vote, SOLDX_CPU_SITE) {
  return __ballot_sync(mask, vote, site) != 0;
}
inline int __all_sync(unsigned mask, int vote, SOLDX_CPU_SITE) {
  return __ballot_sync(mask, !vote, site) == 0;
}

template <class T>
T __reduce_max_sync(unsigned mask, T value, SOLDX_CPU_SITE) {
  return soldx_cpu::collective(mask, soldx_cpu::Extremum<T, true>{value, value}, site).result;
}
template <class T>
T __reduce_min_sync(unsigned mask, T value, SOLDX_CPU_SITE) {
  return soldx_cpu::collective(mask, soldx_cpu::Extremum<T, false>{value, value}, site).result;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32, SOLDX_CPU_SITE) {
  return soldx_cpu::shuffle(mask, value, source & (width - 1), width, site);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance, int width = 32, SOLDX_CPU_SITE) {
  return soldx_cpu::shuffle(mask, value, (soldx_cpu::current->lane % width) ^ distance, width,
                            site);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = 32, SOLDX_CPU_SITE) {
  return soldx_cpu::shuffle(mask, value, soldx_cpu::current->lane % width - distance, width, site);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width = 32, SOLDX_CPU_SITE) {
  return soldx_cpu::shuffle(mask, value, soldx_cpu::current->lane % width + distance, width, site);
}
