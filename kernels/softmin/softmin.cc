// softmin's entry points.
#include "kernels/softmin/softmin.h"

#include <cmath>

#include "kernels/engine/operands.h"
#include "kernels/runtime/pool.h"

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

// The first inputs of every derivative.
struct Saved {
  FilteredInputs in;
  Tensor bias, sums;
};

struct OfOperands {
  Tensor x1, x2, temperature, bias;

  void Clear() const {
    for (const Tensor& each : {x1, x2, temperature, bias}) cdist::Clear(each);
  }

  // A constant temperature has no derivative.
  SoftminArrays For(const Saved& saved, const SoftminJob& softmin, InputArrays x) const {
    return {x, WithDataIf(IsFloat(saved.in.scalar.dtype), temperature),
            WithDataIf(softmin.bias.data != nullptr, bias)};
  }
};

// y is null, so that the distances are measured again, in the derivatives' dtype.
template <typename Run>
void WithSaved(const Tensors& tensors, const Settings& settings, Run run) {
  const Saved saved{First<FilteredInputs>(tensors), tensors[5], tensors[6]};
  WithSoftmin(saved.in, saved.bias, {nullptr, tensors.back().dtype}, saved.sums, settings,
              [&](const SoftminJob& softmin, const MeasuredRows& rows) { run(saved, softmin, rows); });
}

constexpr int kSavedCount = 7;

OfOperands OperandsAt(const Tensors& tensors, int place) {
  return {tensors[place], tensors[place + 1], tensors[place + 2], tensors[place + 3]};
}

// The saved tensors are followed by dy and the gradients.
void LaunchGrad(const Tensors& tensors, const Settings& settings) {
  const OfOperands out = Last<OfOperands>(tensors);
  out.Clear();
  WithSaved(tensors, settings, [&](const Saved& saved, const SoftminJob& softmin, const MeasuredRows& rows) {
    const SoftminArrays gradients = out.For(saved, softmin, {out.x1, out.x2});
    OnTarget([&](auto target) { GradientOfSoftmin<target>(softmin, tensors[kSavedCount], gradients); });
    rows.PullBack(gradients.x);
  });
}

// The saved tensors are followed by the tangents and ty.
void LaunchJvp(const Tensors& tensors, const Settings& settings) {
  const OfOperands given = OperandsAt(tensors, kSavedCount);
  WithSaved(tensors, settings, [&](const Saved& saved, const SoftminJob& softmin, const MeasuredRows& rows) {
    rows.Jvp({given.x1, given.x2}, [&](InputArrays t) {
      OnTarget(
          [&](auto target) { JvpOfSoftmin<target>(softmin, given.For(saved, softmin, t), tensors.back()); });
    });
  });
}

// The saved tensors are followed by the tangents, dy, ty and the Hessian-vector products.
void LaunchHvp(const Tensors& tensors, const Settings& settings) {
  const OfOperands given = OperandsAt(tensors, kSavedCount), out = Last<OfOperands>(tensors);
  const Tensor &dy = tensors[kSavedCount + 4], &ty = tensors[kSavedCount + 5];
  out.Clear();
  WithSaved(tensors, settings, [&](const Saved& saved, const SoftminJob& softmin, const MeasuredRows& rows) {
    const SoftminArrays hvps = out.For(saved, softmin, {out.x1, out.x2});
    const auto add = [&](InputArrays t) {
      OnTarget(
          [&](auto target) { HvpOfSoftmin<target>(softmin, given.For(saved, softmin, t), dy, ty, hvps); });
    };
    rows.Hvp({given.x1, given.x2}, hvps.x, add, [&](InputArrays g) {
      OnTarget([&](auto target) { GradientOfSoftmin<target>(softmin, dy, {g, {}, {}}); });
    });
  });
}

// MindIR files of format version 2 call this for a second derivative, without the operands that one needs.
void RefuseSecondOrder(const Tensors&, const Settings&) {
  Refuse("Softmin",
         "a second derivative is missing from this file, which an older release wrote. Export it again.");
}

}  // namespace

CDIST_EXPORT_KERNEL(Softmin, LaunchSoftmin)
CDIST_EXPORT_KERNEL(SoftminGrad, LaunchGrad)
CDIST_EXPORT_KERNEL(SoftminTangent, LaunchJvp)
CDIST_EXPORT_KERNEL(SoftminCurvature, LaunchHvp)
CDIST_EXPORT_KERNEL(SoftminSecondOrder, RefuseSecondOrder)

}  // namespace cdist
