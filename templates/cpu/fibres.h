// Runs each CUDA thread of a block as a fibre. A fibre runs until it waits, and the next is drawn
// at random, so a missing barrier gives a wrong answer and a divergent one an error.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>

namespace soldx_cpu {

constexpr char poison = char(0xff);  // a NaN in either precision

static std::string describe(Site site) {
  return std::string(site.file) + ":" + std::to_string(site.line);
}

// Why the calling worker left a kernel early.
static std::string describe_escape() {
  const Escape& escape = Worker::here->escape;
  if (escape.signal == stop_signal) return "it was stopped";
  if (escape.signal == SIGFPE) return "an integer was divided by zero, or its quotient overflowed";
  if (escape.signal == SIGILL) return "an illegal instruction, as where a function lacks a return";
  if (Worker::here->stacks.is_guard(escape.address))
    return "a thread's local variables need more than " + std::to_string(Stacks::usable >> 10) +
           " KiB, and a GPU allows 512 KiB. Pass large arrays as arguments, and limit recursion. "
           "The stack overflowed";
  char address[32];
  std::snprintf(address, sizeof address, "0x%zx", std::size_t(escape.address));
  return std::string("an illegal memory access at address ") + address;
}

class Run;

// Python fills in all but the last two.
struct Launch {
  Extent grid, block;
  unsigned blocks_per_cluster, shared_bytes, seed, cores;
  void** arguments;
  const Entry* kernel;
  Run* run;
  char error[1024];
};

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

static thread_local Fibre* starting;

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
  void run(const std::atomic<bool>& stopping);

  void wait(Fibre& self, Site site) {
    self.site = site;
    self.context.switch_to(scheduler);
    *self.stoppable = true;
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

// Called on entry from a kernel: the runtime allocates, and so may not be stopped halfway.
static Fibre& entered(Thread* thread) {
  *thread->stoppable = false;
  return *static_cast<Fibre*>(thread);
}

static int barrier(Thread* thread, int id, int threads, bool vote, Site site) {
  Fibre& self = entered(thread);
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
  Fibre& self = entered(thread);
  self.block->at_cluster_barrier.push_back(&self);
  self.block->wait(self, site);
}

static void collective(Thread* thread, unsigned mask, void* request, Completion complete,
                       Site site) {
  Fibre& self = entered(thread);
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
  Fibre& self = entered(thread);
  self.block->fail(self, reason, site);
}

constexpr Runtime runtime{barrier, cluster_barrier, collective, map_shared, fail};

static void fibre_main() {
  Fibre& self = *starting;
  *self.stoppable = true;
  self.block->launch->kernel->run_thread(&self, self.block->launch->arguments);
  self.block->finish(entered(&self));
}

void Block::start(const Launch& of, Block* first_in_cluster, long long number) {
  launch = &of;
  cluster = first_in_cluster;
  Worker& worker = *Worker::here;
  dynamic_shared = worker.dynamic_shared;
  static_anchor = of.kernel->static_anchor();
  std::memset(dynamic_shared, poison, of.shared_bytes + shared_canary);
  random.seed(unsigned(of.seed * 2654435761u + number * 40503u + 1));
  running = of.block.x * of.block.y * of.block.z;
  fibres.resize(running);
  warps.assign((running + 31) / 32, {});
  for (std::size_t rank = 0; rank < running; ++rank) {
    Fibre& fibre = fibres[rank];
    static_cast<Thread&>(fibre) = {
        position(rank, of.block), position(number, of.grid), of.block,       of.grid,
        int(rank % 32),           int(this - cluster),       dynamic_shared, &runtime,
        &worker.escape.stoppable};
    fibre.block = this;
    fibre.finished = false;
    fibre.context.start(worker.stacks.bottom(rank), fibre_main);
    warps[rank / 32].alive |= 1u << fibre.lane;
    ready.push_back(&fibre);
  }
}

// Runs until every fibre has finished or waits for the cluster, or until there is an error.
void Block::run(const std::atomic<bool>& stopping) {
  ready.insert(ready.end(), at_cluster_barrier.begin(), at_cluster_barrier.end());
  at_cluster_barrier.clear();
  const auto take_turns = [&, &next = starting] {
    while (!ready.empty() && error.empty() && !stopping) {
      std::swap(ready[random() % ready.size()], ready.back());
      next = ready.back();
      ready.pop_back();
      scheduler.switch_to(next->context);
    }
  };
  if (!Worker::here->escape.attempt(stopping, take_turns)) error = describe_escape();
  if (stopping) error = "it was stopped";
  if (!error.empty()) return;
  const char* canary = dynamic_shared + launch->shared_bytes;
  if (running > 0 && at_cluster_barrier.size() < fibres.size())
    error = deadlock();
  else if (std::count(canary, canary + shared_canary, poison) != shared_canary)
    error = "a write went past the " + std::to_string(launch->shared_bytes) +
            " bytes of dynamic shared memory";
}

// Runs one cluster after another. Each block has a worker, and so its own static shared memory, but
// the blocks still take turns in a seeded order.
class Cluster {
  const Launch& launch;
  const std::atomic<bool>& stopping;
  const std::vector<Worker*>& others;  // the first block's is the calling worker
  std::vector<Block> blocks;
  std::vector<unsigned> order;

  template <class Job>
  void on_worker_of(unsigned rank, Job job) {
    const auto guarded = [&] {
      try {
        job(blocks[rank]);
      } catch (const std::bad_alloc&) {
        blocks[rank].error = "there is no memory for the fibres' stacks";
      }
    };
    if (rank == 0) return guarded();
    others[rank - 1]->begin(guarded);
    others[rank - 1]->wait();
  }

 public:
  Cluster(const Launch& launch, const std::atomic<bool>& stopping,
          const std::vector<Worker*>& others)
      : launch(launch),
        stopping(stopping),
        others(others),
        blocks(others.size() + 1),
        order(blocks.size()) {}

  // Returns the first error, or nothing. After an error it must not run again.
  std::string run(long long number) {
    const unsigned size = blocks.size();
    for (unsigned rank = 0; rank < size; ++rank) {
      order[rank] = rank;
      on_worker_of(rank,
                   [&](Block& block) { block.start(launch, blocks.data(), number * size + rank); });
      if (!blocks[rank].error.empty()) return blocks[rank].error;
    }
    for (unsigned waiting = size; waiting > 0;) {
      std::shuffle(order.begin(), order.end(), blocks[0].random);
      waiting = 0;
      for (unsigned rank : order) {
        on_worker_of(rank, [&](Block& block) { block.run(stopping); });
        if (!blocks[rank].error.empty())
          return blocks[rank].error + ", in block " + std::to_string(number * size + rank);
        waiting += blocks[rank].running > 0;
      }
      if (waiting % size != 0)
        return "divergent barrier: some blocks of a cluster returned while others wait for them";
    }
    return {};
  }
};

}  // namespace soldx_cpu
