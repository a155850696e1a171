// Unit rows and their derivatives. The cosine distance is half the squared Euclidean distance of unit rows, a
// form that does not cancel at small angles as 1 - a.b does.
#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// A unit row is float32 or float64. A zero row stays zero, and is marked by -0.0 as its first value. A row
// that is not finite becomes NaN. Below, u is the unit row of x, and J = (I - u u') / |x| its Jacobian.

template <Target>
void Normalise(const Rows& x, Array units);

// out = J v / 2, since the cosine is half a square. A zero v gives zeros for any x. `out` may be v.
template <Target>
void ProjectHalved(const Rows& x, Array v, Array out);

// The chain rule of a Hessian-vector product. g is the gradient of the squares by u, and `dx` holds their HVP
// along J t / 2. On return `dx` holds the cosine's HVP by x along t.
template <Target>
void PullBackHvp(const Rows& x, Array g, Array t, Array dx);

}  // namespace cdist
