// Stands in for kernels/runtime/pool.cc, to show how a call would scale on more cores than this machine has.
//
// The caller runs every range, and records its time and what it had to wait for. Those tasks are then dealt
// to imagined threads. That counts serial work and imbalance, but not bandwidth, locks or shared caches, so a
// speed-up is an upper bound.
#include "tests/native/simulation/pool.h"

#include <time.h>

#include <queue>
#include <vector>

#include "base/float_mode.h"

namespace cdist {
namespace {

constexpr double kSecondsToWake = 5e-6;

// Serial work: a range, or a part of one before or after a nested loop.
struct Task {
  double seconds = 0, ready = 0;
  int waits = 0;  // Unfinished tasks that must end first.
  std::vector<size_t> successors;
};

double CpuSeconds() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

struct Recording {
  const int threads;
  std::vector<Task> tasks{1};
  size_t current = 0;
  double started = CpuSeconds();

  size_t Add() { return tasks.emplace_back(), tasks.size() - 1; }
  void Order(size_t first, size_t second) {
    tasks[first].successors.push_back(second), ++tasks[second].waits;
  }
  void Start(size_t task) { current = task, started = CpuSeconds(); }
  size_t Stop() { return tasks[current].seconds = CpuSeconds() - started, current; }

  // List scheduling: the task that is ready first goes to the thread that is free first.
  double Makespan() {
    using Ready = std::pair<double, size_t>;
    std::priority_queue<Ready, std::vector<Ready>, std::greater<Ready>> queue;
    std::vector<double> free(threads);
    for (queue.push({0, 0}); !queue.empty();) {
      const Task& task = tasks[queue.top().second];
      queue.pop();
      double& end = *std::min_element(free.begin(), free.end());
      end = std::max(end, task.ready) + task.seconds;
      for (size_t index : task.successors) {
        Task& next = tasks[index];
        next.ready = std::max(next.ready, end + (task.successors.size() > 1) * kSecondsToWake);
        if (--next.waits == 0) queue.push({next.ready, index});
      }
    }
    return *std::max_element(free.begin(), free.end());
  }
};

thread_local Recording* recording = nullptr;

}  // namespace

double SimulatedSeconds(int thread_count, const std::function<void()>& call) {
  Recording own{thread_count};
  recording = &own;
  call();
  recording = nullptr;
  own.Stop();
  return own.Makespan();
}

int ThreadCount() { return recording != nullptr ? recording->threads : 32; }
void LimitThreads(const char*) {}

void ParallelFor(int64_t count, double cycles, const std::function<void(int64_t, int64_t)>& body) {
  const FloatMode mode(Denormals::kKeep);
  const int64_t step = RangeLength(cycles);
  if (count <= step || recording == nullptr || recording->threads == 1) {
    for (int64_t begin = 0; begin < count; begin += step) body(begin, std::min(begin + step, count));
    return;
  }
  const size_t fork = recording->Stop(), join = recording->Add();
  for (int64_t begin = 0; begin < count; begin += step) {
    const size_t range = recording->Add();
    recording->Order(fork, range), recording->Start(range);
    body(begin, std::min(begin + step, count));
    recording->Order(recording->Stop(), join);
  }
  recording->Start(join);
}

}  // namespace cdist
