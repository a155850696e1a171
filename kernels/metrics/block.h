// The distances of one block. The distance operators all call this, and so get the same bits.
#pragma once

#include "kernels/metrics/job.h"
#include "kernels/metrics/norms.h"

namespace cdist::CDIST_TARGET {

// Writes out[i][j] for each row i of `first` and j of `second`, and may write on to the end of a vector.
template <typename T>
void MeasureBlock(Metric metric, const Rows& first, const Rows& second, Matrix<T> out,
                  const KnownLengths<T>& known = {});

// Whether y is too large to stay in cache, and so is best written without being read first.
template <typename T>
bool IsStreamed(const Pairs& pairs, Array y) {
  return y.dtype == kDTypeOf<T> && pairs.Count() * sizeof(T) > kStreamedBytes;
}

// A block's rows in y are too short and too far apart for the hardware prefetcher.
CDIST_INLINE void PrefetchAhead(const Pairs& pairs, const Block& block, int64_t row, Array y,
                                bool only_ends = false) {
  constexpr int64_t kRowsAhead = 4;
  if (row + kRowsAhead >= block.rows) return;
  const Run run = pairs.RunOf(block, row + kRowsAhead);
  const int64_t size = y.dtype == DType::kFloat64 ? 8 : y.dtype == DType::kFloat32 ? 4 : 2;
  const char *first = y.As<char>() + run.offset * size, *end = first + run.count * size;
  for (const char* line = first; line < end; line += only_ends ? end - first : 64) __builtin_prefetch(line);
  __builtin_prefetch(end - 1);
}

// Copies into y the pairs of a block that its layout stores.
template <typename T>
void WriteBlock(const Pairs& pairs, const Block& block, Matrix<T> values, Array y);

}  // namespace cdist::CDIST_TARGET
