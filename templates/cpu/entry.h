// The functions by which Python finds and calls the kernel named by SOLDX_CPU_KERNEL.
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

template <class Function>
struct Signature;
template <class... Parameter>
struct Signature<void(Parameter...)> {
  // Each parameter's kind and size, and then a zero.
  static constexpr int description[] = {int(kind_of<Parameter> + 256 * sizeof(Parameter))..., 0};

  struct Call {
    Call(Parameter... values) { SOLDX_CPU_KERNEL(values...); }
  };

  // Braces evaluate the arguments from left to right.
  static void call([[maybe_unused]] void** next) { Call{argument<Parameter>(*next++)...}; }
};

using Kernel = Signature<decltype(SOLDX_CPU_KERNEL)>;

}  // namespace soldx_cpu

#pragma GCC visibility push(default)
extern "C" {

const int* soldx_parameters() { return soldx_cpu::Kernel::description; }

char* soldx_static_anchor() { return reinterpret_cast<char*>(&soldx_cpu::current); }

void soldx_body(soldx_cpu::Thread* self, void** arguments) {
  soldx_cpu::current = self;
  soldx_cpu::Kernel::call(arguments);
}

#ifdef SOLDX_CPU_INDEPENDENT
// Threads that never meet need no fibres. Blocks are one-dimensional here.
void soldx_loop(const soldx_cpu::Launch* launch, long long first, long long end) {
  soldx_cpu::Thread self{{}, {}, launch->block, launch->grid};
  soldx_cpu::current = &self;
  for (long long block = first; block < end; ++block) {
    self.block_index = soldx_cpu::position(block, launch->grid);
    for (self.thread_index.x = 0; self.thread_index.x < launch->block.x; ++self.thread_index.x)
      soldx_cpu::Kernel::call(launch->arguments);
  }
}
#endif
}
#pragma GCC visibility pop
