// Borrowed memory, with its element type.
#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "base/shape.h"

namespace cdist {

struct Array {
  void* data;
  DType dtype;

  template <typename T>
  T* As() const {
    return static_cast<T*>(data);
  }
};

// Contiguous, in row-major order.
struct Tensor : Array {
  Shape shape;

  // The axis counts from the end, as in Python: -1 is the last.
  int64_t Size(int axis) const { return shape.end()[axis]; }
};

constexpr int64_t CeilDiv(int64_t count, int64_t step) { return (count + step - 1) / step; }
constexpr int64_t RoundUp(int64_t count, int64_t step) { return CeilDiv(count, step) * step; }

}  // namespace cdist
