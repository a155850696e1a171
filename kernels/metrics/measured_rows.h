// The rows that the kernels measure: the caller's own, or for some metrics a normalised copy. For a copy,
// this class also applies the chain rule, so that derivatives are taken by the caller's rows.
#pragma once

#include <memory>

#include "kernels/metrics/job.h"

namespace cdist {

class MeasuredRows {
 public:
  // For a search a large x2 is not copied, and the job `normalises_x2`.
  MeasuredRows(const DistanceJob& job, const Tensor& x1, const Tensor& x2, bool is_search = false);

  const DistanceJob& job() const { return job_; }

  // Turns gradients by job()'s rows into those by the originals.
  void PullBack(InputArrays dx) const;

  // The callbacks compute derivatives by job()'s rows. These methods turn them into those by the originals.
  using AddGradient = std::function<void(InputArrays dx)>;
  void Jvp(InputArrays t, const std::function<void(InputArrays t)>& write) const;
  void Hvp(InputArrays t, InputArrays dx, const std::function<void(InputArrays t)>& add,
           const AddGradient& add_gradient) const;

 private:
  using Storage = std::vector<std::unique_ptr<char[]>>;

  Array Allocate(const Rows& like, Storage& storage) const;
  Array UnitRows(const Rows& x);
  InputArrays PushForward(InputArrays t, Storage& storage) const;

  DistanceJob job_;
  const Rows x1_, x2_;
  Storage units_;
};

}  // namespace cdist
