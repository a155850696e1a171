#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// Writes y, in the layouts kAll and kAbove.
template <Target>
void Measure(const Distances& job);

}  // namespace cdist
