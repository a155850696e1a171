// p = 1: the sum of the absolute differences.
#pragma once

#include "kernels/metrics/policies.h"

namespace cdist::CDIST_TARGET {

struct Manhattan : NormDefaults {
  using NormDefaults::NormDefaults;
  static constexpr bool kHasSecondDerivative = false;  // The norm is piecewise linear.

  static bool Serves(Metric metric) { return metric.p == 1; }

  struct Sum : SumDefaults {
    template <typename V>
    CDIST_INLINE V Add(V sum, V a, V b, V) const {
      return sum + Abs(a - b);
    }
  };

  struct Derivative : DerivativeDefaults {
    template <typename V>
    CDIST_INLINE V Of(V d, V) const {
      return d != 0 ? OneWithSignOf(d) : V{};
    }
  };

  template <typename T>
  void Measure(const Rows& first, const Rows& second, const KnownLengths<T>&, Matrix<T> out) const {
    RunMicrokernel(Sum(), first, second, out);
  }

  template <typename T, typename Use>
  void WithDerivative(const BlockRange<T>&, Use use) const {
    use(Derivative());
  }
};

}  // namespace cdist::CDIST_TARGET
