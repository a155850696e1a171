// cdist and pdist: stores each block's distances.
#include "kernels/cdist/cdist.h"

#include "kernels/metrics/block.h"

namespace cdist {
namespace {

template <typename T>
void MeasureIn(const DistanceJob& job) {
  const Pairs& pairs = job.pairs;
  // With few features there is too little arithmetic to hide reading y before it is overwritten.
  const bool prefers_streaming = pairs.features < kFewFeatures && IsStreamed<T>(pairs, job.y);
  const bool may_write_in_place =
      pairs.layout == Layout::kAll && job.y.dtype == kDTypeOf<T> && !prefers_streaming;
  const KnownLengths<T> known(job);
  pairs.ForEachBlock(CyclesPerPair(job), ThreadCount(), [&](const Block& block) {
    const Rows first = pairs.FirstRows(job.x1, block), second = pairs.SecondRows(job.x2, block);
    if (may_write_in_place && block.columns % kLanes<T> == 0) {
      const Matrix<T> in_place{job.y.As<T>() + pairs.RunOf(block, 0).offset, pairs.columns};
      return MeasureBlock(job.metric, first, second, in_place, known);
    }
    const Matrix<T> values = Scratch<BlockBuffer<T>>().matrix();
    MeasureBlock(job.metric, first, second, values, known);
    WriteBlock(pairs, block, values, job.y);
  });
}

}  // namespace

template <>
void Measure<kTarget>(const DistanceJob& job) {
  job.InDouble() ? MeasureIn<double>(job) : MeasureIn<float>(job);
}

}  // namespace cdist
