#include "kernels/diagflat/diagflat.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/boundary.h"
#include "kernels/runtime/clear.h"
#include "kernels/runtime/pool.h"

namespace cdist {
namespace {

// Calls copy(element of a matrix, its value, bytes) along every diagonal.
template <typename Copy>
void ForEachValue(const Diagonals& job, Copy copy) {
  constexpr double kCyclesPerValue = 20;  // Each is on a cache line of its own.
  const int64_t side = job.matrices.Size(-1), length = side - std::abs(job.offset);
  if (length == 0) return;
  const int64_t bytes = Info(job.values.dtype).size, first = std::max(job.offset, -job.offset * side);
  const int64_t count = ElementCount(job.matrices.shape) / side / side * length;
  ParallelFor(count, kCyclesPerValue, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t place = i / length * side * side + first + i % length * (side + 1);
      copy(job.matrices.As<char>() + place * bytes, job.values.As<char>() + i * bytes, bytes);
    }
  });
}

void LaunchDiagFlat(const Tensors& tensors, const Settings& settings) {
  PlaceDiagonals({tensors[1], tensors[0], settings.Int("offset")});
}

// The tensors are (dy, x, dx), where x only gives dx its shape.
void LaunchGrad(const Tensors& tensors, const Settings& settings) {
  TakeDiagonals({tensors[0], tensors[2], settings.Int("offset")});
}

}  // namespace

void PlaceDiagonals(const Diagonals& job) {
  Clear(job.matrices);
  ForEachValue(job,
               [](char* element, const char* value, size_t bytes) { std::memcpy(element, value, bytes); });
}

void TakeDiagonals(const Diagonals& job) {
  ForEachValue(job,
               [](const char* element, char* value, size_t bytes) { std::memcpy(value, element, bytes); });
}

CDIST_EXPORT_KERNEL(DiagFlat, LaunchDiagFlat)
CDIST_EXPORT_KERNEL(DiagFlatGrad, LaunchGrad)

}  // namespace cdist
