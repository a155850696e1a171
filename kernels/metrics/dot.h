// The negated inner product, whose error is relative to the sum of the products' magnitudes.
#pragma once

#include <cmath>
#include <vector>

#include "kernels/metrics/policies.h"

namespace cdist::CDIST_TARGET {

// The promised relative error: three times what the roundings of Dot::Sum can add up to in float.
template <typename T>
inline constexpr double kDotError = sizeof(T) == 4 ? 1e-5 : 1e-12;

// With x2 centred on c, -a.b is -a.(b - c) plus a constant of the query. So queries are not centred, and
// scores and reaches are in units of the query's length. Quantising b moves a value by at most b's error,
// which b's cost subtracts. Quantising a moves it by a fraction of |b - c|, the slack, and cdist's own error
// is a fraction of |b|. So a long row loosens only its own bound.
template <typename T>
class DotScoreRule : public ScoreRule {
 public:
  bool MovesQueries() const override { return false; }

  bool Fit(const Setting& setting) override {
    const double smallest = std::numeric_limits<T>::min();
    const double flushed = 4 * std::sqrt(setting.features) * smallest;  // Quantising drops denormals.
    const double of_centre = kDotError<T> + setting.features * std::numeric_limits<double>::epsilon();
    constant_ = setting.absolute + flushed * setting.scale + of_centre * setting.centre_length;
    query_error_ = setting.absolute + flushed * setting.query_scale;
    scale_ = (long double)setting.scale * setting.query_scale;
    underflow_ = setting.features * smallest * scale_;  // What cdist's own products may lose.
    return constant_ < 1 && underflow_ < 1;             // Otherwise no row could be ruled out.
  }

  void SetCosts(int64_t count, float* squares, float* errors) override {
    for (int64_t i = 0; i < count; ++i) {
      if (!(squares[i] < kInfinity<float>)) continue;
      const float error = errors[i], slack = errors[i] = std::sqrt(squares[i]) + error;
      squares[i] = -error;
      if (error > roughest_ * slack) roughest_ = error / slack;
    }
  }

  float Factor(const Query& query) const override {
    return RelativeError(query) < 0.25 ? -query.step / Length(query) : NAN;
  }

  double ReachOfScore(const Query& query, double score, double slack) const override {
    return score + (2 * roughest_ + RelativeError(query)) * slack + Constant(query);
  }

  double ReachOfValue(const Query& query, double value) const override {
    return (value * scale_ + query.centre_product) / Length(query);
  }

  Bound BoundFor(const Query& query, double reach) const override {
    const double constant = reach + 0x1p-22 * std::abs(reach) + Constant(query);
    return std::abs(constant) < 0x1p100 ? Bound{float(constant), float(RelativeError(query))} : Bound{};
  }

  // The longest row may well be the best, and any row could tie with a value that overflowed.
  bool RulesOutLonger(const Query&, double, double) const override { return false; }
  bool Certifies(double limit) const override { return std::isfinite(limit); }

 private:
  static double Length(const Query& query) { return std::sqrt(double(query.square)); }

  // The constants cover a score's roundings in float, and that a may be a quarter longer than a'.
  double RelativeError(const Query& query) const {
    return 1.001 * (query.error + query_error_) / Length(query) + 1.3 * kDotError<T> + 2e-6;
  }
  double Constant(const Query& query) const { return 1.3 * constant_ + underflow_ / Length(query); }

  double constant_ = 0, query_error_ = 0, underflow_ = 0;
  long double scale_ = 0;  // The scale of a product, which may overflow a double.
  float roughest_ = 0;     // The largest ratio of a row's error to its slack.
};

struct Dot : NormDefaults {
  using NormDefaults::NormDefaults;
  static constexpr bool kHasSearchBounds = true, kTiesWithoutFiniteQuery = false;

  static bool Serves(Metric metric) { return metric.kind == &kDot; }
  bool HasBoundedDerivative() const { return false; }
  bool DerivativeNeedsDistance() const { return false; }
  BoxNorm NormToBox() const { return BoxNorm::kNone; }

  struct Sum : SumDefaults {
    static constexpr Tile kTile = kTiles.product;
    static constexpr int64_t kChunk = kProductChunk, kPlainSlabs = kPlainProductSlabs;

    template <typename V>
    CDIST_INLINE V Add(V sum, V a, V b, V) const {
      return MulAdd(a, b, sum);
    }

    template <typename V>
    CDIST_INLINE V Finish(V sum, V) const {
      return WithOneNaN(0 - sum);  // Negating would leave a -0.
    }
  };

  struct Derivative : DerivativeDefaults {
    static constexpr bool kIsOfDifferences = false, kIsAlwaysFinite = false;

    template <typename V>
    CDIST_INLINE V Of(V other) const {
      return other;
    }

    template <typename V>
    CDIST_INLINE V Weigh(V value, V) const {
      return -value;
    }
  };

  struct SecondDerivative : Derivative {
    static constexpr bool kHasTangents = true;

    template <typename V>
    CDIST_INLINE V Prepare(V, V) const {
      return V{};
    }
  };

  template <typename T>
  void Measure(const Rows& first, const Rows& second, const KnownLengths<T>&, Matrix<T> out) const {
    RunMicrokernel(Sum(), first, second, out);
    if (!HoldsOnlyFinite(first.Height(), second.count, out)) Rescue(first, second, out);
  }

  template <typename T, typename Use>
  void WithDerivative(const BlockRange<T>&, Use use) const {
    use(Derivative());
  }

  template <typename T, typename Use>
  void WithSecondDerivative(Use use) const {
    use(SecondDerivative());
  }

  static bool CentresScan(const DistanceJob&) { return false; }

  // The lengths' product bounds the sum of the terms' sizes, even of terms with a flushed factor.
  template <typename T>
  static Vector<T> LowerBounds(const DistanceJob&, const RoughProducts<T>& rough) {
    const Vector<T> size =
        Sqrt(rough.row_squares + rough.absolute) * std::sqrt(rough.query_square + rough.absolute);
    return -rough.products - size * T(2 * kDotError<T> + rough.relative) - 2 * rough.absolute;
  }

  template <typename T>
  std::unique_ptr<ScoreRule> NewScoreRule() const {
    return std::make_unique<DotScoreRule<T>>();
  }

 private:
  template <typename T>
  static bool HoldsOnlyFinite(int64_t rows, int64_t columns, Matrix<T> values) {
    using Magnitudes = Mask<Vector<T>>;  // As integers, magnitudes keep their order, and NaN is highest.
    Magnitudes largest = {};
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; i += kLanes<T>)
        largest = Max(Magnitudes(Abs(Load(values[row] + i))), largest);
    }
    return LaneBits(largest >= Magnitudes(Splat(kInfinity<T>))) == 0;
  }

  // Products may overflow although their sum does not, so results that are not finite are redone scaled down.
  template <typename T>
  static void Rescue(const Rows& first, const Rows& second, Matrix<T> out) {
    constexpr int kShift = kBias<T> * 5 / 8;
    struct Scaled : BlockBuffer<T> {};
    const Matrix<T> scaled = Scratch<Scaled>().matrix();
    RunMicrokernel(Sum(), first.Scaled(-kShift), second.Scaled(-kShift), scaled, {Denormals::kMayFlush});
    UpdateBlock(first.Height(), second.count, out, scaled,
                [unit = TwoTo<T>(kShift)](Vector<T> plain, Vector<T> small) {
                  // A scaled NaN may come from inf times a value that was scaled to 0, so it is not used.
                  return ((Abs(plain) < kInfinity<T>) | (small != small)) ? plain : small * unit * unit;
                });
  }
};

}  // namespace cdist::CDIST_TARGET
