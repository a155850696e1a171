#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// Writes y, in the layouts kAll and kAbove.
template <Target>
void Measure(const DistanceJob& job);

}  // namespace cdist
