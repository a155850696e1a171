#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

struct Balls {
  Filter filter;
  Radii radii;
  bool pads_with_first;
};

// Writes y, the picks and a count for each query.
template <Target>
void FindInBalls(const Distances& job, const Balls& balls, int64_t* picks, int64_t* counts);

}  // namespace cdist
