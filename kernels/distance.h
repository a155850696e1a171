// The distance kernels. docs/design.md explains how they fit together.
//
// They compute in double if x1 or y is float64, and otherwise in float. Derivatives are written in that type.
#pragma once

#include "kernels/pairs.h"
#include "kernels/target.h"

namespace cdist {

struct Metric {
  double p;
  bool squared;
};

struct Distances {
  Metric metric;
  Pairs pairs;
  Array x1, x2, y;

  bool InDouble() const { return x1.dtype == DType::kFloat64 || y.dtype == DType::kFloat64; }
};

// One array shaped as x1, and one as x2: their gradients, or their tangents.
struct InputArrays {
  Array first, second;
};

// Which rows of x2 count. It has `step` elements, 0 or 1, for each of them.
struct RowMask {
  const uint8_t* data;
  int64_t step;

  bool Admits(Origin origin, int64_t row) const { return data[origin.mask + row * step] != 0; }
};

// Writes y, in the layouts kAll and kAbove.
template <Target>
void Measure(const Distances& job);

// Writes y and the picks.
template <Target>
void FindNearest(const Distances& job, RowMask mask, int64_t* picks);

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
