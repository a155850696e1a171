// Lets Python sleep while a kernel runs.
//
// In PyNative mode MindSpore runs a kernel on another thread, while the thread that needs the result spins.
// Spinning takes half a core from the kernel, which on two cores is a third of its speed.
#pragma once

#include <cstdint>

namespace cdist {

// Counts a kernel as running for the lifetime of this object.
struct RunningKernel {
  RunningKernel();
  ~RunningKernel();
};

extern "C" [[gnu::visibility("default")]] uint32_t FinishedKernels();

// Sleeps until FinishedKernels() differs from `seen`. The wait times out if no kernel starts soon, so a
// return does not prove that a result is ready.
extern "C" [[gnu::visibility("default")]] void SleepThroughKernel(uint32_t seen);

}  // namespace cdist
