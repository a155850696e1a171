#include "kernels/runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/float_mode.h"

namespace cdist {
namespace {

struct Job {
  static inline thread_local const Job* current = nullptr;

  const std::function<void(int64_t, int64_t)>& body;
  const int64_t count, step;
  const Job* const parent = current;  // The shared loop that this one is nested in, if any.
  const int threads = ThreadCount();
  const int caller_cpu = parent != nullptr ? parent->caller_cpu : sched_getcpu();
  std::atomic<int64_t> next{0};
  std::exception_ptr error{};
  int helpers = 0;  // Guarded by the pool's mutex.

  bool IsNestedIn(const Job& outer) const {
    return parent != nullptr && (parent == &outer || parent->IsNestedIn(outer));
  }

  void Work() {
    const FloatMode mode(Denormals::kKeep);
    const Job* const outer = std::exchange(current, this);
    try {
      for (int64_t begin; (begin = next.fetch_add(step)) < count;) body(begin, std::min(begin + step, count));
    } catch (...) {
      // Only the first thread to fail sees a value below kFailed.
      constexpr int64_t kFailed = INT64_MAX / 2;
      if (next.exchange(kFailed) < kFailed) error = std::current_exception();
    }
    current = outer;
  }
};

// The process's affinity, because MindSpore may have pinned the calling thread to one core.
cpu_set_t ProcessAffinity() {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  sched_getaffinity(getpid(), sizeof cpus, &cpus);
  return cpus;
}

// OMP_NUM_THREADS as the process inherited it, or 0. getenv would see the value that MindSpore sets itself.
int InheritedLimit() {
  const std::string prefix = "OMP_NUM_THREADS=";
  std::ifstream environment("/proc/self/environ");
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (entry.rfind(prefix, 0) == 0) return std::atoi(entry.c_str() + prefix.size());
  }
  return 0;
}

std::atomic<int> thread_limit = InheritedLimit();

// A condition variable that spins before it sleeps: waking a thread takes tens of microseconds, and a
// kernel's steps follow each other faster than that.
struct Signal {
  std::atomic<uint64_t> count{0};  // Changes under the pool's mutex.
  std::condition_variable sleepers;

  void Await(std::unique_lock<std::mutex>& lock) {
    const uint64_t seen = count;
    lock.unlock();
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    while (count == seen && std::chrono::steady_clock::now() < deadline) {
    }
    lock.lock();
    if (count == seen) sleepers.wait(lock);
  }
};

class Pool {
 public:
  // The pool is never destroyed: its threads sleep until the process ends.
  static Pool& Get() {
    static std::atomic<Pool*> current;
    // A forked child has no workers, and perhaps a locked mutex, so it gets a new pool.
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
    Pool* pool = current;
    if (pool != nullptr) return *pool;
    Pool* fresh = new Pool;
    if (current.compare_exchange_strong(pool, fresh)) return *fresh;
    delete fresh;
    return *pool;
  }

  void Run(Job& job) {
    const int wanted = std::min<int64_t>(job.threads - 1, (job.count - 1) / job.step);
    std::unique_lock lock(mutex_);
    jobs_.push_back(&job);
    ++for_workers_.count, ++for_owners_.count, helpers_wanted_ += wanted;
    if (StartWorkers(std::min(job.threads - 1, helpers_wanted_)) || job.parent == nullptr)
      KeepWorkersOff(job.caller_cpu);
    lock.unlock();
    for (int i = 0; i < wanted; ++i) for_workers_.sleepers.notify_one();
    if (job.parent != nullptr) for_owners_.sleepers.notify_all();
    job.Work();
    lock.lock();
    Withdraw(job);
    // Only loops nested in this one are safe to help: another's ranges could reuse a Scratch that is in use.
    while (job.helpers > 0) {
      const auto nested =
          std::find_if(jobs_.begin(), jobs_.end(), [&](Job* j) { return j->IsNestedIn(job); });
      nested != jobs_.end() ? Help(**nested, lock) : for_owners_.Await(lock);
    }
    helpers_wanted_ -= wanted;
  }

 private:
  // Returns whether it started any.
  bool StartWorkers(int wanted) {
    if (int(workers_.size()) >= wanted) return false;
    CPU_ZERO(&worker_cpus_);
    try {
      while (int(workers_.size()) < wanted) workers_.emplace_back(&Pool::Serve, this);
    } catch (const std::system_error&) {
      // A container may forbid more threads. The existing ones do this job, and the next job tries again.
    }
    return true;
  }

  void Serve() {
    pthread_setname_np(pthread_self(), "mindspore-cdist");
    std::unique_lock lock(mutex_);
    for (;;) jobs_.empty() ? for_workers_.Await(lock) : Help(*jobs_.front(), lock);
  }

  void Help(Job& job, std::unique_lock<std::mutex>& lock) {
    ++job.helpers;
    lock.unlock();
    job.Work();
    lock.lock();
    Withdraw(job);
    if (--job.helpers == 0) ++for_owners_.count, for_owners_.sleepers.notify_all();
  }

  // Linux tends to wake a thread on its waker's core, where the worker would wait behind the caller.
  void KeepWorkersOff(int cpu) {
    cpu_set_t cpus = ProcessAffinity();
    if (CPU_COUNT(&cpus) > 1) CPU_CLR(cpu, &cpus);
    if (CPU_EQUAL(&cpus, &worker_cpus_)) return;
    worker_cpus_ = cpus;
    for (std::thread& worker : workers_) pthread_setaffinity_np(worker.native_handle(), sizeof cpus, &cpus);
  }

  void Withdraw(Job& job) { jobs_.erase(std::remove(jobs_.begin(), jobs_.end(), &job), jobs_.end()); }

  std::vector<std::thread> workers_;
  cpu_set_t worker_cpus_{};
  int helpers_wanted_ = 0;  // By all running jobs together.
  std::mutex mutex_;
  Signal for_workers_, for_owners_;  // A job was posted. For owners, also that one lost its last helper.
  std::vector<Job*> jobs_;           // Jobs that may have ranges left.
};

}  // namespace

int ThreadCount() {
  if (Job::current != nullptr) return Job::current->threads;  // Saves two system calls.
  const cpu_set_t cpus = ProcessAffinity();
  const int count = std::max(CPU_COUNT(&cpus), 1), limit = thread_limit;
  return limit > 0 ? std::min(count, limit) : count;
}

void LimitThreads(const char* setting) { thread_limit = std::atoi(setting); }

void ParallelFor(int64_t count, double cycles, const std::function<void(int64_t, int64_t)>& body) {
  const int64_t step = RangeLength(cycles);
  if (count <= step) {
    const FloatMode mode(Denormals::kKeep);
    return count > 0 ? body(0, count) : void();
  }
  Job job{body, count, step};
  job.threads == 1 ? job.Work() : Pool::Get().Run(job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace cdist
