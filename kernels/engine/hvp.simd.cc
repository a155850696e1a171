// The Hessian-vector product of a weighted sum of distances, through the backward microkernel.
#include "kernels/engine/backward.h"

namespace cdist {
inline namespace CDIST_TARGET {

template <typename T>
void AddCurves(const Distances& job, const Share& share, InputArrays t, PairValues<T>& values,
               Matrix<T> more) {
  using V = Vector<T>;
  const Block& block = share.block;
  const Matrix<T> weights = values.weights.matrix(), y = values.y.matrix(), changes = values.ty.matrix();
  const auto add = [&](auto curve) {
    if (SlopeNeedsDistance(job.metric)) MarkIdlePairs(block, y, weights);
    values.unit = 1;
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t i = 0; i < block.columns; i += kLanes<T>) {
        const V distance = Load(y[row] + i), weight = curve.Weigh(Load(weights[row] + i), distance);
        const V change = curve.Prepare(Load(changes[row] + i), distance);
        Store(weights[row] + i, weight);
        Store(changes[row] + i, weight == 0            ? V{}
                                : more.data == nullptr ? change
                                                       : change + Load(more[row] + i));
      }
    }
    AddTerms(curve, job, share, values, t);
  };
  WithNorm(job.metric, [&](auto norm) {
    if constexpr (decltype(norm)::kHasCurve) norm.template WithCurve<T>(add);
  });
}

template void AddCurves(const Distances&, const Share&, InputArrays, PairValues<float>&, Matrix<float>);
template void AddCurves(const Distances&, const Share&, InputArrays, PairValues<double>&, Matrix<double>);

}  // namespace CDIST_TARGET

namespace {

template <typename T>
void CurvatureIn(const Distances& job, InputArrays t, Array dy, Array ty, InputArrays dx) {
  ForEachShare(job.pairs, 3 * CyclesPerPair(job), dx, [&](const Share& share) {
    auto& values = Scratch<PairValues<T>>();
    ReadBlock(job.pairs, share.block, dy, values.weights.matrix());
    ReadBlock(job.pairs, share.block, ty, values.ty.matrix());
    if (SlopeNeedsDistance(job.metric)) ReadDistances(job, share.block, values.y.matrix());
    AddCurves(job, share, t, values);
  });
}

}  // namespace

template <>
void Curvature<kTarget>(const Distances& job, InputArrays t, Array dy, Array ty, InputArrays dx) {
  if (job.pairs.features == 0 || !WithNorm(job.metric, [](auto norm) { return norm.kHasCurve; })) return;
  job.InDouble() ? CurvatureIn<double>(job, t, dy, ty, dx) : CurvatureIn<float>(job, t, dy, ty, dx);
}

}  // namespace cdist
