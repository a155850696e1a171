// softmin: y = -T log(sum exp(b - d / T)) over each row's admitted pairs.
#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// One row's sum so far, and at the end what the backward pass needs of it. Exponents are taken relative to
// one pair that is nearly the heaviest, the anchor. So nothing overflows, and a large d / T or b costs that
// pair no digits in either pass.
struct AnchoredSum {
  double distance, bias;  // The anchor's.
  double sum;             // It is 0 while there is no anchor, and NaN once a pair has been.
};

struct SoftminJob {
  const Distances& job;  // In the layout kReduced.
  Filter filter;
  Tensor bias;  // It has no data if there is none.
  const std::vector<double>& temperatures;
  AnchoredSum* sums;  // Shaped as y.
};

// Writes y and the sums.
template <Target>
void MeasureSoftmin(const SoftminJob& softmin);

// An array for each operand that has a derivative: gradients, or tangents. Either of the last two has no data
// if it is not wanted.
struct SoftminArrays {
  InputArrays x;
  Tensor temperature, bias;
};

// The rest read the sums, and are as in distance.h. Gradients start as zeros.

template <Target>
void GradientOfSoftmin(const SoftminJob& softmin, Array dy, const SoftminArrays& gradients);

template <Target>
void TangentOfSoftmin(const SoftminJob& softmin, const SoftminArrays& t, Array ty);

template <Target>
void CurvatureOfSoftmin(const SoftminJob& softmin, const SoftminArrays& t, Array dy, Array ty,
                        const SoftminArrays& changes);

}  // namespace cdist
