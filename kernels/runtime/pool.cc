#include "kernels/runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/float_mode.h"

namespace cdist {
namespace {

// Ranges are short because MindSpore's own threads spin on the same cores, and may stall any worker.
constexpr double kRangeCycles = 100'000;

// Waking a thread takes tens of microseconds, and a kernel's steps follow each other faster than that.
template <typename Condition>
void SpinBrieflyUntil(Condition is_met) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!is_met() && std::chrono::steady_clock::now() < deadline) {
  }
}

thread_local bool is_sharing_a_job = false;

struct Job {
  const std::function<void(int64_t, int64_t)>& body;
  const int64_t count, step;
  std::atomic<int64_t> next{0};
  std::exception_ptr error{};
  std::atomic<int> helpers{0};  // Changes under the pool's mutex.

  void Work() {
    const FloatMode mode(Denormals::kKeep);
    try {
      for (int64_t begin; (begin = next.fetch_add(step)) < count;) body(begin, std::min(begin + step, count));
    } catch (...) {
      // Only the first thread to fail sees a value below kFailed.
      constexpr int64_t kFailed = INT64_MAX / 2;
      if (next.exchange(kFailed) < kFailed) error = std::current_exception();
    }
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
    const int wanted = std::min<int64_t>(ThreadCount() - 1, (job.count - 1) / job.step);
    std::unique_lock lock(mutex_);
    StartWorkers(wanted);
    KeepWorkersOff(sched_getcpu());
    jobs_.push_back(&job);
    ++posted_;
    lock.unlock();
    for (int i = 0; i < wanted; ++i) job_posted_.notify_one();
    is_sharing_a_job = true;
    job.Work();
    is_sharing_a_job = false;
    SpinBrieflyUntil([&] { return job.helpers == 0; });
    lock.lock();
    Withdraw(job);
    helper_left_.wait(lock, [&] { return job.helpers == 0; });
  }

 private:
  void StartWorkers(int wanted) {
    try {
      while (int(workers_.size()) < wanted) {
        workers_.emplace_back(&Pool::Serve, this);
        CPU_ZERO(&worker_cpus_);
      }
    } catch (const std::system_error&) {
      // A container may forbid more threads. The existing ones do this job, and the next job tries again.
    }
  }

  void Serve() {
    pthread_setname_np(pthread_self(), "mindspore-cdist");
    is_sharing_a_job = true;
    std::unique_lock lock(mutex_);
    for (;;) {
      job_posted_.wait(lock, [&] { return !jobs_.empty(); });
      Job& job = *jobs_.front();
      ++job.helpers;
      lock.unlock();
      job.Work();
      lock.lock();
      Withdraw(job);
      if (--job.helpers == 0) helper_left_.notify_all();
      if (!jobs_.empty()) continue;
      const uint64_t seen = posted_;
      lock.unlock();
      SpinBrieflyUntil([&] { return posted_ != seen; });
      lock.lock();
    }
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
  std::atomic<uint64_t> posted_{0};
  std::mutex mutex_;
  std::condition_variable job_posted_, helper_left_;
  std::vector<Job*> jobs_;  // Jobs that may have ranges left.
};

}  // namespace

int ThreadCount() {
  const cpu_set_t cpus = ProcessAffinity();
  const int count = std::max(CPU_COUNT(&cpus), 1), limit = thread_limit;
  return limit > 0 ? std::min(count, limit) : count;
}

void LimitThreads(const char* setting) { thread_limit = std::atoi(setting); }

void ParallelFor(int64_t count, double cycles, const std::function<void(int64_t, int64_t)>& body) {
  Job job{body, count, int64_t(std::max(kRangeCycles / std::max(cycles, 0.01), 1.0))};
  if (count <= job.step || is_sharing_a_job || ThreadCount() == 1) {
    job.Work();
  } else {
    Pool::Get().Run(job);
  }
  if (job.error) std::rethrow_exception(job.error);
}

void Clear(const Tensor& tensor) {
  constexpr double kCyclesPerByte = 0.2;
  ParallelFor(ElementCount(tensor.shape) * Info(tensor.dtype).size, kCyclesPerByte,
              [&](int64_t begin, int64_t end) { std::memset(tensor.As<char>() + begin, 0, end - begin); });
}

}  // namespace cdist
