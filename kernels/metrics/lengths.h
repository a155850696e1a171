// What a product needs to know of each row, to measure far pairs: see euclidean.h.
#pragma once

#include <memory>

#include "kernels/metrics/job.h"

namespace cdist {
inline namespace CDIST_TARGET {

template <typename T>
struct Lengths {
  T* squares;  // One that is NaN or near overflow is inf, which makes all its pairs near.
  // Beside its own rounding, a squared distance from the product is off by at most the sum of its rows'
  // errors, times 2^-24 in float.
  T* errors;
  int64_t first_row = 0;

  Lengths From(int64_t row) const { return {squares + row, errors + row, first_row + row}; }
};

// Those of all the rows of x1 and x2, or null for each block to find its own.
template <typename T>
class KnownLengths {
 public:
  KnownLengths() = default;
  // Finds those that several blocks will need.
  explicit KnownLengths(const Distances& job);
  // Finds those of these consecutive rows of x2.
  explicit KnownLengths(const Rows& x2);

  Lengths<T> first = {}, second = {};

 private:
  std::unique_ptr<T[]> storage_[2];
};

// Writes whole vectors, and returns the largest square. `known` is a member of KnownLengths.
template <typename T>
T GetLengths(const Rows& rows, Lengths<T> known, Lengths<T> lengths);

}  // namespace CDIST_TARGET
}  // namespace cdist
