// Stacks, and the switch from one fibre to another.
#ifdef __APPLE__
#define _XOPEN_SOURCE 700  // for ucontext.h; it must precede every header
#define _DARWIN_C_SOURCE   // for MAP_ANON, which that would hide
#endif
#undef _FORTIFY_SOURCE  // whose longjmp refuses to go from one stack to another
#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <vector>

namespace soldx_cpu {

// One stack per fibre, above a guard. Pages cost memory only once they are touched.
class Stacks {
  static constexpr std::size_t bytes = 1 << 20, guard = 1 << 16;
  std::vector<char*> mapped;

 public:
  static constexpr std::size_t usable = bytes - 2 * guard;

  ~Stacks() {
    for (char* stack : mapped) munmap(stack, bytes);
  }

  // Stacks are staggered, or their tops would compete for the same cache sets.
  char* bottom(std::size_t fibre) {
    while (mapped.size() <= fibre) {
      void* stack = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
      if (stack == MAP_FAILED) throw std::bad_alloc();
      if (mprotect(stack, guard, PROT_NONE)) munmap(stack, bytes), throw std::bad_alloc();
      mapped.push_back(static_cast<char*>(stack));
    }
    return mapped[fibre] + guard + fibre % 128 * 448;
  }

  bool is_guard(const void* address) const {
    for (const char* stack : mapped)
      if (std::size_t(static_cast<const char*>(address) - stack) < guard) return true;
    return false;
  }
};

}  // namespace soldx_cpu

#if defined(__x86_64__) && defined(__ELF__) && !defined(SOLDX_CPU_PORTABLE)
// swapcontext saves the signal mask with a system call, which makes it twenty times slower.
extern "C" __attribute__((visibility("hidden"))) void soldx_switch(void** from, void* to);
asm(R"(
  .pushsection .text
  .globl soldx_switch
  .hidden soldx_switch
soldx_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace soldx_cpu {

struct Context {
  void* stack_pointer;

  void start(char* stack, void (*entry)()) {
    void** top = reinterpret_cast<void**>(stack + Stacks::usable);
    top[-2] = reinterpret_cast<void*>(entry);
    stack_pointer = top - 8;  // below the six registers that soldx_switch pops
  }
  void switch_to(Context& next) { soldx_switch(&stack_pointer, next.stack_pointer); }
};

}  // namespace soldx_cpu
#else
#include <ucontext.h>

namespace soldx_cpu {

struct Context {
  ucontext_t state;

  void start(char* stack, void (*entry)()) {
    getcontext(&state);
    state.uc_stack.ss_sp = stack;
    state.uc_stack.ss_size = Stacks::usable;
    makecontext(&state, entry, 0);
  }
  void switch_to(Context& next) { swapcontext(&state, &next.state); }
};

}  // namespace soldx_cpu
#endif
