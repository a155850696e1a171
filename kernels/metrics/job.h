// The distance kernels. docs/design.md explains how they fit together.
//
// They compute in double if x1 or y is float64, and otherwise in float. Derivatives are written in that type.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/metrics/metric.h"
#include "kernels/pairs/filter.h"
#include "kernels/runtime/target.h"

namespace cdist {

struct Distances {
  Metric metric;
  Pairs pairs;
  Array x1, x2, y;
  bool normalises_x2 = false;  // The metric measures unit rows, and x2's are made so a block at a time.

  Rows X1Rows(const Origin& origin) const { return {x1, pairs.features, origin.x1, pairs.rows}; }
  Rows X2Rows(const Origin& origin) const { return {x2, pairs.features, origin.x2, pairs.x2_rows}; }

  bool InDouble() const { return x1.dtype == DType::kFloat64 || y.dtype == DType::kFloat64; }
};

// One array shaped as x1, and one as x2: their gradients, or their tangents.
struct InputArrays {
  Array first, second;
};

// The scalar side operand, with a value for each query.
struct Radii {
  const double* values;  // NaN sets no limit.
  int64_t step;

  // Rounded down, so that it admits the same distances.
  template <typename T>
  T Of(const Origin& origin, int64_t query) const {
    const double radius = values[origin.sides[kScalar] + query * step];
    return T(radius) > radius ? std::nextafter(T(radius), -std::numeric_limits<T>::infinity()) : T(radius);
  }
};

// Which of a query's pairs nearest returns.
struct Wanted {
  Filter filter;  // Which leaves each query's own row in.
  bool excludes_self, is_largest;
  Radii radii;
};

// Writes y, in the layouts kAll and kAbove.
template <Target>
void Measure(const Distances& job);

// Writes y and the picks.
template <Target>
void FindNearest(const Distances& job, const Wanted& wanted, int64_t* picks);

// Writes y, the picks and a count for each query.
struct Balls {
  Filter filter;
  Radii radii;
  bool pads_with_first;
};
template <Target>
void FindInBalls(const Distances& job, const Balls& balls, int64_t* picks, int64_t* counts);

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
