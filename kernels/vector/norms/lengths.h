// The squared lengths of rows, for measuring far pairs by a product: see euclidean.h.
#pragma once

#include <memory>

#include "kernels/distance.h"

namespace cdist {
inline namespace CDIST_TARGET {

// The squared lengths of all the rows of x1 and x2, or null for each block to find its own.
template <typename T>
struct KnownLengths {
  std::unique_ptr<T[]> first, second;

  KnownLengths() = default;
  // Finds those that several blocks will need.
  explicit KnownLengths(const Distances& job);
};

// Writes the rows' squared lengths, in whole vectors, and returns the largest. One that is NaN or near
// overflow becomes inf, which makes all its pairs near. `known` is a member of KnownLengths.
template <typename T>
T GetLengths(const Rows& rows, const T* known, T* lengths);

}  // namespace CDIST_TARGET
}  // namespace cdist
