#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

struct NearestOptions {
  Filter filter;  // Never excludes self: see Search::k.
  bool excludes_self, is_largest;
  Radii radii;
};

// Writes y and the picks.
template <Target>
void FindNearest(const DistanceJob& job, const NearestOptions& options, int64_t* picks);

}  // namespace cdist
