#pragma once

#include "base/tensor.h"
#include "kernels/runtime/target.h"

namespace cdist {

// `a` and `b` broadcast to `y`, and each may have any dtype.
struct Division {
  Tensor a, b, y;
  DType compute_dtype;  // Holds the values of both operands.
  DType result_dtype;   // The floor is rounded or wrapped to this, and then converted to y's.
  int64_t mapped = 0;   // As in base/shape.h.
};

// Writes y, which overlaps neither operand. Throws on an integer zero divisor, and leaves y incomplete.
template <Target>
void FloorDivide(const Division& job);

// Whether any of these integers, each of `item_size` bytes, is zero.
template <Target>
bool FindsZero(const void* integers, int64_t count, int64_t item_size);

}  // namespace cdist
