// Derivatives of stored distances.
#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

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
