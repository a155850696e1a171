// The diagflat kernels. They copy bytes, so one version serves every dtype and instruction set.
#pragma once

#include "base/tensor.h"

namespace cdist {

// The matrices are [..., side, side]. `values` holds side - |offset| elements for each, in the same dtype.
struct Diagonals {
  Tensor matrices;
  Array values;
  int64_t offset;
};

// Writes the matrices: the values, and zeros elsewhere.
void PlaceDiagonals(const Diagonals& job);

// Writes the values.
void TakeDiagonals(const Diagonals& job);

}  // namespace cdist
