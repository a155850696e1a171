// Sums of squared differences, for rows long enough to be worth a product: see euclidean.h.
//
// For listed pairs, lanes hold different features of one pair, unlike in sweep.h. So rows need no packing,
// and a pair costs little more alone than in a full block. A full block adds in the same order, and so gives
// the same bits.
#pragma once

#include "kernels/tiles/microkernel.h"

namespace cdist {
inline namespace CDIST_TARGET {

// Some pairs of a block. Paired rows have the same place on both sides.
struct ListedPairs {
  struct Places {
    uint8_t first, second;
  };
  static_assert(kMaxBlock <= 256);

  Places places[kMaxBlock * kMaxBlock / 2 + 64];
  int64_t count;
};

// Both take roots unless `squared`, and return the range of their results. Neither scales its rows.

// Writes whole vectors.
template <typename T>
Extremes<T> MeasureEveryPair(bool squared, const Rows& first, const Rows& second, Matrix<T> out);

// There is at least one pair.
template <typename T>
Extremes<T> MeasureListedPairs(bool squared, const Rows& first, const Rows& second, ListedPairs& pairs,
                               Matrix<T> out);

}  // namespace CDIST_TARGET
}  // namespace cdist
