// The thread pool, which survives fork and serves any number of concurrent callers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/tensor.h"

namespace cdist {

// The processors that this process may use, or OMP_NUM_THREADS if fewer. The caller counts as a thread.
extern "C" [[gnu::visibility("default")]] int ThreadCount();

// Takes OMP_NUM_THREADS from Python, where a script may have set it after the process started.
extern "C" [[gnu::visibility("default")]] void LimitThreads(const char* setting);

// The items in one range of a loop. Ranges are short because MindSpore's own threads spin on the same cores,
// and may stall any worker.
inline int64_t RangeLength(double cycles) { return std::max(100'000 / std::max(cycles, 0.01), 1.0); }

// Calls body(begin, end) on ranges that cover [0, count), in the default float mode, and rethrows the first
// exception. `cycles` is a rough cost of one item, which sizes the ranges. A small loop runs on the caller.
// Loops may nest: threads that find no range left in the outer loop help with the inner ones.
void ParallelFor(int64_t count, double cycles, const std::function<void(int64_t, int64_t)>& body);

// Sets every byte to zero, in parallel.
inline void Clear(const Tensor& tensor) {
  constexpr double kCyclesPerByte = 0.2;
  ParallelFor(ElementCount(tensor.shape) * Info(tensor.dtype).size, kCyclesPerByte,
              [&](int64_t begin, int64_t end) { std::memset(tensor.As<char>() + begin, 0, end - begin); });
}

template <typename T>
struct DefaultInitAllocator : std::allocator<T> {
  template <typename U>
  struct rebind {
    using other = DefaultInitAllocator<U>;
  };

  template <typename U, typename... Arguments>
  void construct(U* place, Arguments&&... arguments) {
    if constexpr (sizeof...(arguments) == 0) new (place) U;
    if constexpr (sizeof...(arguments) > 0) new (place) U(std::forward<Arguments>(arguments)...);
  }
};

// A vector that a parallel loop will fill. Zeroing it first would touch every page on one thread.
template <typename T>
using RawVector = std::vector<T, DefaultInitAllocator<T>>;

// The largest of(i), and at least 0, in parallel.
template <typename Of>
double ParallelMax(int64_t count, double cycles, Of of) {
  std::mutex mutex;
  double largest = 0;
  ParallelFor(count, cycles, [&](int64_t begin, int64_t end) {
    double own = 0;
    for (int64_t i = begin; i < end; ++i) own = std::max<double>(own, of(i));
    const std::lock_guard lock(mutex);
    largest = std::max(largest, own);
  });
  return largest;
}

// This thread's own instance of a type, left uninitialised so that untouched pages take no memory.
template <typename Buffers>
Buffers& Scratch() {
  thread_local const std::unique_ptr<Buffers> buffers(new Buffers);
  return *buffers;
}

}  // namespace cdist
