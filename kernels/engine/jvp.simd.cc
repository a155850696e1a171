// The Jacobian-vector product of the distances, as one more policy for the forward microkernel.
#include "kernels/engine/block_derivatives.h"

namespace cdist {
namespace {

template <typename Slope>
struct AlongTangents : SumDefaults {
  static constexpr Tile kTile = Slope::kTakesPowers ? kTiles.general_tangent : kTiles.tangent;
  static constexpr bool kHasTangents = true;
  Slope slope;

  template <typename V>
  CDIST_INLINE V Add(V sum, V a, V b, V a_tangent, V b_tangent, V y) const {
    if constexpr (Slope::kIsOfDifferences) {
      return MulAdd(slope.Of(a - b, y), a_tangent - b_tangent, sum);
    } else {
      return MulAdd(slope.Of(a), b_tangent, MulAdd(slope.Of(b), a_tangent, sum));
    }
  }

  template <typename V>
  CDIST_INLINE V Finish(V sum, V y) const {
    return slope.Weigh(sum, y);
  }
};

template <typename T>
void TangentIn(const Distances& job, InputArrays t, Array ty) {
  const Pairs& pairs = job.pairs;
  // Each block chooses its own Derivative, so the blocks must not depend on the thread count.
  pairs.ForEachBlock(2 * CyclesPerPair(job), kTangentThreads, [&](const Block& block) {
    const Matrix<T> values = Scratch<BlockBuffer<T>>().matrix();
    if (SlopeNeedsDistance(job.metric)) ReadDistances(job, block, values);
    ToTangents(job, block, t, values);
    WriteBlock(pairs, block, values, ty);
  });
}

}  // namespace

inline namespace CDIST_TARGET {

template <typename T>
void ToTangents(const Distances& job, const Block& block, InputArrays t, Matrix<T> y) {
  if (!HasSlope(job.metric) || job.pairs.features == 0) {
    return UpdateBlock(block.rows, block.columns, y, y, [](auto, auto) { return Vector<T>{}; });
  }
  BlockRange<T> range;
  range.is_for_tangents = true;
  if (SlopeNeedsDistance(job.metric)) range.distances = MarkIdlePairs(block, y);
  WithSlope(job, block, y, range, [&](auto slope) {
    Sweep(AlongTangents<decltype(slope)>{{}, slope}, job.pairs.FirstRows(job.x1, block),
          job.pairs.SecondRows(job.x2, block), y, {Denormals::kKeep, t.first, t.second});
  });
}

template void ToTangents(const Distances&, const Block&, InputArrays, Matrix<float>);
template void ToTangents(const Distances&, const Block&, InputArrays, Matrix<double>);

}  // namespace CDIST_TARGET

template <>
void Tangent<kTarget>(const Distances& job, InputArrays t, Array ty) {
  if (!HasSlope(job.metric) || job.pairs.features == 0) return;
  job.InDouble() ? TangentIn<double>(job, t, ty) : TangentIn<float>(job, t, ty);
}

}  // namespace cdist
