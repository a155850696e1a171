// The rows' squared lengths and error bounds, which the matrix product needs: see euclidean.h.
#pragma once

#include <memory>

#include "kernels/metrics/job.h"

namespace cdist::CDIST_TARGET {

template <typename T>
struct Lengths {
  T* squares;  // NaN or a value near overflow is stored as inf, which makes all the row's pairs near.
  // Apart from its last rounding, a squared distance from the product is off by at most the sum of its two
  // rows' errors, times 2^-24 in float.
  T* errors;
  int64_t first_row = 0;

  Lengths From(int64_t row) const { return {squares + row, errors + row, first_row + row}; }
};

// Precomputed lengths of x1's and x2's rows. Where they are null, each block computes its own.
template <typename T>
class KnownLengths {
 public:
  KnownLengths() = default;
  // Computes the lengths that several blocks will need.
  explicit KnownLengths(const DistanceJob& job);
  // Computes the lengths of these consecutive rows of x2.
  explicit KnownLengths(const Rows& x2);

  Lengths<T> first = {}, second = {};

 private:
  std::unique_ptr<T[]> storage_[2];
};

// Copies `known` lengths, or computes them, in whole vectors. Returns the largest square.
template <typename T>
T GetLengths(const Rows& rows, Lengths<T> known, Lengths<T> lengths);

}  // namespace cdist::CDIST_TARGET
