// p = 0: the number of features that differ.
#pragma once

#include "kernels/metrics/policies.h"

namespace cdist::CDIST_TARGET {

struct Hamming : NormDefaults {
  using NormDefaults::NormDefaults;
  static constexpr bool kHasDerivative = false, kHasSecondDerivative = false, kTiesWithoutFiniteQuery = false;

  static bool Serves(Metric metric) { return metric.p == 0; }
  BoxNorm NormToBox() const { return BoxNorm::kNone; }

  struct Sum : SumDefaults {
    template <typename V>
    CDIST_INLINE V Add(V sum, V a, V b, V) const {
      return sum + (a != b ? Splat<Lane<V>>(1) : V{});
    }
  };

  template <typename T>
  void Measure(const Rows& first, const Rows& second, const KnownLengths<T>&, Matrix<T> out) const {
    RunMicrokernel(Sum(), first, second, out);
  }
};

}  // namespace cdist::CDIST_TARGET
