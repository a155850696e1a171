// The distance kernels. docs/design.md explains how they fit together.
//
// They compute in double if x1 or y is float64, and otherwise in float. Derivatives are written in that type.
#pragma once

#include "kernels/filter.h"
#include "kernels/metric.h"
#include "kernels/target.h"

namespace cdist {

struct Distances {
  Metric metric;
  Pairs pairs;
  Array x1, x2, y;
  bool normalises_x2 = false;  // The metric measures unit rows, and x2's are made so a block at a time.

  bool InDouble() const { return x1.dtype == DType::kFloat64 || y.dtype == DType::kFloat64; }
};

// One array shaped as x1, and one as x2: their gradients, or their tangents.
struct InputArrays {
  Array first, second;
};

// Which of a query's pairs nearest returns.
struct Wanted {
  Filter filter;  // Which leaves each query's own row in.
  bool excludes_self, is_largest;
  const double* radii;  // The scalar side operand. NaN sets no limit.
};

// Writes y, in the layouts kAll and kAbove.
template <Target>
void Measure(const Distances& job);

// Writes y and the picks.
template <Target>
void FindNearest(const Distances& job, const Wanted& wanted, int64_t* picks);

// The rest read y. With J its Jacobian by (x1, x2), they fill outputs that start as zeros:

// dx = J' dy.
template <Target>
void Gradient(const Distances& job, Array dy, InputArrays dx);

// ty = J t.
template <Target>
void Tangent(const Distances& job, InputArrays t, Array ty);

// dx = the derivative of J' dy along t, given that ty.
template <Target>
void Curvature(const Distances& job, InputArrays t, Array dy, Array ty, InputArrays dx);

}  // namespace cdist
