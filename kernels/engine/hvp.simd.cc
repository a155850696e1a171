// The Hessian-vector product of a weighted sum of distances, through the backward microkernel.
#include "kernels/engine/backward.h"

namespace cdist {
namespace CDIST_TARGET {

template <typename T>
void AddBlockHvp(const DistanceJob& job, const BackwardTask& task, InputArrays t, PairValues<T>& values,
                 Matrix<T> more) {
  using V = Vector<T>;
  const Block& block = task.block;
  const Matrix<T> weights = values.weights.matrix(), y = values.y.matrix(), tangents = values.ty.matrix();
  const auto add = [&](auto second) {
    if (DerivativeNeedsDistance(job.metric)) MarkIdlePairs(block, y, weights);
    values.unit = 1;
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t i = 0; i < block.columns; i += kLanes<T>) {
        const V distance = Load(y[row] + i), weight = second.Weigh(Load(weights[row] + i), distance);
        const V tangent = second.Prepare(Load(tangents[row] + i), distance);
        Store(weights[row] + i, weight);
        Store(tangents[row] + i, weight == 0            ? V{}
                                 : more.data == nullptr ? tangent
                                                        : tangent + Load(more[row] + i));
      }
    }
    AddTerms(second, job, task, values, t);
  };
  WithNorm(job.metric, [&](auto norm) {
    if constexpr (decltype(norm)::kHasSecondDerivative) norm.template WithSecondDerivative<T>(add);
  });
}

template void AddBlockHvp(const DistanceJob&, const BackwardTask&, InputArrays, PairValues<float>&,
                          Matrix<float>);
template void AddBlockHvp(const DistanceJob&, const BackwardTask&, InputArrays, PairValues<double>&,
                          Matrix<double>);

}  // namespace CDIST_TARGET

namespace {

template <typename T>
void HvpIn(const DistanceJob& job, InputArrays t, Array dy, Array ty, InputArrays dx) {
  ForEachBackwardTask(job.pairs, 3 * CyclesPerPair(job), dx, [&](const BackwardTask& task) {
    auto& values = Scratch<PairValues<T>>();
    ReadBlock(job.pairs, task.block, dy, values.weights.matrix());
    ReadBlock(job.pairs, task.block, ty, values.ty.matrix());
    if (DerivativeNeedsDistance(job.metric)) ReadDistances(job, task.block, values.y.matrix());
    AddBlockHvp(job, task, t, values);
  });
}

}  // namespace

template <>
void Hvp<kTarget>(const DistanceJob& job, InputArrays t, Array dy, Array ty, InputArrays dx) {
  if (job.pairs.features == 0 || !WithNorm(job.metric, [](auto norm) { return norm.kHasSecondDerivative; }))
    return;
  job.InDouble() ? HvpIn<double>(job, t, dy, ty, dx) : HvpIn<float>(job, t, dy, ty, dx);
}

}  // namespace cdist
