#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

struct Sampling {
  const DistanceJob& job;  // x1 and x2 are the same rows.
  Filter filter;
  const int64_t* starts;  // Indexed as the side operand kScalar.
  int64_t k;
};

// Writes k picks for each batch entry.
template <Target>
void SampleFarthest(const Sampling& sampling, int64_t* picks);

}  // namespace cdist
