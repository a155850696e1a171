// The rows that the kernels measure: the caller's own, or for some metrics a normalised copy. Then this also
// supplies the chain rule, so that derivatives are those by the caller's rows.
#pragma once

#include <memory>

#include "kernels/metrics/job.h"

namespace cdist {

class MeasuredRows {
 public:
  // If x2 `is_read_once`, it is not copied, and only a row reduction may run the job.
  MeasuredRows(const Distances& job, const Tensor& x1, const Tensor& x2, bool is_read_once = false);

  const Distances& job() const { return job_; }

  // Turns gradients by job()'s rows into those by the originals.
  void PullBack(InputArrays dx) const;

  // Each takes the derivatives by job()'s rows, and gives those by the originals.
  using AddGradient = std::function<void(InputArrays dx)>;
  void Tangent(InputArrays t, const std::function<void(InputArrays t)>& write) const;
  void Curvature(InputArrays t, InputArrays dx, const std::function<void(InputArrays t)>& add,
                 const AddGradient& add_gradient) const;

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
