// The gradient of a weighted sum of distances.
#include "kernels/engine/backward.h"

namespace cdist {
namespace CDIST_TARGET {
namespace {

struct WeightRange {
  Exponents finite;
  bool has_infinity;
};

// A Gaussian kernel or a softmax gives denormal weights, which are slow to multiply, so such a block is
// scaled up by a power of two. No block is scaled down, which would lose its small weights.
template <typename T>
WeightRange NormaliseWeights(bool is_bounded, const Block& block, PairValues<T>& values) {
  using V = Vector<T>;
  constexpr int kComfortable = kBias<T> / 2, kLargestAfter = kBias<T> * 3 / 8, kMaxShift = kBias<T> - 1;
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
  // An unbounded derivative may be huge, so scaling its weights up could overflow.
  const int shift = low < -kComfortable && is_bounded ? std::clamp(kLargestAfter - high, 0, kMaxShift) : 0;
  if (shift > 0) {
    for (int64_t row = 0; row < block.rows; ++row) Scale(values.weights[row], block.columns, shift);
    values.unit = TwoTo<T>(-shift);
  }
  // Denormal weights are left out of the range, since no accuracy is promised for their terms.
  return {{std::max(low, 1 - kBias<T>) + shift, high + shift}, has_infinity};
}

}  // namespace

template <typename T>
void AddBlockGradient(const DistanceJob& job, const BackwardTask& task, PairValues<T>& values) {
  using V = Vector<T>;
  const Block& block = task.block;
  const Matrix<T> weights = values.weights.matrix(), y = values.y.matrix();
  const bool is_bounded = WithNorm(job.metric, [](auto norm) { return norm.HasBoundedDerivative(); });
  const Extremes<T> distances =
      DerivativeNeedsDistance(job.metric) ? MarkIdlePairs(block, y, weights) : Extremes<T>();
  const WeightRange weight_range = NormaliseWeights(is_bounded, block, values);
  if (weight_range.has_infinity && job.metric.squared) {
    // A user's sqrt sends a weight of inf back to a squared distance of 0, whose gradient must stay 0.
    ReadDistances(job, block, y);
    UpdateBlock(block.rows, block.columns, weights, y, [](V weight, V square) {
      return ((square == 0) & (Abs(weight) == kInfinity<T>)) ? V{} : weight;
    });
  }
  WithDerivative(job, block, y, {distances, weight_range.finite}, [&](auto derivative) {
    UpdateBlock(block.rows, block.columns, weights, y,
                [&](V weight, V distance) { return derivative.Weigh(weight, distance); });
    AddTerms(derivative, job, task, values);
  });
}

template void AddBlockGradient(const DistanceJob&, const BackwardTask&, PairValues<float>&);
template void AddBlockGradient(const DistanceJob&, const BackwardTask&, PairValues<double>&);

}  // namespace CDIST_TARGET

namespace {

template <typename T>
void GradientIn(const DistanceJob& job, Array dy, InputArrays dx) {
  ForEachBackwardTask(job.pairs, 2 * CyclesPerPair(job), dx, [&](const BackwardTask& task) {
    auto& values = Scratch<PairValues<T>>();
    if (DerivativeNeedsDistance(job.metric)) ReadDistances(job, task.block, values.y.matrix());
    ReadBlock(job.pairs, task.block, dy, values.weights.matrix());
    AddBlockGradient(job, task, values);
  });
}

}  // namespace

template <>
void Gradient<kTarget>(const DistanceJob& job, Array dy, InputArrays dx) {
  if (!HasDerivative(job.metric) || job.pairs.features == 0) return;
  (job.InDouble() ? GradientIn<double> : GradientIn<float>)(job, dy, dx);
}

}  // namespace cdist
