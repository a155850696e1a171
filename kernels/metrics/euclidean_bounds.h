// The bounds by which a search prunes rows at p = 2.
#pragma once

#include <cmath>

#include "kernels/metrics/bounds.h"

namespace cdist::CDIST_TARGET {

// Lower bounds on the squares that cdist would give. The sizes of a.b's terms add up to at most half
// `lengths`.
template <typename T>
CDIST_INLINE Vector<T> BelowSquares(const RoughProducts<T>& rough) {
  const Vector<T> lengths = rough.row_squares + rough.query_square;
  const Vector<T> square = lengths * (1 - rough.relative) - 2 * rough.products;
  return Max(Vector<T>{}, square * T(1 - 2 * kDistanceMargin) - 4 * rough.absolute);
}

// A score is |b'|^2 - 2 a'.b' = |a' - b'|^2 - |a'|^2. A slack is a row's error, and a reach is a distance.
//
// By the triangle inequality, quantising moves a distance by at most the sum of both rows' errors. In float,
// a score and its bound are together off by under 64 * 2^-24 (|a'|^2 + |a' - b'|^2). Noise covers the first
// term of that, and kGrowth covers the second and cdist's own error.
template <typename T>
class EuclideanScoreRule : public ScoreRule {
 public:
  // The metric is d^2 / square_per_unit if `squared`, and otherwise d.
  EuclideanScoreRule(bool squared, double square_per_unit)
      : squared_(squared), square_per_unit_(square_per_unit) {}

  bool MovesQueries() const override { return true; }

  bool Fit(const Setting& setting) override {
    const double smallest = std::numeric_limits<T>::min();
    const double lost_to_underflow =
        squared_ ? std::sqrt(smallest) : 4 * std::sqrt(setting.features) * smallest;
    absolute_ = 2 * setting.absolute + lost_to_underflow * setting.scale, scale_ = setting.scale;
    return absolute_ <= 0x1p-6;  // Otherwise distances underflow, and no row could be ruled out.
  }

  float Factor(const Query& query) const override { return -2 * query.step; }

  double ReachOfScore(const Query& query, double score, double slack) const override {
    return (std::sqrt(std::max(score + query.square + Noise(query), 0.0)) + query.error + slack + absolute_) *
           kGrowth;
  }

  double ReachOfValue(const Query&, double value) const override {
    return (squared_ ? std::sqrt(value * square_per_unit_) : value) * scale_;
  }

  Bound BoundFor(const Query& query, double reach) const override {
    const double rounded = (reach + query.error + absolute_) * kGrowth;
    if (rounded > 0x1p62) return {};
    return {float(rounded * rounded + Noise(query) - query.square), float(2 * rounded * kGrowth),
            float(kGrowth * kGrowth)};
  }

  bool RulesOutLonger(const Query& query, double reach, double longest) const override {
    return std::sqrt(query.square) + reach < longest / 2;
  }

  // Any row could tie with a distance that overflowed.
  bool Certifies(double limit) const override { return limit != kInfinity<double>; }

 private:
  static constexpr double kGrowth = 1 + kDistanceMargin;

  static double Noise(const Query& query) { return 0x1p-18 * query.square; }

  const bool squared_;
  const double square_per_unit_;
  double absolute_ = 0, scale_ = 0;
};

}  // namespace cdist::CDIST_TARGET
