// The distances of one block. Every operator gets its distances from here, and so gets the same bits.
#pragma once

#include "kernels/distance.h"
#include "kernels/vector/sweep.h"

namespace cdist {
inline namespace CDIST_TARGET {

// Writes out[i][j] for each row i of `first` and j of `second`, and may write on to the end of a vector.
template <typename T>
void MeasureBlock(Metric metric, const Rows& first, const Rows& second, Matrix<T> out);

// Copies what y holds of a block.
template <typename T>
void WriteBlock(const Pairs& pairs, const Block& block, Matrix<T> values, Array y) {
  for (int64_t row = 0; row < block.rows; ++row) {
    const Run run = pairs.RunOf(block, row);
    if (run.count > 0) WriteFloats(values[row] + run.column, run.count, y, run.offset);
  }
}

}  // namespace CDIST_TARGET
}  // namespace cdist
