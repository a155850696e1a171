// p = 2, as fast as a matrix product and as accurate as summing the squared differences.
//
// A pair is *far* if its squared distance is a large enough share of |a|^2 + |b|^2. Then |a|^2 + |b|^2 - 2
// a.b cannot cancel, and it takes half the arithmetic. Any other pair is *near*, and sums its differences.
// Which of the two a pair is, and so its result, depends on its two rows alone: the rest of the block only
// decides the quickest way to find out.
#pragma once

#include "kernels/metrics/euclidean_bounds.h"
#include "kernels/metrics/minkowski.h"

namespace cdist {
inline namespace CDIST_TARGET {

struct Euclidean : NormDefaults {
  using NormDefaults::NormDefaults;
  static constexpr bool kIsEuclidean = true, kHasScreen = true;

  static bool Serves(Metric metric) { return metric.p == 2; }

  // For near pairs. It does not scale, so it may overflow or underflow: Measure looks for that afterwards.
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

  // d / y, for a y that is neither tiny nor huge. With `squared` it is 2 d, for any y.
  struct Slope : SlopeDefaults {
    static constexpr bool kIsAlwaysFinite = false;
    bool squared;

    // Beside such a y, a denormal is negligible.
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

  struct Curve : Slope {
    static constexpr bool kHasTangents = true;

    Denormals denormals() const { return Denormals::kKeep; }  // Its y may be tiny.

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

  // Writes values whose square roots are the distances, for a caller that needs few of those. Returns false
  // if some square is out of range, and then the values are of no use.
  template <typename T>
  static bool MeasureBeforeRoots(const Rows& first, const Rows& second, const KnownLengths<T>& known,
                                 Matrix<T> out);

  template <typename T, typename Use>
  void WithSlope(const BlockRange<T>& range, Use use) const {
    metric.squared || range.IsModerate(1) ? use(Slope{{}, metric.squared})
                                          : Minkowski(metric).WithSlope(range, use);
  }

  template <typename T, typename Use>
  void WithCurve(Use use) const {
    use(Curve{{{}, metric.squared}});
  }

  template <typename T>
  static Vector<T> Glance(const Distances& job, const T* query, const T* const* rows) {
    const Vector<T> squares = BelowSquares(RoughSquares(query, rows, job.pairs.features), job.pairs.features);
    return job.metric.squared ? squares : Sqrt(squares);
  }

  template <typename T>
  std::unique_ptr<ScreenRule> NewScreenRule() const {
    return std::make_unique<EuclideanScreen<T>>(metric.squared, kSquarePerUnit);
  }
};

}  // namespace CDIST_TARGET
}  // namespace cdist
