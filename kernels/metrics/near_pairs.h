// Sums of squared differences, for the near pairs of rows long enough for the product: see euclidean.h.
//
// For listed pairs, lanes hold different features of one pair, unlike in tiles/microkernel.h. So rows need no
// packing, and a lone pair costs little more than one in a full block. Both add in one order, for equal bits.
#pragma once

#include "kernels/tiles/microkernel.h"

namespace cdist::CDIST_TARGET {

// Some pairs of a block. Paired rows have the same place on both sides.
struct ListedPairs {
  struct Places {
    uint8_t first, second;
  };
  static_assert(kMaxBlock <= 256);

  Places places[kMaxBlock * kMaxBlock / 2 + 64];
  int64_t count;
};

// Both functions take roots unless `squared`, and return their results' range. Neither rescues overflow.

// Writes whole vectors.
template <typename T>
Extremes<T> MeasureEveryPair(bool squared, const Rows& first, const Rows& second, Matrix<T> out);

// The list must not be empty.
template <typename T>
Extremes<T> MeasureListedPairs(bool squared, const Rows& first, const Rows& second, ListedPairs& pairs,
                               Matrix<T> out);

}  // namespace cdist::CDIST_TARGET
