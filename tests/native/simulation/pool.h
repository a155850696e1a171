#pragma once

#include "kernels/runtime/pool.h"

namespace cdist {

// The time that the call would take on that many threads. Outside this, the simulated pool claims 32.
double SimulatedSeconds(int thread_count, const std::function<void()>& call);

}  // namespace cdist
