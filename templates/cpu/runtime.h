// Runs each CUDA thread of a block as a fibre. A fibre runs until it waits, and the next is drawn
// at random, so a missing barrier gives a wrong answer and a divergent one an error.
#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <functional>
#include <mutex>
#include <random>
#include <string>
#include <thread>

namespace soldx_cpu {

constexpr unsigned max_shared_bytes = 228 * 1024, shared_canary = 4096;
constexpr char poison = char(0xff);  // a NaN in either precision

static std::string describe(Site site) {
  return std::string(site.file) + ":" + std::to_string(site.line);
}

struct Launch {
  Extent grid, block;
  unsigned blocks_per_cluster, shared_bytes, seed;
  void** arguments;
  const Entry* kernel;
};

static thread_local volatile bool stoppable;

struct Block;

struct Fibre : Thread {
  Block* block;
  Context context;
  Site site;
  bool finished;
  int votes;
  // Set while it waits in a warp collective.
  unsigned mask;
  void* request;
  Completion complete;
};

struct Barrier {
  std::vector<Fibre*> arrived;
  int votes = 0;
};

struct Warp {
  unsigned alive = 0, waiting = 0;
};

// What an OS thread keeps from one block to the next.
struct Workspace {
  Stacks stacks;
  struct alignas(1024) Shared {
    char bytes[max_shared_bytes + shared_canary];
  };
  std::vector<Shared> shared{1};
  Fibre* starting;
};
static thread_local Workspace workspace;

struct Block {
  const Launch* launch;
  Block* cluster;
  char *dynamic_shared, *static_anchor;
  std::vector<Fibre> fibres;
  std::vector<Fibre*> ready, at_cluster_barrier;
  std::vector<Warp> warps;
  Barrier barriers[2];
  Context scheduler;
  std::minstd_rand random;
  std::size_t running;
  std::string error;

  void start(const Launch& of, Block* first_in_cluster, long long number);
  void run();

  void wait(Fibre& self, Site site) {
    self.site = site;
    self.context.switch_to(scheduler);
  }

  // The fibre is abandoned, and the launch ends.
  void fail(Fibre& self, const std::string& reason, Site site) {
    error = reason + " at " + describe(site);
    wait(self, site);
  }

  // Completes the collective that `waiter` is in, if all its living lanes have arrived.
  void try_collective(Fibre& waiter) {
    Fibre* lanes = &waiter - waiter.lane;
    Warp& warp = warps[(lanes - fibres.data()) / 32];
    const unsigned members = waiter.mask & warp.alive;
    if ((warp.waiting & members) != members) return;
    void* requests[32] = {};
    for (int lane = 0; lane < 32; ++lane) {
      if (!(members >> lane & 1)) continue;
      if (lanes[lane].mask != waiter.mask || lanes[lane].complete != waiter.complete) return;
      requests[lane] = lanes[lane].request;
    }
    waiter.complete(requests);
    warp.waiting &= ~members;
    for (int lane = 0; lane < 32; ++lane)
      if (members >> lane & 1) ready.push_back(lanes + lane);
  }

  void finish(Fibre& self) {
    self.finished = true;
    --running;
    Warp& warp = warps[(&self - fibres.data()) / 32];
    warp.alive &= ~(1u << self.lane);
    for (int lane = 0; lane < 32; ++lane)
      if (warp.waiting >> lane & 1) try_collective((&self - self.lane)[lane]);
    self.context.switch_to(scheduler);
  }

  std::string deadlock() const {
    const auto stuck =
        std::find_if(fibres.begin(), fibres.end(), [](const Fibre& f) { return !f.finished; });
    const auto there = std::count_if(fibres.begin(), fibres.end(), [&](const Fibre& f) {
      return !f.finished && f.site.line == stuck->site.line;
    });
    return "divergent barrier: " + std::to_string(there) + " of " + std::to_string(fibres.size()) +
           " threads wait at " + describe(stuck->site) +
           " for others that have returned or wait elsewhere";
  }
};

static int barrier(Thread* thread, int id, int threads, bool vote, Site site) {
  Fibre& self = *static_cast<Fibre*>(thread);
  Block& block = *self.block;
  Barrier& meeting = block.barriers[id];
  if (!meeting.arrived.empty() && meeting.arrived[0]->site.line != site.line)
    block.fail(
        self,
        "divergent barrier: threads wait both at " + describe(meeting.arrived[0]->site) + " and",
        site);
  meeting.arrived.push_back(&self);
  meeting.votes += vote;
  if (meeting.arrived.size() == (threads ? std::size_t(threads) : block.fibres.size())) {
    for (Fibre* fibre : meeting.arrived) {
      fibre->votes = meeting.votes;
      block.ready.push_back(fibre);
    }
    meeting.arrived.clear();
    meeting.votes = 0;
  }
  block.wait(self, site);
  return self.votes;
}

static void cluster_barrier(Thread* thread, Site site) {
  Fibre& self = *static_cast<Fibre*>(thread);
  self.block->at_cluster_barrier.push_back(&self);
  self.block->wait(self, site);
}

static void collective(Thread* thread, unsigned mask, void* request, Completion complete,
                       Site site) {
  Fibre& self = *static_cast<Fibre*>(thread);
  Block& block = *self.block;
  if (!(mask >> self.lane & 1)) block.fail(self, "a lane is missing from its own mask", site);
  self.mask = mask;
  self.request = request;
  self.complete = complete;
  block.warps[(&self - block.fibres.data()) / 32].waiting |= 1u << self.lane;
  block.try_collective(self);
  block.wait(self, site);
}

static void* map_shared(Thread* thread, const void* own, int rank) {
  const Block &block = *static_cast<Fibre*>(thread)->block, &other = block.cluster[rank];
  const char* address = static_cast<const char*>(own);
  if (std::size_t(address - block.dynamic_shared) <= max_shared_bytes)
    return other.dynamic_shared + (address - block.dynamic_shared);
  return other.static_anchor + (address - block.static_anchor);
}

static void fail(Thread* thread, const char* reason, Site site) {
  Fibre& self = *static_cast<Fibre*>(thread);
  self.block->fail(self, reason, site);
}

constexpr Runtime runtime{barrier, cluster_barrier, collective, map_shared, fail};

static void fibre_main() {
  Fibre& self = *workspace.starting;
  self.block->launch->kernel->run_thread(&self, self.block->launch->arguments);
  self.block->finish(self);
}

void Block::start(const Launch& of, Block* first_in_cluster, long long number) {
  launch = &of;
  cluster = first_in_cluster;
  dynamic_shared = workspace.shared[0].bytes;
  static_anchor = of.kernel->static_anchor();
  std::memset(dynamic_shared, poison, of.shared_bytes + shared_canary);
  random.seed(unsigned(of.seed * 2654435761u + number * 40503u + 1));
  running = of.block.x * of.block.y * of.block.z;
  fibres.resize(running);
  warps.assign((running + 31) / 32, {});
  for (std::size_t rank = 0; rank < running; ++rank) {
    Fibre& fibre = fibres[rank];
    static_cast<Thread&>(fibre) = {position(rank, of.block),
                                   position(number, of.grid),
                                   of.block,
                                   of.grid,
                                   int(rank % 32),
                                   int(this - cluster),
                                   dynamic_shared,
                                   &runtime,
                                   &stoppable};
    fibre.block = this;
    fibre.finished = false;
    fibre.context.start(workspace.stacks.bottom(rank), fibre_main);
    warps[rank / 32].alive |= 1u << fibre.lane;
    ready.push_back(&fibre);
  }
}

// Runs until every fibre has finished or waits for the cluster, or until there is an error.
void Block::run() {
  ready.insert(ready.end(), at_cluster_barrier.begin(), at_cluster_barrier.end());
  at_cluster_barrier.clear();
  Fibre*& starting = workspace.starting;
  while (!ready.empty() && error.empty()) {
    std::swap(ready[random() % ready.size()], ready.back());
    starting = ready.back();
    ready.pop_back();
    scheduler.switch_to(starting->context);
  }
  if (!error.empty()) return;
  const char* canary = dynamic_shared + launch->shared_bytes;
  if (running > 0 && at_cluster_barrier.size() < fibres.size())
    error = deadlock();
  else if (std::count(canary, canary + shared_canary, poison) != shared_canary)
    error = "a write went past the " + std::to_string(launch->shared_bytes) +
            " bytes of dynamic shared memory";
}

// An OS thread that runs one job at a time while its caller waits. Each block of a cluster has one,
// and so its own static shared memory, but the blocks still take turns in a seeded order.
class Host {
  std::mutex mutex;
  std::condition_variable changed;
  std::function<void()> job;
  bool closing = false;
  std::thread thread{[this] {
    std::unique_lock lock(mutex);
    while (changed.wait(lock, [this] { return job || closing; }), job) {
      job();
      job = nullptr;
      changed.notify_all();
    }
  }};

 public:
  ~Host() {
    run([this] { closing = true; });
    thread.join();
  }

  void run(std::function<void()> next) {
    std::unique_lock lock(mutex);
    job = std::move(next);
    changed.notify_all();
    changed.wait(lock, [this] { return !job; });
  }
};

// Returns the first error, or nothing.
static std::string run_clusters(const Launch& launch, long long first, long long end) {
  const unsigned size = launch.blocks_per_cluster;
  std::vector<Block> blocks(size);
  std::vector<Host> hosts(size - 1);
  const auto on_thread_of = [&](unsigned rank, auto job) {
    const auto guarded = [&] {
      try {
        job(blocks[rank]);
      } catch (const std::bad_alloc&) {
        blocks[rank].error = "there is no memory for the fibres' stacks";
      }
    };
    if (rank == 0)
      guarded();
    else
      hosts[rank - 1].run(guarded);
  };
  std::vector<unsigned> order(size);
  for (long long cluster = first; cluster < end; ++cluster) {
    for (unsigned rank = 0; rank < size; ++rank) {
      order[rank] = rank;
      on_thread_of(
          rank, [&](Block& block) { block.start(launch, blocks.data(), cluster * size + rank); });
      if (!blocks[rank].error.empty()) return blocks[rank].error;
    }
    for (unsigned waiting = size; waiting > 0;) {
      std::shuffle(order.begin(), order.end(), blocks[0].random);
      waiting = 0;
      for (unsigned rank : order) {
        on_thread_of(rank, [](Block& block) { block.run(); });
        if (!blocks[rank].error.empty())
          return blocks[rank].error + ", in block " + std::to_string(cluster * size + rank);
        waiting += blocks[rank].running > 0;
      }
      if (waiting % size != 0)
        return "divergent barrier: some blocks of a cluster returned while others wait for them";
    }
  }
  return {};
}

}  // namespace soldx_cpu

// Runs clusters first to end - 1; without a cluster launch, each block is one. Leaves `error` empty
// on success.
extern "C" __attribute__((visibility("default"))) void soldx_run(const soldx_cpu::Launch* launch,
                                                                 long long first, long long end,
                                                                 char* error, int error_bytes) {
  if (launch->kernel->run_threads) {
    soldx_cpu::Thread self{{}, {}, launch->block, launch->grid};
    self.stoppable = &soldx_cpu::stoppable;
    const long long width = launch->block.x;
    return launch->kernel->run_threads(&self, launch->arguments, first * width, end * width);
  }
  try {
    std::snprintf(error, error_bytes, "%s", soldx_cpu::run_clusters(*launch, first, end).c_str());
  } catch (const std::exception& failure) {
    std::snprintf(error, error_bytes, "%s", failure.what());
  }
}
