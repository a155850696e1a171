// farthest_points' entry point.
#include "kernels/farthest_points/farthest_points.h"

#include "kernels/engine/operands.h"

namespace cdist {
namespace {

void LaunchFarthestPoints(const Tensors& tensors, const Settings& settings) {
  struct Operands {
    Tensor x, mask, start, picks;
  };
  const Operands in = First<Operands>(tensors);
  const int64_t mapped = settings.Int("mapped"), rows = in.x.Size(-2), size = ElementCount(in.picks.shape);
  int64_t* const picks = in.picks.As<int64_t>();
  // Copied, because the user may write to the tensor while this kernel runs.
  const std::vector<int64_t> starts(in.start.As<int64_t>(),
                                    in.start.As<int64_t>() + ElementCount(in.start.shape));
  for (int64_t start : starts) {
    if (start < 0 || (start >= rows && rows > 0)) {
      Refuse("FarthestPoints", "'start' must be in [0, ", rows > 0 ? std::to_string(rows) : "N",
             "), but got ", start, ".");
    }
  }
  if (size == 0 || rows == 0) return void(std::fill_n(picks, size, -1));
  const SideShapes sides{SideShape(in.mask, 1, mapped), {}, SideShape(in.start, 0, mapped)};
  const Pairs pairs(Layout::kReduced, in.x.shape, in.x.shape, mapped, nullptr, sides, /*keeps_entries=*/true);
  const MeasuredRows measured({ReadMetric(settings), pairs, in.x, in.x, {nullptr, in.x.dtype}}, in.x, in.x);
  const Filter filter(pairs, in.mask.As<uint8_t>(), &RowMask::kAlways);
  const Sampling sampling{measured.job(), filter, starts.data(), in.picks.Size(-1)};
  OnTarget([&](auto target) { SampleFarthest<target>(sampling, picks); });
}

}  // namespace

CDIST_EXPORT_KERNEL(FarthestPoints, LaunchFarthestPoints)

}  // namespace cdist
