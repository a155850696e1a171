// Entry points of nearest.
#include "kernels/nearest/nearest.h"

#include "kernels/engine/operands.h"

namespace cdist {
namespace {

void Search(const FilteredInputs& in, const Found& out, const Settings& settings) {
  const SearchOperands search("Nearest", in, out, settings);
  if (ElementCount(out.y.shape) == 0) return;
  const Pairs& pairs = search.pairs;
  const MeasuredRows rows({search.metric, pairs, in.x1, in.x2, out.y}, in.x1, in.x2, /*is_search=*/true);
  const NearestOptions options{in.FilterFor(pairs, /*excludes_self=*/false), search.excludes_self,
                               settings.Flag("largest"), search.radii()};
  OnTarget([&](auto target) { FindNearest<target>(rows.job(), options, out.picks.As<int64_t>()); });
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

}  // namespace

CDIST_EXPORT_KERNEL(Nearest, LaunchNearest)
CDIST_EXPORT_KERNEL(NearestAmong, LaunchNearestAmong)

}  // namespace cdist
