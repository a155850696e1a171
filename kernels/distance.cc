// The distance kernels' entry points. Inference has checked the shapes and dtypes.
#include "kernels/distance.h"

#include <clocale>
#include <cstdlib>

#include "kernels/boundary.h"

namespace cdist {
namespace {

Metric ReadMetric(Attributes& attributes) {
  static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);  // The user's may expect "1,5".
  return {strtod_l(attributes.String("p").c_str(), nullptr, c_locale), attributes.Bool("squared")};
}

void MeasurePairs(Layout layout, const Tensor& x1, const Tensor& x2, const Tensor& y,
                  Attributes& attributes) {
  if (ElementCount(y.shape) == 0) return;
  const Distances job{ReadMetric(attributes), Pairs(layout, x1.shape, x2.shape, attributes.Int("mapped")), x1,
                      x2, y};
  OnTarget([&](auto target) { Measure<target>(job); });
}

void LaunchCdist(const Tensors& tensors, Attributes& attributes) {
  MeasurePairs(Layout::kAll, tensors[0], tensors[1], tensors[2], attributes);
}

void LaunchPdist(const Tensors& tensors, Attributes& attributes) {
  MeasurePairs(Layout::kAbove, tensors[0], tensors[0], tensors[1], attributes);
}

void LaunchNearest(const Tensors& tensors, Attributes& attributes) {
  const Tensor &x1 = tensors[0], &x2 = tensors[1], &mask = tensors[2], &y = tensors[3], &picks = tensors[4];
  if (ElementCount(y.shape) == 0) return;
  const int64_t mapped = attributes.Int("mapped");
  const Distances job{ReadMetric(attributes),
                      Pairs(Layout::kPicked, x1.shape, x2.shape, mapped, &picks, &mask.shape), x1, x2, y};
  const bool mask_varies = int64_t(mask.shape.size()) > mapped && mask.Size(-1) > 1;
  OnTarget(
      [&](auto target) { FindNearest<target>(job, mask.As<uint8_t>(), mask_varies, picks.As<int64_t>()); });
}

// The derivatives' inputs start with (x1, x2, picks, y).
Distances ReadMeasured(const Tensors& tensors, Attributes& attributes) {
  const std::string pairs = attributes.String("pairs");
  const Layout layout = pairs == "all" ? Layout::kAll : pairs == "above" ? Layout::kAbove : Layout::kPicked;
  const Tensor &x1 = tensors[0], &x2 = tensors[1];
  return {ReadMetric(attributes), Pairs(layout, x1.shape, x2.shape, attributes.Int("mapped"), &tensors[2]),
          x1, x2, tensors[3]};
}

// Returns the last two tensors, zeroed.
Both ClearGradients(const Tensors& tensors) {
  Clear(tensors.end()[-2]);
  Clear(tensors.end()[-1]);
  return {tensors.end()[-2], tensors.end()[-1]};
}

void LaunchGrad(const Tensors& tensors, Attributes& attributes) {
  const Distances job = ReadMeasured(tensors, attributes);
  OnTarget([&](auto target) { Gradient<target>(job, tensors[4], ClearGradients(tensors)); });
}

void LaunchTangent(const Tensors& tensors, Attributes& attributes) {
  const Distances job = ReadMeasured(tensors, attributes);
  Clear(tensors[6]);
  OnTarget([&](auto target) { Tangent<target>(job, {tensors[4], tensors[5]}, tensors[6]); });
}

void LaunchCurvature(const Tensors& tensors, Attributes& attributes) {
  const Distances job = ReadMeasured(tensors, attributes);
  OnTarget([&](auto target) {
    Curvature<target>(job, {tensors[4], tensors[5]}, tensors[6], tensors[7], ClearGradients(tensors));
  });
}

void RefuseThirdOrder(const Tensors&, Attributes&) {
  Refuse("Cdist", "derivatives are available to the second order, but got a third.");
}

}  // namespace

CDIST_EXPORT_KERNEL(Cdist, LaunchCdist)
CDIST_EXPORT_KERNEL(Pdist, LaunchPdist)
CDIST_EXPORT_KERNEL(Nearest, LaunchNearest)
CDIST_EXPORT_KERNEL(DistanceGrad, LaunchGrad)
CDIST_EXPORT_KERNEL(DistanceTangent, LaunchTangent)
CDIST_EXPORT_KERNEL(DistanceCurvature, LaunchCurvature)
CDIST_EXPORT_KERNEL(DistanceThirdOrder, RefuseThirdOrder)

}  // namespace cdist
