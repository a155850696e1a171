// What the kernels know of the machine's memory.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "base/tensor.h"

namespace cdist {

inline constexpr double kGiB = 1 << 30;

// In bytes. Larger results are refused, since MindSpore's attempt to allocate one would kill the process.
inline double PhysicalMemory() {
  static const double bytes = double(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE);
  return bytes;
}

// For a large output with scattered writes, where small pages cost many page faults and TLB misses.
inline void AskForHugePages(const Tensor& output) {
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t begin = RoundUp(uintptr_t(output.data), kHugePage);
  const uintptr_t end =
      (uintptr_t(output.data) + ElementCount(output.shape) * Info(output.dtype).size) / kHugePage * kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
}

}  // namespace cdist
