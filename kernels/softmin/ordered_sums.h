// Deterministic sums that any partition of the backward pass may add to, such as the gradient of a bias.
//
// Each partition has private sums for only the runs of elements that it touches. They join the totals in the
// order of the partitions, as early as possible. So the thread count changes no bit, and few exist at a time.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

namespace cdist {

class OrderedSums {
 public:
  explicit OrderedSums(int64_t size) : totals_(size) {}

  // The partition's private sums for `count` elements from `first`, valid until it calls Run again.
  double* Run(int64_t partition, int64_t first, int64_t count) {
    const std::lock_guard lock(mutex_);
    std::vector<double>& run = waiting_[partition].runs[first];
    if (int64_t(run.size()) < count) run.resize(count);
    return run.data();
  }

  void EndPartition(int64_t partition) {
    const std::lock_guard lock(mutex_);
    waiting_[partition].has_ended = true;
    for (; waiting_[next_].has_ended; waiting_.erase(next_++)) {
      for (const auto& [first, run] : waiting_[next_].runs) {
        for (size_t i = 0; i < run.size(); ++i) totals_[first + i] += run[i];
      }
    }
  }

  // Complete once every partition has ended.
  const std::vector<double>& totals() const { return totals_; }

 private:
  struct Partition {
    std::map<int64_t, std::vector<double>> runs;  // Keyed by first element.
    bool has_ended = false;
  };

  std::vector<double> totals_;
  std::map<int64_t, Partition> waiting_;
  int64_t next_ = 0;
  std::mutex mutex_;
};

}  // namespace cdist
