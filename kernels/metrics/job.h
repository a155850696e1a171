// The arguments that every distance kernel takes.
//
// Kernels compute in double if x1 or y is float64, and otherwise in float. Derivatives have that dtype.
#pragma once

#include "kernels/metrics/metric.h"
#include "kernels/pairs/filter.h"
#include "kernels/runtime/target.h"

namespace cdist {

struct DistanceJob {
  Metric metric;
  Pairs pairs;
  Array x1, x2, y;
  bool normalises_x2 = false;  // x2 is not yet in unit rows: whatever reads it goes through UnitsOfX2.

  Rows X1Rows(const Origin& origin) const { return {x1, pairs.features, origin.x1, pairs.rows}; }
  Rows X2Rows(const Origin& origin) const { return {x2, pairs.features, origin.x2, pairs.x2_rows}; }

  bool InDouble() const { return x1.dtype == DType::kFloat64 || y.dtype == DType::kFloat64; }
};

// One array shaped as x1, and one as x2: their gradients, or their tangents.
struct InputArrays {
  Array first, second;
};

}  // namespace cdist
