// The one place that chooses a norm.
#pragma once

#include "kernels/metrics/chebyshev.h"
#include "kernels/metrics/cosine.h"
#include "kernels/metrics/dot.h"
#include "kernels/metrics/hamming.h"
#include "kernels/metrics/manhattan.h"
#include "kernels/metrics/minkowski.h"
#include "kernels/metrics/simple_power.h"
#include "kernels/metrics/tabled_power.h"

namespace cdist::CDIST_TARGET {

template <typename Norm, typename... Rest, typename Use>
auto WithFirstThatServes(Metric metric, Use use) {
  if constexpr (sizeof...(Rest) > 0) {
    if (!Norm::Serves(metric)) return WithFirstThatServes<Rest...>(metric, use);
  }
  return use(Norm(metric));
}

// Returns use(the metric's norm).
template <typename Use>
auto WithNorm(Metric metric, Use use) {
  return WithFirstThatServes<Cosine, Dot, Euclidean, Manhattan, Hamming, Chebyshev, SimplePower<3>,
                             SimplePower<6>, SimplePower<8>, TabledPower, Minkowski>(metric, use);
}

inline bool IsEuclidean(Metric metric) {
  return WithNorm(metric, [](auto norm) { return norm.kIsEuclidean; });
}

inline bool HasDerivative(Metric metric) {
  return WithNorm(metric, [](auto norm) { return norm.kHasDerivative; });
}

inline bool DerivativeNeedsDistance(Metric metric) {
  return WithNorm(metric, [](auto norm) { return norm.DerivativeNeedsDistance(); });
}

// A rough cost of one pair, for sizing tasks.
inline double CyclesPerPair(const DistanceJob& job) {
  return (job.pairs.features + 8) * WithNorm(job.metric, [](auto norm) { return norm.kCyclesPerFeature; });
}

}  // namespace cdist::CDIST_TARGET
