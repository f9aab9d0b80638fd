// Leaves a kernel from any instruction: when its launch is stopped, or when it faults. A kernel so
// needs no checks in its loops, and a mistake in it is an error and not the end of the process.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include <atomic>
#include <iterator>

namespace soldx_cpu {

// It is ignored by default, so one that arrives late does no harm.
constexpr int stop_signal = SIGURG;
constexpr int caught_signals[] = {stop_signal, SIGSEGV, SIGBUS, SIGFPE, SIGILL};

// The way out for one OS thread.
class Escape {
  sigjmp_buf target;
  const std::atomic<bool>* volatile stopping = nullptr;  // null outside `attempt`
  alignas(16) char handler_stack[1 << 17];               // since the kernel's may be full

  // A handler may not be the first to touch a thread_local, which allocates.
  static inline const pthread_key_t own = [] {
    pthread_key_t key;
    pthread_key_create(&key, nullptr);
    return key;
  }();
  static inline struct sigaction previous[std::size(caught_signals)];
  static inline int launches = 0;

  static void handle(int number, siginfo_t* info, void* context) {
    Escape* self = static_cast<Escape*>(pthread_getspecific(own));
    if (!self || !self->stopping) return pass_on(number, info, context);
    if (number == stop_signal && !(self->stoppable && *self->stopping)) return;
    self->signal = number;
    self->address = info->si_addr;
    siglongjmp(self->target, 1);
  }

  static void pass_on(int number, siginfo_t* info, void* context) {
    const struct sigaction* action = previous;
    while (caught_signals[action - previous] != number) ++action;
    if (action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN) {
      if (action->sa_flags & SA_SIGINFO) return action->sa_sigaction(number, info, context);
      return action->sa_handler(number);
    }
    if (number == stop_signal) return;
    sigaction(number, action, nullptr);
    raise(number);
  }

 public:
  volatile bool stoppable = false;  // see Thread
  // Why the last attempt failed.
  volatile int signal = 0;
  const void* volatile address = nullptr;

  // Makes it the calling thread's. It must outlive that thread.
  void adopt() {
    pthread_setspecific(own, this);
    stack_t stack{};
    stack.ss_sp = handler_stack;
    stack.ss_size = sizeof handler_stack;
    sigaltstack(&stack, nullptr);
    sigset_t caught;
    sigemptyset(&caught);
    for (int number : caught_signals) sigaddset(&caught, number);
    pthread_sigmask(SIG_UNBLOCK, &caught, nullptr);
  }

  // Returns whether `work` ran to its end. If not, its frames are dropped without destructors.
  template <class Work>
  bool attempt(const std::atomic<bool>& launch_is_stopping, Work work) {
    signal = 0;
    if (!sigsetjmp(target, 1)) {
      stopping = &launch_is_stopping;
      work();
    }
    stoppable = false;
    stopping = nullptr;
    return !signal;
  }

  // The process's handlers are ours only while a launch runs. The caller holds a lock.
  static void begin_launch() {
    if (launches++) return;
    struct sigaction ours{};
    ours.sa_sigaction = handle;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    for (std::size_t i = 0; i < std::size(caught_signals); ++i) {
      struct sigaction found;
      sigaction(caught_signals[i], &ours, &found);
      if (found.sa_sigaction != handle) previous[i] = found;
    }
  }

  static void end_launch() {
    if (--launches) return;
    for (std::size_t i = 0; i < std::size(caught_signals); ++i) {
      struct sigaction found;
      sigaction(caught_signals[i], &previous[i], &found);
      if (found.sa_sigaction != handle) sigaction(caught_signals[i], &found, nullptr);  // newer
    }
  }
};

}  // namespace soldx_cpu
