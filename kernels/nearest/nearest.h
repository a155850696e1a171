#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// Which of a query's pairs nearest returns.
struct Wanted {
  Filter filter;  // Which leaves each query's own row in.
  bool excludes_self, is_largest;
  Radii radii;
};

// Writes y and the picks.
template <Target>
void FindNearest(const Distances& job, const Wanted& wanted, int64_t* picks);

}  // namespace cdist
