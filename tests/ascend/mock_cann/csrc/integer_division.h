// Floor division of integers, which aclnnFloorDivide and aclnnDivMod leave to one kernel, FloorDiv.
#pragma once

#include <algorithm>
#include <cmath>

#include "dtype.h"
#include "platform.h"

namespace mock {

// The 950's kernel and the AI CPU's are exact. The other chips' kernels are closed, so the mock follows the
// public rewrite for A2 (experimental/math/floor_div in ops-math), which divides in float32 and saturates.
inline bool DividesInFloat32(Dtype dtype) {
  if (Is950() || dtype == Dtype::kInt16) return false;
  return dtype != Dtype::kInt64 || (IsA2OrA3() && VersionIsAtLeast(9, 0));
}

inline Number IntegerFloorQuotient(Number dividend, Number divisor, Dtype dtype) {
  if (divisor == 0) return -1;  // Undocumented, so the mock gives what poison would: all bits set.
  if (DividesInFloat32(dtype)) {
    const Number highest = std::ldexp(Number{1}, 8 * Info(dtype).bytes - (dtype != Dtype::kUint8)) - 1;
    return std::min<Number>(std::floor(static_cast<float>(dividend) / static_cast<float>(divisor)), highest);
  }
  const auto a = static_cast<__int128>(dividend), b = static_cast<__int128>(divisor);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

}  // namespace mock
