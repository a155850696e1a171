// The floor_divide kernel's entry point. Inference has checked the shapes and dtypes.
#include "kernels/floor_divide/floor_divide.h"

#include <atomic>

#include "base/boundary.h"
#include "kernels/runtime/pool.h"

namespace cdist {
namespace {

// An int64 operand of a narrower division is a Python scalar. In a compiled graph only the kernel sees it.
void CheckScalarFits(const char* name, const Tensor& operand, DType dtype) {
  const bool is_signed = DType::kInt8 <= dtype && dtype <= DType::kInt32;
  const bool is_unsigned = DType::kUInt8 <= dtype && dtype <= DType::kUInt64;
  if (operand.dtype != DType::kInt64 || !(is_signed || is_unsigned)) return;
  const int64_t value = *operand.As<int64_t>();
  const __int128 limit = __int128(1) << (8 * Info(dtype).size - is_signed);
  if (value >= limit || value < (is_signed ? -limit : 0)) {
    Refuse("FloorDiv", "'", name, "' must fit in ", Info(dtype).name, ", but got ", value, ".");
  }
}

void LaunchFloorDiv(const Tensors& tensors, const Settings& settings) {
  const Division job{tensors[0],
                     tensors[1],
                     tensors[2],
                     ParseDType(settings.String("compute_dtype")),
                     ParseDType(settings.String("result_dtype")),
                     settings.Int("mapped")};
  if (ElementCount(job.y.shape) == 0) return;
  CheckScalarFits("input", job.a, job.compute_dtype);
  CheckScalarFits("other", job.b, job.compute_dtype);
  OnTarget([&](auto target) { FloorDivide<target>(job); });
}

}  // namespace

CDIST_EXPORT_KERNEL(FloorDiv, LaunchFloorDiv)

// Lets Python refuse a zero divisor before it launches the kernel.
CDIST_EXPORT bool HoldsZero(const char* integers, int64_t count, int64_t item_size) {
  constexpr double kCyclesPerByte = 0.2;
  std::atomic<bool> found{false};
  ParallelFor(count, kCyclesPerByte * item_size, [&](int64_t begin, int64_t end) {
    OnTarget([&](auto target) {
      if (FindsZero<target>(integers + begin * item_size, end - begin, item_size)) found = true;
    });
  });
  return found;
}

}  // namespace cdist
