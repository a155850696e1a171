// The cosine distance is half the squared Euclidean distance of unit rows, which does not cancel at small
// angles as 1 - a.b does. So the other kernels run on a normalised copy, and this supplies the chain rule.
#pragma once

#include <memory>

#include "kernels/distance.h"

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

// A job's inputs. With the cosine, job() reads unit rows, and the derivatives here are those by the
// originals.
class Inputs {
 public:
  // If x2 `is_read_once`, it is not copied, and only a row reduction may run the job.
  Inputs(const Distances& job, const Tensor& x1, const Tensor& x2, bool is_read_once = false);

  const Distances& job() const { return job_; }

  // Turns gradients by job()'s rows into those by the originals.
  void PullBack(InputArrays dx) const;

  // As in distance.h.
  void Gradient(Array dy, InputArrays dx) const;
  void Tangent(InputArrays t, Array ty) const;
  void Curvature(InputArrays t, Array dy, Array ty, InputArrays dx) const;

 private:
  using Storage = std::vector<std::unique_ptr<char[]>>;

  Array Allocate(const Rows& like, Storage& storage) const;
  Array UnitRows(const Rows& x);
  InputArrays PushForward(InputArrays t, Storage& storage) const;

  Distances job_;
  const Rows x1_, x2_;
  Storage units_;
};

}  // namespace cdist
