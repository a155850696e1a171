// Entry point of ball_query.
#include "kernels/ball_query/ball_query.h"

#include "kernels/engine/operands.h"

namespace cdist {
namespace {

void LaunchBallQuery(const Tensors& tensors, const Settings& settings) {
  struct Outputs {
    Tensor y, picks, counts;
  };
  const FilteredInputs in = First<FilteredInputs>(tensors);
  const Outputs out = Last<Outputs>(tensors);
  const SearchOperands search("BallQuery", in, {out.y, out.picks}, settings);
  if (ElementCount(out.y.shape) == 0) return;
  const MeasuredRows rows({search.metric, search.pairs, in.x1, in.x2, out.y}, in.x1, in.x2,
                          /*is_search=*/true);
  const BallOptions balls{in.FilterFor(search.pairs, search.excludes_self), search.radii(),
                          settings.Flag("pad_with_first")};
  OnTarget([&](auto target) {
    FindInBalls<target>(rows.job(), balls, out.picks.As<int64_t>(), out.counts.As<int64_t>());
  });
}

}  // namespace

CDIST_EXPORT_KERNEL(BallQuery, LaunchBallQuery)

}  // namespace cdist
