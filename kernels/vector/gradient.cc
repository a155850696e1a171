// The gradient, and its derivative along tangents of the inputs: two kinds of term for the backward engine.
#include "kernels/vector/slopes.h"
#include "kernels/vector/spread.h"

namespace cdist {
namespace {

// A Curve is the derivative of the slope g along t, the difference of a feature's tangents. In full that is
// (p - 1) / y ((|d| / y)^(p - 2) t - g ty). Weigh applies the first factor, and Prepare readies ty for Of.

struct L2Curve : PlainSlope<4> {
  static constexpr bool kHasTangents = true;

  Denormals denormals() const { return Denormals::kKeep; }  // Its y may be tiny.

  template <typename V>
  CDIST_INLINE V Prepare(V ty, V y) const {
    return squared ? V{} : -ty / y;
  }

  template <typename V>
  CDIST_INLINE V Of(V d, V, V t, V ty) const {
    return MulAdd(d, ty, t);
  }
};

template <typename T>
struct LpCurve {
  using V = Vector<T>;
  static constexpr bool kHasTangents = true, kIsLong = true, kIsAlwaysFinite = false;
  LpSlope<T> slope;
  T exponent;

  explicit LpCurve(double p) : slope(p), exponent(FiniteExponent<T>(p - 2)) {}

  Denormals denormals() const { return Denormals::kKeep; }
  CDIST_INLINE V Weigh(V dy, V y) const { return dy * slope.exponent / y; }
  CDIST_INLINE V Prepare(V ty, V) const { return -ty; }
  CDIST_INLINE V Of(V d, V y, V t, V ty) const {
    return MulAdd(slope.Of(d, y), ty, slope.Power(d, y, exponent) * t);
  }
};

struct WeightRange {
  Exponents finite;
  bool has_infinity;
};

// A Gaussian kernel or a softmax gives denormal weights, which are slow to multiply. Such a block is scaled
// up by a power of two. None is scaled down, which would lose its small weights.
template <typename T>
WeightRange NormaliseWeights(double p, const Block& block, PairValues<T>& values) {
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
  // Below p = 1 a slope may be huge, and needs the room.
  const int shift = low < -kComfortable && p >= 1 ? std::clamp(kLargestAfter - high, 0, kMostShift) : 0;
  if (shift > 0) {
    for (int64_t row = 0; row < block.rows; ++row) Scale(values.weights[row], block.columns, shift);
    values.unit = TwoTo<T>(-shift);
  }
  // The accuracy of a denormal weight's terms is not promised.
  return {{std::max(low, 1 - kBias<T>) + shift, high + shift}, has_infinity};
}

template <typename T>
void GradientIn(const Distances& job, Array dy, Both dx) {
  using V = Vector<T>;
  ForEachShare(job.pairs, 2 * job.metric.Cycles(job.pairs.features), dx, [&](const Share& share) {
    const Block& block = share.block;
    auto& values = Scratch<PairValues<T>>();
    const Matrix<T> weights = values.weights.matrix(), y = values.y.matrix();
    ReadBlock(job.pairs, block, dy, weights);
    const Extremes<T> range = ReadDistances(job, block, y, weights);
    const WeightRange weight_range = NormaliseWeights(job.metric.p, block, values);
    if (weight_range.has_infinity && job.metric.squared) {
      // The root of a squared distance sends inf back to a zero, where the gradient is 0 all the same.
      ReadBlock(job.pairs, block, job.y, y);
      UpdateBlock(block.rows, block.columns, weights, y, [](V weight, V square) {
        return ((square == 0) & (Abs(weight) == kInfinity<T>)) ? V{} : weight;
      });
    }
    WithSlope(job, block, y, range, weight_range.finite, [&](auto slope) {
      UpdateBlock(block.rows, block.columns, weights, y,
                  [&](V weight, V distance) { return slope.Weigh(weight, distance); });
      Spread(slope, job, share, values);
    });
  });
}

template <typename T, typename Curve>
void SpreadCurve(const Curve& curve, const Distances& job, Both t, Array dy, Array ty, Both dx) {
  using V = Vector<T>;
  ForEachShare(job.pairs, 3 * job.metric.Cycles(job.pairs.features), dx, [&](const Share& share) {
    const Block& block = share.block;
    auto& values = Scratch<PairValues<T>>();
    const Matrix<T> weights = values.weights.matrix(), y = values.y.matrix(), changes = values.ty.matrix();
    ReadBlock(job.pairs, block, dy, weights);
    ReadBlock(job.pairs, block, ty, changes);
    ReadDistances(job, block, y, weights);
    values.unit = 1;
    UpdateBlock(block.rows, block.columns, weights, y,
                [&](V weight, V distance) { return curve.Weigh(weight, distance); });
    UpdateBlock(block.rows, block.columns, changes, y,
                [&](V change, V distance) { return curve.Prepare(change, distance); });
    UpdateBlock(block.rows, block.columns, changes, weights,
                [](V change, V weight) { return weight != 0 ? change : V{}; });
    Spread(curve, job, share, values, t);
  });
}

template <typename T>
void CurvatureIn(const Distances& job, Both t, Array dy, Array ty, Both dx) {
  if (job.metric.p == 2) return SpreadCurve<T>(L2Curve{{job.metric.squared}}, job, t, dy, ty, dx);
  SpreadCurve<T>(LpCurve<T>(job.metric.p), job, t, dy, ty, dx);
}

}  // namespace

template <>
void Gradient<kTarget>(const Distances& job, Array dy, Both dx) {
  if (job.metric.p == 0) return;
  job.InDouble() ? GradientIn<double>(job, dy, dx) : GradientIn<float>(job, dy, dx);
}

template <>
void Curvature<kTarget>(const Distances& job, Both t, Array dy, Array ty, Both dx) {
  const double p = job.metric.p;
  if (p == 0 || p == 1 || std::isinf(p)) return;  // These are flat between their corners.
  job.InDouble() ? CurvatureIn<double>(job, t, dy, ty, dx) : CurvatureIn<float>(job, t, dy, ty, dx);
}

}  // namespace cdist
