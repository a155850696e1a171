// Entry points of cdist and pdist.
#include "kernels/cdist/cdist.h"

#include "kernels/engine/operands.h"

namespace cdist {
namespace {

void MeasurePairs(Layout layout, const Tensor& x1, const Tensor& x2, const Tensor& y,
                  const Settings& settings) {
  if (ElementCount(y.shape) == 0) return;
  const Pairs pairs(layout, x1.shape, x2.shape, settings.Int("mapped"));
  const MeasuredRows rows({ReadMetric(settings), pairs, x1, x2, y}, x1, x2);
  OnTarget([&](auto target) { Measure<target>(rows.job()); });
}

void LaunchCdist(const Tensors& tensors, const Settings& settings) {
  MeasurePairs(Layout::kAll, tensors[0], tensors[1], tensors[2], settings);
}

void LaunchPdist(const Tensors& tensors, const Settings& settings) {
  MeasurePairs(Layout::kAbove, tensors[0], tensors[0], tensors[1], settings);
}

}  // namespace

CDIST_EXPORT_KERNEL(Cdist, LaunchCdist)
CDIST_EXPORT_KERNEL(Pdist, LaunchPdist)

}  // namespace cdist
