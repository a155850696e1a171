// The gradient, and its derivative along tangents of the inputs: two kinds of term for the backward engine.
#include "kernels/vector/slopes.h"
#include "kernels/vector/spread.h"

namespace cdist {
namespace {

// A Curve is the derivative of the slope g along t, the difference of a feature's tangents. In full that is
// (p - 1) / y ((|d| / y)^(p - 2) t - g ty). Weigh applies the first factor, and Prepare readies ty for Of.

struct L2Curve : PlainSlope<4> {
  static constexpr bool kHasTangents = true;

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
  static constexpr bool kHasTangents = true, kIsLong = true;
  LpSlope<T> slope;
  T exponent;

  explicit LpCurve(double p) : slope(p), exponent(FiniteExponent<T>(p - 2)) {}

  CDIST_INLINE V Weigh(V dy, V y) const { return dy * slope.exponent / y; }
  CDIST_INLINE V Prepare(V ty, V) const { return -ty; }
  CDIST_INLINE V Of(V d, V y, V t, V ty) const {
    return MulAdd(slope.Of(d, y), ty, slope.Power(d, y, exponent) * t);
  }
};

template <typename T>
Extremes<T> ReadPairs(const Distances& job, const Block& block, Array dy, PairValues<T>& values) {
  ReadBlock(job.pairs, block, dy, values.weights.matrix());
  return ReadDistances(job, block, values.y.matrix(), values.weights.matrix());
}

template <typename T>
void GradientIn(const Distances& job, Array dy, Both dx) {
  using V = Vector<T>;
  ForEachShare(job.pairs, 2 * job.metric.Cycles(job.pairs.features), dx, [&](const Share& share) {
    auto& values = Scratch<PairValues<T>>();
    WithSlope(job, share.block, values.y.matrix(), ReadPairs(job, share.block, dy, values), [&](auto slope) {
      UpdateBlock(share.block, values.weights.matrix(), values.y.matrix(),
                  [&](V weight, V y) { return slope.Weigh(weight, y); });
      Spread(slope, job, share, values);
    });
  });
}

template <typename T, typename Curve>
void SpreadCurve(const Curve& curve, const Distances& job, Both t, Array dy, Array ty, Both dx) {
  using V = Vector<T>;
  ForEachShare(job.pairs, 3 * job.metric.Cycles(job.pairs.features), dx, [&](const Share& share) {
    auto& values = Scratch<PairValues<T>>();
    ReadPairs(job, share.block, dy, values);
    ReadBlock(job.pairs, share.block, ty, values.ty.matrix());
    UpdateBlock(share.block, values.weights.matrix(), values.y.matrix(),
                [&](V weight, V y) { return curve.Weigh(weight, y); });
    UpdateBlock(share.block, values.ty.matrix(), values.y.matrix(),
                [&](V change, V y) { return curve.Prepare(change, y); });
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
