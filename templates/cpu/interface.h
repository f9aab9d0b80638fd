// What a kernel built for the host and the runtime know of each other.
namespace soldx_cpu {

struct Extent {
  unsigned x, y, z;
};

// Where in the source a thread waits.
struct Site {
  const char* file;
  int line;
};

struct Thread;

// Runs once all the lanes of a warp collective have arrived. An absent lane's request is null.
using Completion = void (*)(void* const* requests);

struct Runtime {
  // `threads` is 0 for the whole block. Returns how many of them voted.
  int (*barrier)(Thread* self, int id, int threads, bool vote, Site site);
  void (*cluster_barrier)(Thread* self, Site site);
  void (*collective)(Thread* self, unsigned mask, void* request, Completion complete, Site site);
  void* (*map_shared)(Thread* self, const void* own, int block);
  void (*fail)(Thread* self, const char* reason, Site site);
};

// One CUDA thread.
struct Thread {
  Extent thread_index, block_index, block_extent, grid_extent;
  int lane, block_in_cluster;
  char* dynamic_shared;
  const Runtime* runtime;
  // While it is set, the OS thread may be stopped at any instruction, and so must hold no lock.
  volatile bool* stoppable;
};

// What a kernel's library offers.
struct Entry {
  const int* parameters;  // each one's kind and size, and then a zero
  // Exactly one of these two is not null.
  void (*run_thread)(Thread* self, void** arguments);
  // Runs the grid's threads first to end - 1 in turn, for a kernel whose threads never meet.
  void (*run_threads)(Thread* self, void** arguments, long long first, long long end);
  // An address that keeps its distance from the kernel's static shared memory in every OS thread.
  char* (*static_anchor)();
};

inline Extent position(unsigned long long number, Extent extent) {
  return {unsigned(number % extent.x), unsigned(number / extent.x % extent.y),
          unsigned(number / extent.x / extent.y)};
}

}  // namespace soldx_cpu
