// Reads and writes floats of any dtype as doubles, for code that is not compiled per target.
#pragma once

#include "base/tensor.h"
#include "kernels/runtime/target.h"

namespace cdist {

template <Target>
void ReadDoubles(Array floats, int64_t offset, int64_t count, double* to);

template <Target>
void WriteDoubles(const double* from, int64_t count, Array floats, int64_t offset);

// Reads a whole tensor. An int64 holds the bits of a Python float, which hides it from mixed precision.
inline std::vector<double> ReadScalars(const Tensor& scalars) {
  const Array floats{scalars.data, scalars.dtype == DType::kInt64 ? DType::kFloat64 : scalars.dtype};
  std::vector<double> values(ElementCount(scalars.shape));
  OnTarget([&](auto target) { ReadDoubles<target>(floats, 0, values.size(), values.data()); });
  return values;
}

}  // namespace cdist
