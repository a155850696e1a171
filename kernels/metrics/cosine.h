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

// Estimates of the squared distances from a unit query to kLanes rows, which are normalised on the fly.
template <typename T>
Vector<T> RoughSquaresOfUnits(const T* query, const T* const* rows, int64_t features) {
  using V = Vector<T>;
  V products[kLanes<T>], squares[kLanes<T>];
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    V product[2] = {}, square[2] = {};
    AlongRows(query, rows[lane], features, [&](V a, V b, int i) {
      product[i] = MulAdd(a, b, product[i]), square[i] = MulAdd(b, b, square[i]);
    });
    products[lane] = product[0] + product[1], squares[lane] = square[0] + square[1];
  }
  const V square = SumLanes(squares), cosine = SumLanes(products) / Sqrt(square);
  const T error = (features + 8) * std::numeric_limits<T>::epsilon();
  const auto is_in_range = (square > T(0x1p-60)) & (square < T(0x1p60));
  return is_in_range ? 2 * (1 - error - cosine) : V{};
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
  static Vector<T> LowerBounds(const DistanceJob& job, const T* query, const T* const* rows) {
    const auto rough = job.normalises_x2 ? RoughSquaresOfUnits<T> : RoughSquares<T>;
    return BelowSquares(rough(query, rows, job.pairs.features), job.pairs.features) / T(kSquarePerUnit);
  }

  template <typename T>
  std::unique_ptr<ScoreRule> NewScoreRule() const {
    return std::make_unique<CosineScoreRule<T>>(/*squared=*/true, kSquarePerUnit);
  }
};

}  // namespace cdist::CDIST_TARGET
