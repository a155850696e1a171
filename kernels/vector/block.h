// The distances of one block. Every operator gets its distances from here, and so gets the same bits.
#pragma once

#include "kernels/distance.h"
#include "kernels/vector/euclidean.h"

namespace cdist {
inline namespace CDIST_TARGET {

// Writes out[i][j] for each row i of `first` and j of `second`, and may write on to the end of a vector.
template <typename T>
void MeasureBlock(Metric metric, const Rows& first, const Rows& second, Matrix<T> out,
                  const KnownLengths<T>& known = {});

// Whether y is too large to stay in cache, and so is best written without being read first.
template <typename T>
bool IsStreamed(const Pairs& pairs, Array y) {
  return y.dtype == kDTypeOf<T> && pairs.Count() * sizeof(T) > 4 << 20;
}

// Copies what y holds of a block.
template <typename T>
void WriteBlock(const Pairs& pairs, const Block& block, Matrix<T> values, Array y);

}  // namespace CDIST_TARGET
}  // namespace cdist
