#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

struct BallOptions {
  Filter filter;
  Radii radii;
  bool pads_with_first;
};

// Writes y, the picks and a count for each query.
template <Target>
void FindInBalls(const DistanceJob& job, const BallOptions& balls, int64_t* picks, int64_t* counts);

}  // namespace cdist
