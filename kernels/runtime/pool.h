// The thread pool, which survives fork and serves any number of concurrent callers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/tensor.h"

namespace cdist {

// The processors that this process may use, or OMP_NUM_THREADS if fewer. The caller counts as a thread.
extern "C" [[gnu::visibility("default")]] int ThreadCount();

// Takes OMP_NUM_THREADS from Python, where a script may have set it after the process started.
extern "C" [[gnu::visibility("default")]] void LimitThreads(const char* setting);

// Calls body(begin, end) on ranges that cover [0, count), in the default float mode, and rethrows the first
// exception. `cycles` is a rough cost of one item, which sizes the ranges. Small loops, and loops nested in a
// parallel one, run on the caller.
void ParallelFor(int64_t count, double cycles, const std::function<void(int64_t, int64_t)>& body);

// Sets every byte to zero, in parallel.
void Clear(const Tensor& tensor);

// This thread's own instance of a type, left uninitialised so that untouched pages take no memory.
template <typename Buffers>
Buffers& Scratch() {
  thread_local const std::unique_ptr<Buffers> buffers(new Buffers);
  return *buffers;
}

}  // namespace cdist
