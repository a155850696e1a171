// Farthest-point sampling.
#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

struct Sampling {
  const Distances& job;  // Both its inputs are the rows.
  Filter filter;
  const int64_t* starts;  // The scalar side operand.
  int64_t k;
};

// Writes k picks for each batch entry.
template <Target>
void SampleFarthest(const Sampling& sampling, int64_t* picks);

}  // namespace cdist
