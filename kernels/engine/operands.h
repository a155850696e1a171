// Reads what the distance kernels' entry points share.
#pragma once

#include "base/boundary.h"
#include "kernels/metrics/job.h"

namespace cdist {

inline Metric ReadMetric(const Settings& settings) {
  for (const MetricKind* kind : kFlaggedKinds) {
    // As a square, a kind is measured by the norm of p = 2, without its root.
    if (settings.Flag(kind->flag)) return {2, kind->is_square, kind};
  }
  return {settings.Double("p"), settings.Bool("squared")};
}

// The shape of a side operand that has the last `axes` of [P, R], with both.
inline Shape SideShape(const Tensor& operand, int axes, int64_t mapped) {
  Shape shape = Align(operand.shape, std::max<size_t>(operand.shape.size(), mapped + axes), mapped);
  shape.insert(shape.end() - axes, 2 - axes, 1);
  return shape;
}

// Likewise for one that has only P, or neither.
inline Shape ShapeByQuery(const Tensor& operand, int64_t mapped) {
  Shape shape = SideShape(operand, 1, mapped);
  std::swap(shape.end()[-2], shape.back());
  return shape;
}

// How the inputs of a reduction over each query's pairs start. The scalar is a radius or a temperature.
struct FilteredInputs {
  Tensor x1, x2, x2_mask, mask, scalar;

  SideShapes Sides(int64_t mapped) const {
    return {SideShape(x2_mask, 1, mapped), SideShape(mask, 2, mapped), ShapeByQuery(scalar, mapped)};
  }

  Filter FilterFor(const Pairs& pairs, bool excludes_self) const {
    return Filter(pairs, x2_mask.As<uint8_t>(), mask.As<uint8_t>(), excludes_self);
  }
};

template <Target>
void ReadDoubles(Array floats, int64_t count, double* to);

// A scalar, or under vmap several. A Python float comes as its bits in an int64, which mixed precision leaves
// alone.
inline std::vector<double> ReadScalars(const Tensor& scalars) {
  const Array floats{scalars.data, scalars.dtype == DType::kInt64 ? DType::kFloat64 : scalars.dtype};
  std::vector<double> values(ElementCount(scalars.shape));
  OnTarget([&](auto target) { ReadDoubles<target>(floats, values.size(), values.data()); });
  return values;
}

}  // namespace cdist
