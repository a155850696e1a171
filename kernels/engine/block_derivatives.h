// The gradient, JVP and HVP of one block, which all operators share, and the steps that prepare a block.
#pragma once

#include "kernels/engine/derivatives.h"
#include "kernels/engine/partition.h"
#include "kernels/metrics/block.h"

namespace cdist::CDIST_TARGET {

// Per-pair values of one block, in whole vectors. A pair that the layout does not store has weight 0.
template <typename T>
struct PairValues {
  BlockBuffer<T> weights, y, ty;
  T unit;  // The true weights are `weights` times this.
};

// The next three read `y` only if DerivativeNeedsDistance, and overwrite the values that they are given.

// Adds the gradient of the weighted sum of a task's distances.
template <typename T>
void AddBlockGradient(const DistanceJob& job, const BackwardTask& task, PairValues<T>& values);

// Replaces a block's distances with their Jacobian-vector product along `t`.
template <typename T>
void BlockJvp(const DistanceJob& job, const Block& block, InputArrays t, Matrix<T> y);

// Adds the Hessian-vector product of that sum along `t`, given the JVP in values.ty. For a Euclidean norm it
// can add a gradient in the same pass, whose weights are values.weights times `more`.
template <typename T>
void AddBlockHvp(const DistanceJob& job, const BackwardTask& task, InputArrays t, PairValues<T>& values,
                 Matrix<T> more = {});

// Measures denormal distances again on scaled rows: see kDenormalShift.
template <typename T>
void RescaleDenormals(const DistanceJob& job, const Block& block, Matrix<T> y) {
  struct Scaled : BlockBuffer<T> {};
  const Matrix<T> scaled = Scratch<Scaled>().matrix();
  MeasureBlock(job.metric, job.pairs.FirstRows(job.x1, block).Scaled(kDenormalShift),
               job.pairs.SecondRows(job.x2, block).Scaled(kDenormalShift), scaled);
  UpdateBlock(block.rows, block.columns, y, scaled, [](Vector<T> plain, Vector<T> exact) {
    return plain < std::numeric_limits<T>::min() ? -exact : plain;
  });
}

// Calls `use` with the Derivative that suits a block whose distances are `y`.
template <typename T, typename Use>
void WithDerivative(const DistanceJob& job, const Block& block, Matrix<T> y, const BlockRange<T>& range,
                    Use use) {
  const auto prepare_and_use = [&](auto derivative) {
    const bool has_denormals = LaneBits(range.distances.low < std::numeric_limits<T>::min()) != 0;
    if (derivative.kTakesPowers && has_denormals) RescaleDenormals(job, block, y);
    use(derivative);
  };
  WithNorm(job.metric, [&](auto norm) {
    if constexpr (decltype(norm)::kHasDerivative) norm.WithDerivative(range, prepare_and_use);
  });
}

// Reads a block of an array shaped as y, in whole vectors. Pairs that the layout does not store become 0.
template <typename T>
void ReadBlock(const Pairs& pairs, const Block& block, Array from, Matrix<T> to) {
  for (int64_t row = 0; row < block.rows; ++row) {
    const Run run = pairs.RunOf(block, row);
    PrefetchAhead(pairs, block, row, from);
    Store(to[row] + (block.columns - 1) / kLanes<T> * kLanes<T>, Vector<T>{});
    std::fill_n(to[row], run.column, T(0));
    if (run.count > 0) ReadFloats(from, run.offset, run.count, to[row] + run.column);
  }
}

// A block's distances in T, in whole vectors: read from y if it has that dtype, or else measured again.
template <typename T>
void ReadDistances(const DistanceJob& job, const Block& block, Matrix<T> y,
                   const KnownLengths<T>& known = {}) {
  const Pairs& pairs = job.pairs;
  if (job.y.data != nullptr && job.y.dtype == kDTypeOf<T>) return ReadBlock(pairs, block, job.y, y);
  MeasureBlock(job.metric, pairs.FirstRows(job.x1, block), pairs.SecondRows(job.x2, block), y, known);
  for (int64_t row = 0; row < block.rows; ++row) {
    if (pairs.layout == Layout::kAbove) std::fill_n(y[row], pairs.RunOf(block, row).column, T(0));
    T* const last = y[row] + (block.columns - 1) / kLanes<T> * kLanes<T>;
    Store(last, FirstLanes<T>(y[row] + block.columns - last) ? Load(last) : Vector<T>{});
  }
}

// An *idle* pair has distance 0 or weight 0, and must add nothing. This gives idle pairs distance inf and
// weight 0, and returns the range of the other finite distances.
template <typename T>
Extremes<T> MarkIdlePairs(const Block& block, Matrix<T> y, Matrix<T> weights = {}) {
  using V = Vector<T>;
  Extremes<T> range;
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.columns; column += kLanes<T>) {
      V distance = Load(y[row] + column);
      if (weights.data != nullptr) {
        const V weight = Load(weights[row] + column);
        Store(weights[row] + column, distance == 0 ? V{} : weight);
        distance = weight == 0 ? V{} : distance;
      }
      const V nonzero = distance == 0 ? Splat(kInfinity<T>) : distance;
      range = {Min(nonzero, range.low), Max(distance < kInfinity<T> ? distance : V{}, range.high)};
      Store(y[row] + column, nonzero);
    }
  }
  return range;
}

}  // namespace cdist::CDIST_TARGET
