// How a search rules rows out at p = 2.
#pragma once

#include <cmath>

#include "kernels/vector/norms/bounds.h"

namespace cdist {
inline namespace CDIST_TARGET {

// Sums of squared differences from a query to kLanes rows, each off by under M units in its last place.
// Underflow only lowers them.
template <typename T>
Vector<T> RoughSquares(const T* query, const T* const* rows, int64_t features) {
  using V = Vector<T>;
  V squares[kLanes<T>];
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    V sums[2] = {};
    AlongRows(query, rows[lane], features, [&](V a, V b, int i) { sums[i] = MulAdd(a - b, a - b, sums[i]); });
    squares[lane] = sums[0] + sums[1];
  }
  return SumLanes(squares);
}

// No more than the squares that cdist would give for these rough ones, which may have overflowed.
template <typename V, typename T = Lane<V>>
V BelowSquares(V rough, int64_t features) {
  using Limits = std::numeric_limits<T>;
  const T share = 1 - 2 * kDistanceMargin - features * Limits::epsilon();
  return Max(V{}, Min(Splat(Limits::max() / 2), rough) * share - Limits::min());
}

// A score is |b'|^2 - 2 a'.b', which is |a' - b'|^2 - |a'|^2.
//
// For the query a and a row b at distance d, |b| is at most |a| + d. So rounding both rows moves d by at most
// relative d + Shift, and a score in float is off by under 32 * 2^-24 (|a'|^2 + |a' - b'|^2), whose first
// part is Noise. Growth covers all that is relative to d: 1 / (1 - relative), the second part, and cdist's
// own error. They apply twice: from the k-th score to its distance, and from there to another score.
template <typename T>
class EuclideanScreen : public ScreenRule {
 public:
  // Unless it is `squared` the metric is d, and otherwise d^2 / square_per_unit.
  EuclideanScreen(bool squared, double square_per_unit)
      : squared_(squared), square_per_unit_(square_per_unit) {}

  bool MovesQueries() const override { return true; }

  bool Fit(const Setting& setting) override {
    const double smallest = std::numeric_limits<T>::min();
    const double lost_to_underflow =
        squared_ ? std::sqrt(smallest) : 4 * std::sqrt(setting.features) * smallest;
    relative_ = setting.relative, absolute_ = 2 * setting.absolute + lost_to_underflow * setting.scale;
    scale_ = setting.scale;
    return absolute_ <= 0x1p-6;  // Otherwise the distances underflow, and would all be in doubt.
  }

  float Factor(float step, float) const override { return -2 * step; }

  double FirstBound(float square, double radius) const override {
    const double distance = squared_ ? std::sqrt(radius * square_per_unit_) : radius;
    return std::isnan(radius) ? kInfinity<double> : BoundWithin(square, distance * scale_);
  }

  double BoundFor(float square, double score) const override {
    return BoundWithin(square,
                       (std::sqrt(std::max(score + square + Noise(square), 0.0)) + Shift(square)) * Growth());
  }

  bool RulesOutLonger(float square, float bound, double longest) const override {
    return std::sqrt(square) + std::sqrt(double(square) + bound) < longest / 2;
  }

  // Any row could tie with a distance that overflowed.
  bool Certifies(double limit) const override { return limit != kInfinity<double>; }

 private:
  double BoundWithin(float square, double distance) const {
    const double reach = distance * Growth() + Shift(square);
    return reach * reach + Noise(square) - square;
  }

  static double Noise(float square) { return 0x1p-19 * square; }
  double Growth() const { return 1 + 1.1 * relative_ + kDistanceMargin; }
  double Shift(float square) const { return 2 * (relative_ * std::sqrt(double(square)) + absolute_); }

  const bool squared_;
  const double square_per_unit_;
  double relative_ = 0, absolute_ = 0, scale_ = 0;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
