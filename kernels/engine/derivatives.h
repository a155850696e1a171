// Derivatives of stored distances.
#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// With J the Jacobian of y by (x1, x2), each function reads y and fills outputs that start as zeros.

// The vector-Jacobian product: dx = J' dy.
template <Target>
void Gradient(const DistanceJob& job, Array dy, InputArrays dx);

// The Jacobian-vector product: ty = J t.
template <Target>
void Jvp(const DistanceJob& job, InputArrays t, Array ty);

// The Hessian-vector product: dx = the derivative of J' dy along t, given ty = J t.
template <Target>
void Hvp(const DistanceJob& job, InputArrays t, Array dy, Array ty, InputArrays dx);

}  // namespace cdist
