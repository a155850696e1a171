// The distance kernels' entry points. Inference has checked the shapes and dtypes.
#include "kernels/distance.h"

#include "base/boundary.h"
#include "kernels/clear.h"

namespace cdist {
namespace {

Metric ReadMetric(const Settings& settings) { return {settings.Double("p"), settings.Bool("squared")}; }

void MeasurePairs(Layout layout, const Tensor& x1, const Tensor& x2, const Tensor& y,
                  const Settings& settings) {
  if (ElementCount(y.shape) == 0) return;
  const Distances job{ReadMetric(settings), Pairs(layout, x1.shape, x2.shape, settings.Int("mapped")), x1, x2,
                      y};
  OnTarget([&](auto target) { Measure<target>(job); });
}

void LaunchCdist(const Tensors& tensors, const Settings& settings) {
  MeasurePairs(Layout::kAll, tensors[0], tensors[1], tensors[2], settings);
}

void LaunchPdist(const Tensors& tensors, const Settings& settings) {
  MeasurePairs(Layout::kAbove, tensors[0], tensors[0], tensors[1], settings);
}

void LaunchNearest(const Tensors& tensors, const Settings& settings) {
  const Tensor &x1 = tensors[0], &x2 = tensors[1], &mask = tensors[2], &y = tensors[3], &picks = tensors[4];
  if (ElementCount(y.shape) == 0) return;
  const int64_t mapped = settings.Int("mapped");
  const Distances job{ReadMetric(settings),
                      Pairs(Layout::kPicked, x1.shape, x2.shape, mapped, &picks, &mask.shape), x1, x2, y};
  const bool mask_varies = int64_t(mask.shape.size()) > mapped && mask.Size(-1) > 1;
  OnTarget(
      [&](auto target) { FindNearest<target>(job, {mask.As<uint8_t>(), mask_varies}, picks.As<int64_t>()); });
}

// What the forward pass saved, which is how the derivatives' inputs start: (x1, x2, picks, y).
class Saved {
 public:
  Saved(const Tensors& tensors, const Settings& settings)
      : layout_(ReadLayout(settings)),
        picks_(CheckedPicks(tensors[2], tensors[1].Size(-2))),
        job_{ReadMetric(settings), ReadPairs(tensors, settings), tensors[0], tensors[1], tensors[3]} {}

  const Distances& job() const { return job_; }

 private:
  static Layout ReadLayout(const Settings& settings) {
    const std::string pairs = settings.String("pairs");
    return pairs == "all" ? Layout::kAll : pairs == "above" ? Layout::kAbove : Layout::kPicked;
  }

  // A copy, because the user may hold the same memory, and write to it even while this kernel runs.
  std::vector<int64_t> CheckedPicks(const Tensor& picks, int64_t x2_rows) const {
    if (layout_ != Layout::kPicked) return {};
    std::vector<int64_t> copy(picks.As<int64_t>(), picks.As<int64_t>() + ElementCount(picks.shape));
    for (int64_t pick : copy) {
      if (pick < -1 || pick >= x2_rows) {
        Refuse("Nearest", "the indices must not change before the backward pass, but got ", pick, " for ",
               x2_rows, " rows of 'x2'.");
      }
    }
    return copy;
  }

  Pairs ReadPairs(const Tensors& tensors, const Settings& settings) {
    const Tensor picks{{picks_.data(), DType::kInt64}, tensors[2].shape};
    return Pairs(layout_, tensors[0].shape, tensors[1].shape, settings.Int("mapped"), &picks);
  }

  const Layout layout_;
  std::vector<int64_t> picks_;
  const Distances job_;
};

// Returns the last two tensors, zeroed.
InputArrays ClearGradients(const Tensors& tensors) {
  Clear(tensors.end()[-2]);
  Clear(tensors.end()[-1]);
  return {tensors.end()[-2], tensors.end()[-1]};
}

void LaunchGrad(const Tensors& tensors, const Settings& settings) {
  const Saved saved(tensors, settings);
  OnTarget([&](auto target) { Gradient<target>(saved.job(), tensors[4], ClearGradients(tensors)); });
}

void LaunchTangent(const Tensors& tensors, const Settings& settings) {
  const Saved saved(tensors, settings);
  Clear(tensors[6]);
  OnTarget([&](auto target) { Tangent<target>(saved.job(), {tensors[4], tensors[5]}, tensors[6]); });
}

void LaunchCurvature(const Tensors& tensors, const Settings& settings) {
  const Saved saved(tensors, settings);
  OnTarget([&](auto target) {
    Curvature<target>(saved.job(), {tensors[4], tensors[5]}, tensors[6], tensors[7], ClearGradients(tensors));
  });
}

void RefuseThirdOrder(const Tensors&, const Settings&) {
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
