// softmin: y = -T log(sum exp(b - d / T)) over the pairs of each query that the filter keeps.
#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// One query's running sum, which is saved for the backward pass. Exponents are taken relative to the
// *anchor*, a pair whose term is nearly the largest. So nothing overflows, and a large d / T or b costs the
// anchor no digits in either pass.
struct AnchoredSum {
  double distance, bias;  // The anchor's.
  double sum;             // 0 while there is no anchor, and NaN once any term was NaN.
};

struct SoftminJob {
  const DistanceJob& job;  // In the layout kReduced.
  Filter filter;
  Tensor bias;  // The data is null without a bias.
  const std::vector<double>& temperatures;
  AnchoredSum* sums;  // Shaped as y.
};

// Writes y and the sums.
template <Target>
void MeasureSoftmin(const SoftminJob& softmin);

// A gradient or a tangent for each differentiable operand. The last two have null data if not wanted.
struct SoftminArrays {
  InputArrays x;
  Tensor temperature, bias;
};

// The derivatives are as in engine/derivatives.h, and read the saved sums.

template <Target>
void GradientOfSoftmin(const SoftminJob& softmin, Array dy, const SoftminArrays& gradients);

template <Target>
void JvpOfSoftmin(const SoftminJob& softmin, const SoftminArrays& t, Array ty);

template <Target>
void HvpOfSoftmin(const SoftminJob& softmin, const SoftminArrays& t, Array dy, Array ty,
                  const SoftminArrays& hvps);

}  // namespace cdist
