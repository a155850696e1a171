// What a result may not exceed. MindSpore would try to allocate it, and the process would be killed.
#pragma once

#include <unistd.h>

namespace cdist {

inline constexpr double kGiB = 1 << 30;

inline double PhysicalMemory() {
  static const double bytes = double(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE);
  return bytes;
}

}  // namespace cdist
