// p = inf: the largest absolute difference.
#pragma once

#include <cmath>

#include "kernels/metrics/policies.h"

namespace cdist::CDIST_TARGET {

struct Chebyshev : NormDefaults {
  using NormDefaults::NormDefaults;
  static constexpr bool kHasSecondDerivative = false;  // The norm is piecewise linear.

  static bool Serves(Metric metric) { return std::isinf(metric.p); }

  struct Sum : SumDefaults {
    static constexpr bool kTakesMaximum = true;

    // As integers, magnitudes keep their order, and NaN is above them all.
    template <typename V>
    CDIST_INLINE V Add(V sum, V a, V b, V) const {
      return V(Max(Mask<V>(sum), Mask<V>(Abs(a - b))));
    }
  };

  struct Derivative : DerivativeDefaults {
    template <typename V>
    CDIST_INLINE V Of(V d, V y) const {
      return Abs(d) == y ? OneWithSignOf(d) : V{};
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
