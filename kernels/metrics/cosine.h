// The cosine distance of unit rows. The derivatives are those of the squares, which measured_rows.h halves.
#pragma once

#include "kernels/metrics/euclidean.h"

namespace cdist::CDIST_TARGET {

template <typename T>
bool IsZeroUnitRow(const Rows& rows, int64_t row) {
  using Word = UnsignedOf<T>;
  return rows.features == 0 || BitCast<Word>(rows.x.As<T>()[rows.Offset(row)]) == BitCast<Word>(T(-0.0));
}

// Turns squared distances into cosine distances. A zero row is at 1 from every row that is not NaN.
template <typename T>
void ToCosines(const Rows& first, const Rows& second, Matrix<T> values) {
  using V = Vector<T>;
  T is_zero[kMaxBlock + kLanes<T>];
  for (int64_t column = 0; column < second.count; ++column) {
    is_zero[column] =
        IsZeroUnitRow<T>(second, column) || (first.is_paired && IsZeroUnitRow<T>(first, column));
  }
  Store(is_zero + second.count, V{});
  for (int64_t row = 0; row < first.Height(); ++row) {
    const T own_is_zero = !first.is_paired && IsZeroUnitRow<T>(first, row);
    for (int64_t column = 0, end = second.count; column < end; column += kLanes<T>) {
      const V square = Load(values[row] + column), cosine = Min(Splat<T>(2), square * T(0.5));
      const auto has_zero_row = (Load(is_zero + column) + own_is_zero > 0) & (square == square);
      Store(values[row] + column, has_zero_row ? Splat<T>(1) : cosine);
    }
  }
}

// A zero row is at distance 1 from every row, which its coordinates do not show, so it cannot be scored.
template <typename T>
struct CosineScoreRule : EuclideanScoreRule<T> {
  using EuclideanScoreRule<T>::EuclideanScoreRule;

  bool CanScore(const Rows& rows, int64_t row) const override { return !IsZeroUnitRow<T>(rows, row); }
  bool Certifies(double limit) const override { return limit < 1; }
};

struct Cosine : Euclidean {
  using Euclidean::Euclidean;
  static constexpr double kSquarePerUnit = 2, kFarthest = 2;

  static bool Serves(Metric metric) { return metric.kind == &kCosine; }

  template <typename T>
  static bool TiesWithEveryRow(const Rows& query) {
    return IsZeroUnitRow<T>(query, 0);
  }

  template <typename T>
  void Measure(const Rows& first, const Rows& second, const KnownLengths<T>& known, Matrix<T> out) const {
    Euclidean::Measure(first, second, known, out);
    ToCosines(first, second, out);
  }

  template <typename T>
  static Vector<T> LowerBounds(const DistanceJob& job, const RoughProducts<T>& rough) {
    if (!job.normalises_x2) return BelowSquares(rough) / T(kSquarePerUnit);
    const Vector<T> distance = 1 - 2 * rough.relative - rough.products / Sqrt(rough.row_squares);
    return rough.row_squares > T(0x1p-60) ? distance * T(1 - 2 * kDistanceMargin) : Vector<T>{};
  }

  template <typename T>
  std::unique_ptr<ScoreRule> NewScoreRule() const {
    return std::make_unique<CosineScoreRule<T>>(/*squared=*/true, kSquarePerUnit);
  }
};

}  // namespace cdist::CDIST_TARGET
