// The derivative of the gradient along tangents of the inputs: one more term for the backward engine.
#include "kernels/vector/backward.h"
#include "kernels/vector/slopes.h"

namespace cdist {
namespace {

template <typename T, typename Curve>
void SumCurves(const Curve& curve, const Distances& job, InputArrays t, Array dy, Array ty, InputArrays dx) {
  using V = Vector<T>;
  ForEachShare(job.pairs, 3 * CyclesPerPair(job), dx, [&](const Share& share) {
    const Block& block = share.block;
    auto& values = Scratch<PairValues<T>>();
    const Matrix<T> weights = values.weights.matrix(), y = values.y.matrix(), changes = values.ty.matrix();
    ReadBlock(job.pairs, block, dy, weights);
    ReadBlock(job.pairs, block, ty, changes);
    if (SlopeNeedsDistance(job.metric)) {
      ReadDistances(job, block, y);
      MarkIdlePairs(block, y, weights);
    }
    values.unit = 1;
    UpdateBlock(block.rows, block.columns, weights, y,
                [&](V weight, V distance) { return curve.Weigh(weight, distance); });
    UpdateBlock(block.rows, block.columns, changes, y,
                [&](V change, V distance) { return curve.Prepare(change, distance); });
    UpdateBlock(block.rows, block.columns, changes, weights,
                [](V change, V weight) { return weight != 0 ? change : V{}; });
    AddTerms(curve, job, share, values, t);
  });
}

template <typename T>
void CurvatureIn(const Distances& job, InputArrays t, Array dy, Array ty, InputArrays dx) {
  const auto sum = [&](auto curve) { SumCurves<T>(curve, job, t, dy, ty, dx); };
  WithNorm(job.metric, [&](auto norm) {
    if constexpr (decltype(norm)::kHasCurve) norm.template WithCurve<T>(sum);
  });
}

}  // namespace

template <>
void Curvature<kTarget>(const Distances& job, InputArrays t, Array dy, Array ty, InputArrays dx) {
  if (job.pairs.features == 0) return;
  job.InDouble() ? CurvatureIn<double>(job, t, dy, ty, dx) : CurvatureIn<float>(job, t, dy, ty, dx);
}

}  // namespace cdist
