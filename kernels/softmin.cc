// softmin's entry points.
#include "kernels/softmin.h"

#include <cmath>

#include "kernels/clear.h"
#include "kernels/measured_rows.h"
#include "kernels/operands.h"

namespace cdist {
namespace {

Tensor WithDataIf(bool has_data, Tensor tensor) {
  if (!has_data) tensor.data = nullptr;
  return tensor;
}

// Calls run(softmin, measured rows), unless there are no queries.
template <typename Run>
void WithSoftmin(const FilteredInputs& in, const Tensor& bias, Array y, const Tensor& sums,
                 const Settings& settings, Run run) {
  const std::vector<double> temperatures = ReadScalars(in.scalar);
  for (double each : temperatures) {
    if (!(each > 0 && std::isfinite(each))) {
      Refuse("Softmin", "'temperature' must be positive and finite, but got ", each, ".");
    }
  }
  if (ElementCount(sums.shape) == 0) return;
  const int64_t mapped = settings.Int("mapped");
  const bool excludes_self = settings.Flag("exclude_self");
  SideShapes sides = in.Sides(mapped);
  sides[kLogWeights] = SideShape(bias, 1, mapped);
  const Pairs pairs(Layout::kReduced, in.x1.shape, in.x2.shape, mapped, nullptr, sides, excludes_self);
  const MeasuredRows rows({ReadMetric(settings), pairs, in.x1, in.x2, y}, in.x1, in.x2);
  const Tensor given_bias = WithDataIf(settings.Flag("has_bias"), bias);
  run(SoftminJob{rows.job(), in.FilterFor(pairs, excludes_self), given_bias, temperatures,
                 sums.As<AnchoredSum>()},
      rows);
}

void LaunchSoftmin(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor bias, y, sums;
  };
  const Rest rest = Last<Rest>(tensors);
  const auto measure = [](const SoftminJob& softmin, const MeasuredRows&) {
    OnTarget([&](auto target) { MeasureSoftmin<target>(softmin); });
  };
  WithSoftmin(First<FilteredInputs>(tensors), rest.bias, rest.y, rest.sums, settings, measure);
}

void LaunchSoftminGrad(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor bias, sums, dy, dx1, dx2, dtemperature, dbias;
  };
  const FilteredInputs in = First<FilteredInputs>(tensors);
  const Rest rest = Last<Rest>(tensors);
  for (const Tensor& gradient : {rest.dx1, rest.dx2, rest.dtemperature, rest.dbias}) Clear(gradient);
  const auto differentiate = [&](const SoftminJob& softmin, const MeasuredRows& rows) {
    const Tensor dtemperature =
        WithDataIf(IsFloat(in.scalar.dtype), rest.dtemperature);  // Not of a constant.
    const Tensor dbias = WithDataIf(softmin.bias.data != nullptr, rest.dbias);
    const InputArrays dx{rest.dx1, rest.dx2};
    OnTarget([&](auto target) { SoftminGradient<target>(softmin, rest.dy, dx, dbias, dtemperature); });
    rows.PullBack(dx);
  };
  const Array no_y{nullptr, rest.dx1.dtype};  // The distances are measured again, in the gradients' type.
  WithSoftmin(in, rest.bias, no_y, rest.sums, settings, differentiate);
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
