// Reads the settings and operands that several entry points share.
#pragma once

#include "base/boundary.h"
#include "kernels/metrics/measured_rows.h"
#include "kernels/simd/scalars.h"

namespace cdist {

inline Metric ReadMetric(const Settings& settings) {
  for (const MetricKind* kind : kFlaggedKinds) {
    // A kind that is a square is measured as p = 2, without the root.
    if (settings.Flag(kind->flag)) return {2, kind->is_square, kind};
  }
  return {settings.Double("p"), settings.Bool("squared")};
}

// Expands to [..., P, R] the shape of a side operand that has only the last `axes` of those two.
inline Shape SideShape(const Tensor& operand, int axes, int64_t mapped) {
  Shape shape = Align(operand.shape, std::max<size_t>(operand.shape.size(), mapped + axes), mapped);
  shape.insert(shape.end() - axes, 2 - axes, 1);
  return shape;
}

// Likewise for an operand that is a scalar or has a value for each query.
inline Shape ShapeByQuery(const Tensor& operand, int64_t mapped) {
  Shape shape = SideShape(operand, 1, mapped);
  std::swap(shape.end()[-2], shape.back());
  return shape;
}

// The first inputs of a search or a row reduction. The scalar is a radius or a temperature.
struct FilteredInputs {
  Tensor x1, x2, x2_mask, mask, scalar;

  SideShapes Sides(int64_t mapped) const {
    return {SideShape(x2_mask, 1, mapped), SideShape(mask, 2, mapped), ShapeByQuery(scalar, mapped)};
  }

  Filter FilterFor(const Pairs& pairs, bool excludes_self) const {
    return Filter(pairs, x2_mask.As<uint8_t>(), mask.As<uint8_t>(), excludes_self);
  }
};

struct Found {
  Tensor y, picks;
};

// What the entry points of nearest and ball_query both read.
class SearchOperands {
 public:
  SearchOperands(const char* op, const FilteredInputs& in, const Found& out, const Settings& settings)
      : metric(ReadMetric(settings)),
        excludes_self(settings.Flag("exclude_self")),
        pairs(Layout::kPicked, in.x1.shape, in.x2.shape, settings.Int("mapped"), &out.picks,
              in.Sides(settings.Int("mapped")), excludes_self),
        radii_(settings.Flag("has_radius") ? ReadRadii(op, in.scalar)
                                           : std::vector<double>(ElementCount(in.scalar.shape), NAN)) {}

  Radii radii() const { return {radii_.data(), pairs.side_steps[kScalar].row}; }

  const Metric metric;
  const bool excludes_self;
  const Pairs pairs;

 private:
  std::vector<double> ReadRadii(const char* op, const Tensor& radius) const {
    const std::vector<double> radii = ReadScalars(radius);
    const double lowest = metric.kind->is_signed ? -INFINITY : 0;
    for (double each : radii) {
      if (!(each >= lowest)) Refuse(op, "'radius' must be in [", lowest, ", inf], but got ", each, ".");
    }
    return radii;
  }

  const std::vector<double> radii_;
};

}  // namespace cdist
