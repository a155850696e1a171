// Entry points of diagflat and its gradient.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/boundary.h"
#include "kernels/runtime/pool.h"

namespace cdist {
namespace {

// Calls copy(matrix element, value, bytes) along the diagonal of each matrix, which is [side, side].
template <typename Copy>
void ForEachValue(const Tensor& matrices, Array values, int64_t offset, Copy copy) {
  constexpr double kCyclesPerValue = 20;  // Each value has a cache line to itself.
  const int64_t side = matrices.Size(-1), length = side - std::abs(offset);
  if (length == 0) return;
  const int64_t bytes = Info(values.dtype).size, first = std::max(offset, -offset * side);
  const int64_t count = ElementCount(matrices.shape) / side / side * length;
  ParallelFor(count, kCyclesPerValue, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t place = i / length * side * side + first + i % length * (side + 1);
      copy(matrices.As<char>() + place * bytes, values.As<char>() + i * bytes, bytes);
    }
  });
}

void LaunchDiagFlat(const Tensors& tensors, const Settings& settings) {
  Clear(tensors[1]);
  ForEachValue(tensors[1], tensors[0], settings.Int("offset"),
               [](char* element, const char* value, size_t bytes) { std::memcpy(element, value, bytes); });
}

// The tensors are (dy, x, dx), where x only gives dx its shape.
void LaunchGrad(const Tensors& tensors, const Settings& settings) {
  ForEachValue(tensors[0], tensors[2], settings.Int("offset"),
               [](const char* element, char* value, size_t bytes) { std::memcpy(value, element, bytes); });
}

}  // namespace

CDIST_EXPORT_KERNEL(DiagFlat, LaunchDiagFlat)
CDIST_EXPORT_KERNEL(DiagFlatGrad, LaunchGrad)

}  // namespace cdist
