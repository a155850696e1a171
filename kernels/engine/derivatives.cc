// The distance kernels' entry points. Inference has checked the shapes and dtypes.
#include <cmath>

#include "kernels/engine/operands.h"
#include "kernels/metrics/job.h"
#include "kernels/metrics/measured_rows.h"
#include "kernels/runtime/clear.h"
#include "kernels/runtime/cost_model.h"

namespace cdist {

std::atomic<int64_t> shortcut_counts[kEveryPair];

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

struct Found {
  Tensor y, picks;
};

// What the searches' entry points share.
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

void Search(const FilteredInputs& in, const Found& out, const Settings& settings) {
  const SearchOperands search("Nearest", in, out, settings);
  if (ElementCount(out.y.shape) == 0) return;
  const Pairs& pairs = search.pairs;
  const bool is_x2_read_once = pairs.rows * pairs.batch.Varying(true, false).Count() <= kMostGlancing;
  const MeasuredRows rows({search.metric, pairs, in.x1, in.x2, out.y}, in.x1, in.x2, is_x2_read_once);
  const Wanted wanted{in.FilterFor(pairs, /*excludes_self=*/false), search.excludes_self,
                      settings.Flag("largest"), search.radii()};
  OnTarget([&](auto target) { FindNearest<target>(rows.job(), wanted, out.picks.As<int64_t>()); });
}

void LaunchBallQuery(const Tensors& tensors, const Settings& settings) {
  struct Outputs {
    Tensor y, picks, counts;
  };
  const FilteredInputs in = First<FilteredInputs>(tensors);
  const Outputs out = Last<Outputs>(tensors);
  const SearchOperands search("BallQuery", in, {out.y, out.picks}, settings);
  if (ElementCount(out.y.shape) == 0) return;
  const MeasuredRows rows({search.metric, search.pairs, in.x1, in.x2, out.y}, in.x1, in.x2);
  const Balls balls{in.FilterFor(search.pairs, search.excludes_self), search.radii(),
                    settings.Flag("pad_with_first")};
  OnTarget([&](auto target) {
    FindInBalls<target>(rows.job(), balls, out.picks.As<int64_t>(), out.counts.As<int64_t>());
  });
}

void LaunchNearestAmong(const Tensors& tensors, const Settings& settings) {
  Search(First<FilteredInputs>(tensors), Last<Found>(tensors), settings);
}

void LaunchNearest(const Tensors& tensors, const Settings& settings) {
  struct Inputs {
    Tensor x1, x2, x2_mask;
  };
  const Inputs in = First<Inputs>(tensors);
  uint8_t yes = 1;
  const Tensor every_pair{{&yes, DType::kBool}, Shape(settings.Int("mapped"), 1)},
      no_radius{{}, every_pair.shape};
  Search({in.x1, in.x2, in.x2_mask, every_pair, no_radius}, Last<Found>(tensors), settings);
}

// What the forward pass saved, which is how the derivatives' inputs start.
class Saved {
  struct Inputs {
    Tensor x1, x2, picks, y;
  };

 public:
  Saved(const Tensors& tensors, const Settings& settings)
      : in_(First<Inputs>(tensors)),
        layout_(ReadLayout(settings)),
        picks_(CheckedPicks(in_.picks, in_.x2.Size(-2))),
        rows_({ReadMetric(settings), ReadPairs(settings), in_.x1, in_.x2, in_.y}, in_.x1, in_.x2) {}

  const MeasuredRows& rows() const { return rows_; }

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

  Pairs ReadPairs(const Settings& settings) {
    const Tensor picks{{picks_.data(), DType::kInt64}, in_.picks.shape};
    return Pairs(layout_, in_.x1.shape, in_.x2.shape, settings.Int("mapped"), &picks);
  }

  const Inputs in_;
  const Layout layout_;
  std::vector<int64_t> picks_;
  const MeasuredRows rows_;
};

void LaunchGrad(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor dy, dx1, dx2;
  };
  const Rest in = Last<Rest>(tensors);
  Clear(in.dx1), Clear(in.dx2);
  const Saved saved(tensors, settings);
  OnTarget([&](auto target) { Gradient<target>(saved.rows().job(), in.dy, {in.dx1, in.dx2}); });
  saved.rows().PullBack({in.dx1, in.dx2});
}

void LaunchTangent(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor t1, t2, ty;
  };
  const Rest in = Last<Rest>(tensors);
  Clear(in.ty);
  const Saved saved(tensors, settings);
  saved.rows().Tangent({in.t1, in.t2}, [&](InputArrays t) {
    OnTarget([&](auto target) { Tangent<target>(saved.rows().job(), t, in.ty); });
  });
}

void LaunchCurvature(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor t1, t2, dy, ty, dx1, dx2;
  };
  const Rest in = Last<Rest>(tensors);
  Clear(in.dx1), Clear(in.dx2);
  const Saved saved(tensors, settings);
  const Distances& job = saved.rows().job();
  const InputArrays dx{in.dx1, in.dx2};
  saved.rows().Curvature(
      {in.t1, in.t2}, dx,
      [&](InputArrays t) { OnTarget([&](auto target) { Curvature<target>(job, t, in.dy, in.ty, dx); }); },
      [&](InputArrays g) { OnTarget([&](auto target) { Gradient<target>(job, in.dy, g); }); });
}

void RefuseThirdOrder(const Tensors&, const Settings&) {
  Refuse("Cdist", "derivatives are available to the second order, but got a third.");
}

}  // namespace

CDIST_EXPORT_KERNEL(Cdist, LaunchCdist)
CDIST_EXPORT_KERNEL(Pdist, LaunchPdist)
CDIST_EXPORT_KERNEL(Nearest, LaunchNearest)
CDIST_EXPORT_KERNEL(NearestAmong, LaunchNearestAmong)
CDIST_EXPORT_KERNEL(BallQuery, LaunchBallQuery)
CDIST_EXPORT_KERNEL(DistanceGrad, LaunchGrad)
CDIST_EXPORT_KERNEL(DistanceTangent, LaunchTangent)
CDIST_EXPORT_KERNEL(DistanceCurvature, LaunchCurvature)
CDIST_EXPORT_KERNEL(DistanceThirdOrder, RefuseThirdOrder)

}  // namespace cdist
