// The Jacobian-vector product of the distances, as one more policy for the forward microkernel.
#include "kernels/engine/block_derivatives.h"

namespace cdist {
namespace CDIST_TARGET {
namespace {

template <typename Derivative>
struct JvpSum : SumDefaults {
  static constexpr Tile kTile = Derivative::kTakesPowers ? kTiles.general_jvp : kTiles.jvp;
  static constexpr bool kHasTangents = true;
  Derivative derivative;

  template <typename V>
  CDIST_INLINE V Add(V sum, V a, V b, V a_tangent, V b_tangent, V y) const {
    if constexpr (Derivative::kIsOfDifferences) {
      return MulAdd(derivative.Of(a - b, y), a_tangent - b_tangent, sum);
    } else {
      return MulAdd(derivative.Of(a), b_tangent, MulAdd(derivative.Of(b), a_tangent, sum));
    }
  }

  template <typename V>
  CDIST_INLINE V Finish(V sum, V y) const {
    return derivative.Weigh(sum, y);
  }
};

template <typename T>
void JvpIn(const DistanceJob& job, InputArrays t, Array ty) {
  const Pairs& pairs = job.pairs;
  // Each block chooses its own Derivative, so the blocks must not depend on the thread count.
  pairs.ForEachBlock(2 * CyclesPerPair(job), kJvpThreads, [&](const Block& block) {
    const Matrix<T> values = Scratch<BlockBuffer<T>>().matrix();
    if (DerivativeNeedsDistance(job.metric)) ReadDistances(job, block, values);
    BlockJvp(job, block, t, values);
    WriteBlock(pairs, block, values, ty);
  });
}

}  // namespace

template <typename T>
void BlockJvp(const DistanceJob& job, const Block& block, InputArrays t, Matrix<T> y) {
  if (!HasDerivative(job.metric) || job.pairs.features == 0) {
    return UpdateBlock(block.rows, block.columns, y, y, [](auto, auto) { return Vector<T>{}; });
  }
  BlockRange<T> range;
  range.is_for_jvp = true;
  if (DerivativeNeedsDistance(job.metric)) range.distances = MarkIdlePairs(block, y);
  WithDerivative(job, block, y, range, [&](auto derivative) {
    RunMicrokernel(JvpSum<decltype(derivative)>{{}, derivative}, job.pairs.FirstRows(job.x1, block),
                   job.pairs.SecondRows(job.x2, block), y, {Denormals::kKeep, t.first, t.second});
  });
}

template void BlockJvp(const DistanceJob&, const Block&, InputArrays, Matrix<float>);
template void BlockJvp(const DistanceJob&, const Block&, InputArrays, Matrix<double>);

}  // namespace CDIST_TARGET

template <>
void Jvp<kTarget>(const DistanceJob& job, InputArrays t, Array ty) {
  if (!HasDerivative(job.metric) || job.pairs.features == 0) return;
  job.InDouble() ? JvpIn<double>(job, t, ty) : JvpIn<float>(job, t, ty);
}

}  // namespace cdist
