// The thread pool. It survives fork, and takes any number of concurrent callers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/tensor.h"

namespace cdist {

// The processors that this process may use, or OMP_NUM_THREADS if that is fewer. It includes the caller.
extern "C" [[gnu::visibility("default")]] int ThreadCount();

// Takes OMP_NUM_THREADS from Python, where a script may have set it after the process started.
extern "C" [[gnu::visibility("default")]] void LimitThreads(const char* setting);

// Calls body(begin, end) on ranges that cover [0, count), in the default float mode, and rethrows the first
// exception. `cycles` is a rough cost of one item: it sizes the ranges, and keeps small jobs on the caller.
// Inside a loop that the threads already share, it stays on the caller too.
void ParallelFor(int64_t count, double cycles, const std::function<void(int64_t, int64_t)>& body);

// Sets every byte to zero, in parallel.
void Clear(const Tensor& tensor);

// This thread's own instance of a set of buffers. It starts uninitialised, so unused parts take no memory.
template <typename Buffers>
Buffers& Scratch() {
  thread_local const std::unique_ptr<Buffers> buffers(new Buffers);
  return *buffers;
}

}  // namespace cdist
