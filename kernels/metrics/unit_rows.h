// Unit rows, and their derivatives. They give the cosine distance as half their squared Euclidean distance,
// which does not cancel at small angles as 1 - a.b does.
#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// A unit row is float32 or float64. A zero row stays zero, and is the only one whose first value is -0.0. A
// row that is not finite becomes NaN. Below, u is the unit row of x, and J = (I - u u') / |x| its Jacobian.

template <Target>
void Normalise(const Rows& x, Array units);

// out = J v / 2, where the half is the cosine's. A zero v gives zeros, whatever x holds. `out` may be v.
template <Target>
void ProjectHalved(const Rows& x, Array v, Array out);

// Given g, the gradient of the squares by u, and in `dx` its change along J t / 2, this leaves in `dx` the
// change along t in the cosine's gradient by x.
template <Target>
void BendGradient(const Rows& x, Array g, Array t, Array dx);

}  // namespace cdist
