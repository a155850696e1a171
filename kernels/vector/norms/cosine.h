// The cosine distance of unit rows. Its derivatives are left as those of the squares: kernels/cosine.h halves
// them.
#pragma once

#include "kernels/vector/norms/euclidean.h"

namespace cdist {
inline namespace CDIST_TARGET {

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

struct Cosine : Euclidean {
  using Euclidean::Euclidean;

  static bool Serves(Metric metric) { return metric.is_cosine; }

  template <typename T>
  void Measure(const Rows& first, const Rows& second, const KnownLengths<T>& known, Matrix<T> out) const {
    Euclidean::Measure(first, second, known, out);
    ToCosines(first, second, out);
  }
};

}  // namespace CDIST_TARGET
}  // namespace cdist
