#include "base/launch.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <ctime>

namespace cdist {
namespace {

// A futex rather than a condition variable, whose mutex a fork could leave locked.
std::atomic<uint32_t> finished, running;

}  // namespace

RunningKernel::RunningKernel() { ++running; }

RunningKernel::~RunningKernel() {
  ++finished;
  --running;
  syscall(SYS_futex, &finished, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr);
}

uint32_t FinishedKernels() { return finished; }

void SleepThroughKernel(uint32_t seen) {
  constexpr timespec kPatience{0, 50'000'000};
  do {
    syscall(SYS_futex, &finished, FUTEX_WAIT_PRIVATE, seen, &kPatience);
  } while (finished == seen && running > 0);
}

}  // namespace cdist
