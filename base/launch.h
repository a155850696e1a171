// Lets Python sleep while a kernel runs.
//
// In PyNative mode MindSpore runs a kernel on another thread, and whoever needs its result spins. That takes
// half a core from the kernel, which on two cores is a third of its speed.
#pragma once

#include <cstdint>

namespace cdist {

// Alive while a kernel runs.
struct RunningKernel {
  RunningKernel();
  ~RunningKernel();
};

extern "C" [[gnu::visibility("default")]] uint32_t FinishedKernels();

// Sleeps until FinishedKernels() is no longer `seen`. It gives up if no kernel starts soon, so it cannot
// hang, and no result may rely on it.
extern "C" [[gnu::visibility("default")]] void SleepThroughKernel(uint32_t seen);

}  // namespace cdist
