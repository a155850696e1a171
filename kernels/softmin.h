// softmin: y = -T log(sum exp(b - d / T)) over each row's admitted pairs.
#pragma once

#include "kernels/distance.h"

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

// Adds to gradients that start as zeros. Either of the last two has no data if it is not wanted.
template <Target>
void SoftminGradient(const SoftminJob& softmin, Array dy, InputArrays dx, Tensor dbias, Tensor dtemperature);

}  // namespace cdist
