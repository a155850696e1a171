// The distance kernels' entry points. Inference has checked the shapes and dtypes.
#include "kernels/distance.h"

#include <cmath>

#include "kernels/clear.h"
#include "kernels/cosine.h"
#include "kernels/operands.h"
#include "kernels/shortcut_counts.h"

namespace cdist {

ShortcutCounts shortcut_counts;

namespace {

void MeasurePairs(Layout layout, const Tensor& x1, const Tensor& x2, const Tensor& y,
                  const Settings& settings) {
  if (ElementCount(y.shape) == 0) return;
  const Pairs pairs(layout, x1.shape, x2.shape, settings.Int("mapped"));
  const Inputs inputs({ReadMetric(settings), pairs, x1, x2, y}, x1, x2);
  OnTarget([&](auto target) { Measure<target>(inputs.job()); });
}

void LaunchCdist(const Tensors& tensors, const Settings& settings) {
  MeasurePairs(Layout::kAll, tensors[0], tensors[1], tensors[2], settings);
}

void LaunchPdist(const Tensors& tensors, const Settings& settings) {
  MeasurePairs(Layout::kAbove, tensors[0], tensors[0], tensors[1], settings);
}

// (x1, x2, x2_mask, mask, radius) -> (y, picks)
void LaunchNearestAmong(const Tensors& tensors, const Settings& settings) {
  const Tensor &x1 = tensors[0], &x2 = tensors[1], &x2_mask = tensors[2], &mask = tensors[3];
  const Tensor &radius = tensors[4], &y = tensors[5], &picks = tensors[6];
  std::vector<double> radii = ReadScalars(radius);
  for (double& each : radii) {
    if (!settings.Flag("has_radius")) {
      each = NAN;
    } else if (each >= 0) {
      each = std::abs(each);  // The bits of -0.0 would not sort.
    } else {
      Refuse("Nearest", "'radius' must be in [0, inf], but got ", each, ".");
    }
  }
  if (ElementCount(y.shape) == 0) return;
  const int64_t mapped = settings.Int("mapped");
  const bool excludes_self = settings.Flag("exclude_self");
  const SideShapes sides{SideShape(x2_mask, 1, mapped), SideShape(mask, 2, mapped),
                         SideShape(radius, 0, mapped)};
  const Pairs pairs(Layout::kPicked, x1.shape, x2.shape, mapped, &picks, sides, excludes_self);
  const bool is_x2_read_once = pairs.rows * pairs.batch.Varying(true, false).Count() <= kMostGlancing;
  const Inputs inputs({ReadMetric(settings), pairs, x1, x2, y}, x1, x2, is_x2_read_once);
  const Filter filter(pairs, x2_mask.As<uint8_t>(), mask.As<uint8_t>());
  const Wanted wanted{filter, excludes_self, settings.Flag("largest"), radii.data()};
  OnTarget([&](auto target) { FindNearest<target>(inputs.job(), wanted, picks.As<int64_t>()); });
}

// (x1, x2, x2_mask) -> (y, picks)
void LaunchNearest(Tensors tensors, const Settings& settings) {
  uint8_t every_pair = 1;
  double no_radius = 0;
  const Shape scalar(settings.Int("mapped"), 1);
  tensors.insert(tensors.begin() + 3,
                 {{{&every_pair, DType::kBool}, scalar}, {{&no_radius, DType::kFloat64}, scalar}});
  LaunchNearestAmong(tensors, settings);
}

// What the forward pass saved, which is how the derivatives' inputs start: (x1, x2, picks, y).
class Saved {
 public:
  Saved(const Tensors& tensors, const Settings& settings)
      : layout_(ReadLayout(settings)),
        picks_(CheckedPicks(tensors[2], tensors[1].Size(-2))),
        inputs_({ReadMetric(settings), ReadPairs(tensors, settings), tensors[0], tensors[1], tensors[3]},
                tensors[0], tensors[1]) {}

  const Inputs& inputs() const { return inputs_; }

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
  const Inputs inputs_;
};

// Returns the last two tensors, zeroed.
InputArrays ClearGradients(const Tensors& tensors) {
  Clear(tensors.end()[-2]);
  Clear(tensors.end()[-1]);
  return {tensors.end()[-2], tensors.end()[-1]};
}

void LaunchGrad(const Tensors& tensors, const Settings& settings) {
  Saved(tensors, settings).inputs().Gradient(tensors[4], ClearGradients(tensors));
}

void LaunchTangent(const Tensors& tensors, const Settings& settings) {
  Clear(tensors[6]);
  Saved(tensors, settings).inputs().Tangent({tensors[4], tensors[5]}, tensors[6]);
}

void LaunchCurvature(const Tensors& tensors, const Settings& settings) {
  const Saved saved(tensors, settings);
  saved.inputs().Curvature({tensors[4], tensors[5]}, tensors[6], tensors[7], ClearGradients(tensors));
}

void RefuseThirdOrder(const Tensors&, const Settings&) {
  Refuse("Cdist", "derivatives are available to the second order, but got a third.");
}

}  // namespace

CDIST_EXPORT_KERNEL(Cdist, LaunchCdist)
CDIST_EXPORT_KERNEL(Pdist, LaunchPdist)
CDIST_EXPORT_KERNEL(Nearest, LaunchNearest)
CDIST_EXPORT_KERNEL(NearestAmong, LaunchNearestAmong)
CDIST_EXPORT_KERNEL(DistanceGrad, LaunchGrad)
CDIST_EXPORT_KERNEL(DistanceTangent, LaunchTangent)
CDIST_EXPORT_KERNEL(DistanceCurvature, LaunchCurvature)
CDIST_EXPORT_KERNEL(DistanceThirdOrder, RefuseThirdOrder)

}  // namespace cdist
