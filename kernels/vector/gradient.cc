#include "kernels/vector/gradient.h"

#include "kernels/vector/backward.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

struct WeightRange {
  Exponents finite;
  bool has_infinity;
};

// A Gaussian kernel or a softmax gives denormal weights, which are slow to multiply. Such a block is scaled
// up by a power of two. None is scaled down, which would lose its small weights.
template <typename T>
WeightRange NormaliseWeights(bool has_bounded_slope, const Block& block, PairValues<T>& values) {
  using V = Vector<T>;
  constexpr int kComfortable = kBias<T> / 2, kLargestAfter = kBias<T> * 3 / 8, kMostShift = kBias<T> - 1;
  Extremes<T> finite;
  V largest = {};
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.columns; column += kLanes<T>) {
      const V size = Abs(Load(values.weights[row] + column));
      finite = {Min(size > 0 ? size : Splat(kInfinity<T>), finite.low),
                Max(size < kInfinity<T> ? size : V{}, finite.high)};
      largest = Max(size, largest);
    }
  }
  const bool has_infinity = LaneBits(largest == kInfinity<T>) != 0;
  values.unit = 1;
  if (LaneBits(finite.high > 0) == 0) return {{}, has_infinity};
  const int low = std::ilogb(Lowest(finite.low)), high = std::ilogb(Lowest(-finite.high));
  // Any other slope may be huge, and needs the room.
  const int shift =
      low < -kComfortable && has_bounded_slope ? std::clamp(kLargestAfter - high, 0, kMostShift) : 0;
  if (shift > 0) {
    for (int64_t row = 0; row < block.rows; ++row) Scale(values.weights[row], block.columns, shift);
    values.unit = TwoTo<T>(-shift);
  }
  // The accuracy of a denormal weight's terms is not promised.
  return {{std::max(low, 1 - kBias<T>) + shift, high + shift}, has_infinity};
}

}  // namespace

template <typename T>
void SumGradients(const Distances& job, const PairWeights<T>& source, InputArrays dx) {
  using V = Vector<T>;
  const KnownLengths<T> known = job.y.data == nullptr ? KnownLengths<T>(job) : KnownLengths<T>();
  const bool needs_distances = SlopeNeedsDistance(job.metric);
  const bool has_bounded_slope = WithNorm(job.metric, [](auto norm) { return norm.HasBoundedSlope(); });
  const auto add_share = [&](const Share& share) {
    const Block& block = share.block;
    auto& values = Scratch<PairValues<T>>();
    const Matrix<T> weights = values.weights.matrix(), y = values.y.matrix();
    if (needs_distances || source.reads_distances) ReadDistances(job, block, y, known);
    source.fill(share, y, weights);
    const Extremes<T> distances = needs_distances ? MarkIdlePairs(block, y, weights) : Extremes<T>();
    const WeightRange weight_range = NormaliseWeights(has_bounded_slope, block, values);
    if (weight_range.has_infinity && job.metric.squared) {
      // The root of a squared distance sends inf back to a zero, where the gradient is 0 all the same.
      ReadDistances(job, block, y);
      UpdateBlock(block.rows, block.columns, weights, y, [](V weight, V square) {
        return ((square == 0) & (Abs(weight) == kInfinity<T>)) ? V{} : weight;
      });
    }
    WithSlope(job, block, y, {distances, weight_range.finite}, [&](auto slope) {
      UpdateBlock(block.rows, block.columns, weights, y,
                  [&](V weight, V distance) { return slope.Weigh(weight, distance); });
      AddTerms(slope, job, share, values);
    });
  };
  ForEachShare(job.pairs, 2 * CyclesPerPair(job), dx, add_share, source.end_stripe);
}

template void SumGradients(const Distances&, const PairWeights<float>&, InputArrays);
template void SumGradients(const Distances&, const PairWeights<double>&, InputArrays);

}  // namespace CDIST_TARGET

template <>
void Gradient<kTarget>(const Distances& job, Array dy, InputArrays dx) {
  if (!HasSlope(job.metric) || job.pairs.features == 0) return;
  const auto read = [&](const Share& share, auto, auto weights) {
    ReadBlock(job.pairs, share.block, dy, weights);
  };
  job.InDouble() ? SumGradients<double>(job, {read}, dx) : SumGradients<float>(job, {read}, dx);
}

}  // namespace cdist
