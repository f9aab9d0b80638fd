// How the runtime calls a kernel. This precedes the kernel's text, whose macros so cannot alter it.
namespace soldx_cpu {

template <class T>
T argument(void* bytes) {
  alignas(T) char copy[sizeof(T)];
  __builtin_memcpy(copy, bytes, sizeof(T));
  return *reinterpret_cast<T*>(copy);
}

template <class T>
constexpr char kind_of = __is_class(T) ? 's' : 'i';
template <class T>
constexpr char kind_of<T*> = 'p';
template <>
constexpr char kind_of<float> = 'f';
template <>
constexpr char kind_of<double> = 'f';

inline void enter_block(const Thread& self) {
  blockIdx = {self.block_index.x, self.block_index.y, self.block_index.z};
  blockDim = {self.block_extent.x, self.block_extent.y, self.block_extent.z};
  gridDim = {self.grid_extent.x, self.grid_extent.y, self.grid_extent.z};
}

inline char* static_anchor() { return reinterpret_cast<char*>(&current); }

template <auto kernel, class... Parameter>
struct Caller {
  static constexpr int parameters[] = {int(kind_of<Parameter> + 256 * sizeof(Parameter))..., 0};

  struct Call {
    Call(Parameter... values) { kernel(values...); }
  };

  // Braces evaluate the arguments from left to right.
  static void call([[maybe_unused]] void** next) { Call{argument<Parameter>(*next++)...}; }

#ifdef SOLDX_CPU_INDEPENDENT
  // Threads that never meet need no fibres. Blocks are one-dimensional here.
  static void run_threads(Thread* self, void** arguments, long long first, long long end) {
    const unsigned width = self->block_extent.x;
    resume(self);
    while (first < end) {
      self->block_index = position(first / width, self->grid_extent);
      enter_block(*self);
      for (unsigned rank = first % width; rank < width && first < end; ++rank, ++first) {
        threadIdx.x = rank;
        call(arguments);
      }
    }
  }
  static constexpr Entry entry{parameters, nullptr, run_threads, static_anchor};
#else
  static void run_thread(Thread* self, void** arguments) {
    enter_block(*self);
    resume(self);
    call(arguments);
  }
  static constexpr Entry entry{parameters, run_thread, nullptr, static_anchor};
#endif
};

template <auto kernel, class... Parameter>
Caller<kernel, Parameter...> caller_of(void (*)(Parameter...));

}  // namespace soldx_cpu

template <auto kernel>
const void* __soldx_entry_of() {
  return &decltype(soldx_cpu::caller_of<kernel>(kernel))::entry;
}

// The library's one export. A line after the kernel's text defines it, by __soldx_entry_of.
extern "C" __attribute__((visibility("default"))) const void* __soldx_entry();
