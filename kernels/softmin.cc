// softmin's entry points. Their inputs start with (x1, x2, x2_mask, mask, temperature, bias).
#include "kernels/softmin.h"

#include <cmath>

#include "kernels/clear.h"
#include "kernels/cosine.h"
#include "kernels/operands.h"

namespace cdist {
namespace {

Tensor WithDataIf(bool has_data, Tensor tensor) {
  if (!has_data) tensor.data = nullptr;
  return tensor;
}

// Calls run(softmin, inputs), unless there are no rows.
template <typename Run>
void WithSoftmin(const Tensors& tensors, const Settings& settings, Array y, const Tensor& sums, Run run) {
  const Tensor &x1 = tensors[0], &x2 = tensors[1], &x2_mask = tensors[2], &mask = tensors[3];
  const Tensor &temperature = tensors[4], &bias = tensors[5];
  const std::vector<double> temperatures = ReadScalars(temperature);
  for (double each : temperatures) {
    if (!(each > 0 && std::isfinite(each))) {
      Refuse("Softmin", "'temperature' must be positive and finite, but got ", each, ".");
    }
  }
  if (ElementCount(sums.shape) == 0) return;
  const int64_t mapped = settings.Int("mapped");
  const bool excludes_self = settings.Flag("exclude_self");
  const SideShapes sides{SideShape(x2_mask, 1, mapped), SideShape(mask, 2, mapped),
                         SideShape(temperature, 0, mapped), SideShape(bias, 1, mapped)};
  const Pairs pairs(Layout::kReduced, x1.shape, x2.shape, mapped, nullptr, sides, excludes_self);
  const Inputs inputs({ReadMetric(settings), pairs, x1, x2, y}, x1, x2);
  const Filter filter(pairs, x2_mask.As<uint8_t>(), mask.As<uint8_t>(), excludes_self);
  const Tensor given_bias = WithDataIf(settings.Flag("has_bias"), bias);
  run(SoftminJob{inputs.job(), filter, given_bias, temperatures, sums.As<AnchoredSum>()}, inputs);
}

// (...) -> (y, sums)
void LaunchSoftmin(const Tensors& tensors, const Settings& settings) {
  WithSoftmin(tensors, settings, tensors[6], tensors[7], [](const SoftminJob& softmin, const Inputs&) {
    OnTarget([&](auto target) { MeasureSoftmin<target>(softmin); });
  });
}

// (..., sums, dy) -> (dx1, dx2, dtemperature, dbias)
void LaunchSoftminGrad(const Tensors& tensors, const Settings& settings) {
  for (int output = 8; output < 12; ++output) Clear(tensors[output]);
  const InputArrays dx{tensors[8], tensors[9]};
  const Tensor dtemperature = WithDataIf(IsFloat(tensors[4].dtype), tensors[10]);
  const Tensor dbias = WithDataIf(settings.Flag("has_bias"), tensors[11]);
  const Array no_y{nullptr, dx.first.dtype};
  WithSoftmin(tensors, settings, no_y, tensors[6], [&](const SoftminJob& softmin, const Inputs& inputs) {
    OnTarget([&](auto target) { SoftminGradient<target>(softmin, tensors[7], dx, dbias, dtemperature); });
    inputs.PullBack(dx);
  });
}

void RefuseSecondOrder(const Tensors&, const Settings&) {
  Refuse("Softmin",
         "a second derivative, or a jvp, needs 'with mindspore_cdist.portable():' round the call.");
}

}  // namespace

CDIST_EXPORT_KERNEL(Softmin, LaunchSoftmin)
CDIST_EXPORT_KERNEL(SoftminGrad, LaunchSoftminGrad)
CDIST_EXPORT_KERNEL(SoftminSecondOrder, RefuseSecondOrder)

}  // namespace cdist
