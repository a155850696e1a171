// What cdist, its backward and pdist share.
#pragma once

#include <cfloat>
#include <cmath>
#include <vector>

#include "platform.h"
#include "tensor.h"

namespace mock {

inline std::vector<float> ReadFloats(const Tensor& tensor) {
  const Numbers values = tensor.Read();
  return {values.begin(), values.end()};
}

inline Shape BatchOf(const Tensor& tensor) { return {tensor.shape.begin(), tensor.shape.end() - 2}; }

inline Shape Extend(Shape batch, const Shape& sizes) {
  batch.insert(batch.end(), sizes.begin(), sizes.end());
  return batch;
}

// A2 and A3 have no bfloat16 kernels for distances, and go through float32.
inline Dtype KernelDtype(Dtype dtype) {
  return dtype == Dtype::kBfloat16 && IsA2OrA3() ? Dtype::kFloat32 : dtype;
}

// Follows the 950's kernel, the only one with public source: float32 and no scaling, so |d|^p can overflow,
// and p=0 looks at differences, so a NaN or inf - inf gives NaN.
inline float Distance(const float* left, const float* right, int64_t length, float p) {
  float total = 0;
  for (int64_t k = 0; k < length; ++k) {
    const float gap = std::fabs(left[k] - right[k]);
    if (std::isnan(gap)) return gap;
    if (std::isinf(p)) {
      total = std::fmax(total, gap);
    } else {
      total += p == 0 ? gap != 0 : p == 1 ? gap : p == 2 ? gap * gap : std::pow(gap, p);
    }
  }
  if (std::isinf(total) && Saturates()) total = FLT_MAX;  // So the root looks like any other distance.
  if (p == 0 || p == 1 || std::isinf(p)) return total;
  return p == 2 ? std::sqrt(total) : std::pow(total, 1 / p);
}

}  // namespace mock
