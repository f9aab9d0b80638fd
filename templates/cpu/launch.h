// Deals a grid to workers, and the functions by which Python runs a launch.
#include <chrono>

namespace soldx_cpu {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A launch in progress. Its units are threads if those never meet, and otherwise clusters; without
// a cluster launch, each block is one.
class Run {
  // Each fibre takes two of the 65,530 mappings that Linux allows a process.
  static constexpr long long most_fibres = 16384;

  const Launch launch;
  long long units, most_working;
  std::atomic<long long> next_unit{0};
  std::atomic<bool> stopping{false};

  std::mutex mutex;  // for all below
  std::condition_variable ended;
  std::vector<std::unique_ptr<Worker>> workers;
  long long working = 0, failed_unit = 0;
  std::string error;

  Worker& hire() {
    workers.push_back(pool.take());
    return *workers.back();
  }

  // No more units begin. Of several errors the earliest unit's is kept, whatever the timing.
  void fail(long long unit, const std::string& reason) {
    next_unit = units;
    const std::lock_guard lock(mutex);
    if (error.empty() || unit < failed_unit) failed_unit = unit, error = reason;
  }

  // Takes as many at a time as last about 100 microseconds.
  void run_threads() {
    Escape& escape = Worker::here->escape;
    Thread self{{}, {}, launch.block, launch.grid};
    self.stoppable = &escape.stoppable;
    launch.kernel->static_anchor();  // allocates the kernel's thread-local memory
    for (long long count = 1, first; (first = next_unit.fetch_add(count)) < units;) {
      const auto began = Clock::now();
      const auto some = [&] {
        escape.stoppable = true;
        launch.kernel->run_threads(&self, launch.arguments, first, std::min(first + count, units));
      };
      if (!escape.attempt(stopping, some)) return fail(first, describe_escape());
      count = Clock::now() - began < 100us ? 2 * count : (count + 1) / 2;
    }
  }

  void run_clusters() {
    std::vector<Worker*> others;
    for (const std::lock_guard lock(mutex); others.size() + 1 < launch.blocks_per_cluster;)
      others.push_back(&hire());
    Cluster cluster(launch, stopping, others);
    for (long long number; (number = next_unit++) < units;)
      if (const std::string reason = cluster.run(number); !reason.empty())
        return fail(number, reason);
  }

  void work() {
    try {
      launch.kernel->run_threads ? run_threads() : run_clusters();
    } catch (const std::exception& failure) {
      fail(units, failure.what());
    }
    const std::lock_guard lock(mutex);
    if (--working == 0) ended.notify_all();
  }

  bool can_use_more() const { return working < most_working && next_unit < units; }

  // Doubles the workers. A launch so gets cores by the time that it takes, whatever its shape.
  void add_workers() {
    try {
      for (const long long wanted = std::max(1ll, 2 * working); working < wanted && can_use_more();
           ++working)
        hire().begin([this] { work(); });
    } catch (const std::exception& failure) {
      most_working = working;
      if (!working) error = failure.what();
    }
  }

 public:
  explicit Run(const Launch& of) : launch(of) {
    const long long blocks = 1ll * of.grid.x * of.grid.y * of.grid.z,
                    threads = of.block.x * of.block.y * of.block.z,
                    room = std::max(1ll, most_fibres / (threads * of.blocks_per_cluster));
    units = of.kernel->run_threads ? blocks * threads : blocks / of.blocks_per_cluster;
    most_working = std::min<long long>(of.cores, of.kernel->run_threads ? units : room);
    const std::lock_guard lock(pool.mutex);
    Escape::begin_launch();
  }

  // Returns within about 50 ms, with whether the launch has ended.
  bool advance() {
    std::unique_lock lock(mutex);
    const auto has_ended = [this] { return working == 0; };
    while (can_use_more()) {
      add_workers();
      if (ended.wait_for(lock, 500us, has_ended)) return true;
    }
    return ended.wait_for(lock, 50ms, has_ended);
  }

  // Stops what still runs. Returns the first error, or nothing.
  std::string finish() {
    std::unique_lock lock(mutex);
    stopping = true;
    next_unit = units;
    while (working > 0) {
      for (const auto& worker : workers) worker->interrupt();
      ended.wait_for(lock, 1ms);
    }
    // After an error, stacks may hold much memory.
    for (; !workers.empty(); workers.pop_back())
      if (error.empty()) pool.give_back(std::move(workers.back()));
    const std::lock_guard signals(pool.mutex);
    Escape::end_launch();
    return error;
  }
};

}  // namespace soldx_cpu

#pragma GCC visibility push(default)
extern "C" {

// Begins the launch, or waits a moment longer for it. Returns whether it has ended.
int soldx_advance(soldx_cpu::Launch* launch) {
  if (!launch->run) launch->run = new soldx_cpu::Run(*launch);
  return launch->run->advance();
}

// Must follow, whether it has ended or not. No thread is in the kernel afterwards.
void soldx_finish(soldx_cpu::Launch* launch) {
  if (!launch->run) return;
  std::snprintf(launch->error, sizeof launch->error, "%s", launch->run->finish().c_str());
  delete launch->run;
}
}
#pragma GCC visibility pop
