// The distance kernels. docs/design.md explains how they fit together.
//
// They compute in double if x1 or y is float64, and otherwise in float. Derivatives are written in that type.
#pragma once

#include <cmath>

#include "kernels/pairs.h"
#include "kernels/target.h"

namespace cdist {

struct Metric {
  double p;
  bool squared;

  // A rough cost of one pair, for sizing tasks.
  double Cycles(int64_t features) const {
    const bool is_simple = p == 0 || p == 1 || p == 2 || std::isinf(p);
    return (features + 8) * (is_simple ? 0.1 : 1);
  }
};

struct Distances {
  Metric metric;
  Pairs pairs;
  Array x1, x2, y;

  bool InDouble() const { return x1.dtype == DType::kFloat64 || y.dtype == DType::kFloat64; }
};

// Shaped as x1 and x2.
struct Both {
  Array first, second;
};

// Writes y, in the layouts kAll and kAbove.
template <Target>
void Measure(const Distances& job);

// Writes y and the picks. `mask` has `mask_step` elements, 0 or 1, for each row of x2.
template <Target>
void FindNearest(const Distances& job, const uint8_t* mask, int64_t mask_step, int64_t* picks);

// The rest read y. With J its Jacobian by (x1, x2), they fill outputs that start as zeros:

// dx = J' dy.
template <Target>
void Gradient(const Distances& job, Array dy, Both dx);

// ty = J t.
template <Target>
void Tangent(const Distances& job, Both t, Array ty);

// dx = the derivative of J' dy along t, given that ty.
template <Target>
void Curvature(const Distances& job, Both t, Array dy, Array ty, Both dx);

}  // namespace cdist
