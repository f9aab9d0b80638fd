// The OS threads that run kernels. Python's own threads only wait, and so can answer Ctrl-C.
#include <cfenv>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>

namespace soldx_cpu {

constexpr unsigned max_shared_bytes = 228 * 1024, shared_canary = 4096;

// An OS thread that runs one job at a time, and what it keeps from one block to the next.
class Worker {
  static constexpr std::size_t stack_bytes = 64 << 20, guard_bytes = 1 << 16;
  std::mutex mutex;
  std::condition_variable changed;
  std::function<void()> job;
  bool closing = false;
  pthread_t thread;

  static void* serve(void* worker) {
    Worker& self = *(here = static_cast<Worker*>(worker));
    self.escape.adopt();
    std::fesetenv(FE_DFL_ENV);  // its maker may have chosen to flush subnormals
    std::unique_lock lock(self.mutex);
    while (self.changed.wait(lock, [&] { return self.job || self.closing; }), self.job) {
      lock.unlock();
      self.job();
      lock.lock();
      self.job = nullptr;
      self.changed.notify_all();
    }
    return nullptr;
  }

 public:
  static inline thread_local Worker* here;

  Escape escape;
  Stacks stacks;
  alignas(1024) char dynamic_shared[max_shared_bytes + shared_canary];

  Worker() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_attr_setguardsize(&attributes, guard_bytes);
    const bool failed = pthread_create(&thread, &attributes, serve, this);
    pthread_attr_destroy(&attributes);
    if (failed) throw std::runtime_error("the system allows no more threads");
  }

  ~Worker() {
    begin([this] { closing = true; });
    pthread_join(thread, nullptr);
  }

  void wait() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return !job; });
  }

  // `next` must not throw.
  void begin(std::function<void()> next) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return !job; });
    job = std::move(next);
    lock.unlock();
    changed.notify_all();
  }

  // Has no effect unless it is in a kernel's own code just then, and that launch is stopping.
  void interrupt() { pthread_kill(thread, stop_signal); }
};

// Keeps a few idle workers, since to start one and map its stacks takes longer than a small launch.
class Pool {
  static constexpr std::size_t most_idle = 8;
  std::vector<std::unique_ptr<Worker>> idle;

 public:
  std::mutex mutex;

  // A child has none of its parent's threads.
  void before_fork() {
    mutex.lock();
    idle.clear();
  }

  std::unique_ptr<Worker> take() {
    const std::lock_guard lock(mutex);
    if (idle.empty()) return std::make_unique<Worker>();
    auto worker = std::move(idle.back());
    idle.pop_back();
    return worker;
  }

  void give_back(std::unique_ptr<Worker> worker) {
    const std::lock_guard lock(mutex);
    if (idle.size() < most_idle) idle.push_back(std::move(worker));
  }
};

// It is never destroyed, as a launch may still be running when the process exits.
static Pool& pool = *new Pool;
static const int forks_are_watched = pthread_atfork(
    [] { pool.before_fork(); }, [] { pool.mutex.unlock(); }, [] { pool.mutex.unlock(); });

}  // namespace soldx_cpu
