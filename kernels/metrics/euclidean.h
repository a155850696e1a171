// p = 2, as fast as a matrix product and as accurate as summing the squared differences.
//
// A pair is *far* if its squared distance is a large enough fraction of |a|^2 + |b|^2. Then the expansion
// |a|^2 + |b|^2 - 2 a.b cannot cancel, and takes half the arithmetic. Any other pair is *near*, and sums its
// differences. That choice, and so the result, depends on the pair's two rows alone. The rest of the block
// only decides which formula is tried first.
#pragma once

#include "kernels/metrics/euclidean_bounds.h"
#include "kernels/metrics/minkowski.h"

namespace cdist::CDIST_TARGET {

struct Euclidean : NormDefaults {
  using NormDefaults::NormDefaults;
  static constexpr bool kIsEuclidean = true, kHasSearchBounds = true;

  static bool Serves(Metric metric) { return metric.p == 2; }

  // For near pairs. The sum is unscaled, so Measure checks afterwards for overflow and underflow.
  struct Sum : SumDefaults {
    static constexpr bool kFindsExtremes = true;
    bool squared;

    template <typename V>
    CDIST_INLINE V Add(V sum, V a, V b, V) const {
      const V difference = a - b;
      return MulAdd(difference, difference, sum);
    }

    template <typename V>
    CDIST_INLINE V Finish(V sum, V) const {
      return WithOneNaN(squared ? sum : Sqrt(sum));
    }
  };

  // d / y, for a y that is neither tiny nor huge. With `squared` the derivative is 2 d, for any y.
  struct Derivative : DerivativeDefaults {
    static constexpr bool kIsAlwaysFinite = false;
    bool squared;

    // Beside a moderate y, a denormal is negligible.
    Denormals denormals() const { return squared ? Denormals::kKeep : Denormals::kMayFlush; }

    template <typename V>
    CDIST_INLINE V Of(V d, V) const {
      return d;
    }

    template <typename V>
    CDIST_INLINE V Weigh(V value, V y) const {
      return squared ? value + value : y == kInfinity<Lane<V>> ? V{} : value / y;
    }
  };

  struct SecondDerivative : Derivative {
    static constexpr bool kHasTangents = true;

    Denormals denormals() const { return Denormals::kKeep; }  // Here y may be tiny.

    template <typename V>
    CDIST_INLINE V Prepare(V ty, V y) const {
      return squared ? V{} : -ty / y;
    }

    template <typename V>
    CDIST_INLINE V Of(V d, V, V t, V ty) const {
      return MulAdd(d, ty, t);
    }
  };

  template <typename T>
  void Measure(const Rows& first, const Rows& second, const KnownLengths<T>& known, Matrix<T> out) const;

  // Writes values whose square roots are exactly the distances, for a caller that needs few roots. Returns
  // false, and leaves the values unusable, if any square is out of range.
  template <typename T>
  static bool MeasureBeforeRoots(const Rows& first, const Rows& second, const KnownLengths<T>& known,
                                 Matrix<T> out);

  template <typename T, typename Use>
  void WithDerivative(const BlockRange<T>& range, Use use) const {
    metric.squared || range.IsModerate(1) ? use(Derivative{{}, metric.squared})
                                          : Minkowski(metric).WithDerivative(range, use);
  }

  template <typename T, typename Use>
  void WithSecondDerivative(Use use) const {
    use(SecondDerivative{{{}, metric.squared}});
  }

  static bool CentresScan(const DistanceJob& job) { return !job.normalises_x2; }

  template <typename T>
  static Vector<T> LowerBounds(const DistanceJob& job, const RoughProducts<T>& rough) {
    const Vector<T> squares = BelowSquares(rough);
    return job.metric.squared ? squares : Sqrt(squares);
  }

  template <typename T>
  std::unique_ptr<ScoreRule> NewScoreRule() const {
    return std::make_unique<EuclideanScoreRule<T>>(metric.squared, kSquarePerUnit);
  }
};

}  // namespace cdist::CDIST_TARGET
