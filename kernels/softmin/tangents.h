// The tangents of softmin's pairs, which the JVP and the Hessian-vector product share.
#pragma once

#include "kernels/engine/block_derivatives.h"
#include "kernels/softmin/skipping.h"

namespace cdist::CDIST_TARGET {

// With w a pair's probability, let u = td - T tb + tT (log w - b), where td, tb and tT are the tangents of
// its distance, its bias and T. Then ty is the sum of w u, and the tangent of w is w (ty - u) / T.
template <typename T>
class PairTangents {
  using V = Vector<T>;

 public:
  // For some rows of x2, in whole vectors.
  struct Columns {
    alignas(kVectorBytes) T of_biases[kMaxBlock], offsets[kMaxBlock];  // tb, and -T tb - tT b.
    T of_temperature;

    CDIST_INLINE V OfPairs(const T* of_distances, int64_t column, V log_probs) const {
      return MulAdd(Splat(of_temperature), log_probs, Load(of_distances + column) + Load(offsets + column));
    }
  };

  PairTangents(const SoftminOperands<T>& operands, const SoftminArrays& t)
      : operands_(operands), of_temperatures_(Read(t.temperature)), of_biases_(Read(t.bias)) {}

  void Fill(const Block& block, Columns& columns) const {
    const double temperature = operands_.TemperatureOf(block.origin).value;
    columns.of_temperature = of_temperatures_.empty() ? 0 : of_temperatures_[block.origin.sides[kScalar]];
    for (int64_t i = 0; i < RoundUp(block.columns, kLanes<T>); ++i) {
      const int64_t row = block.Column(std::min(i, block.columns - 1));
      columns.of_biases[i] = of_biases_.empty() ? 0 : of_biases_[operands_.BiasIndex(block.origin, row)];
      columns.offsets[i] =
          -temperature * columns.of_biases[i] - columns.of_temperature * operands_.Bias(block.origin, row);
    }
  }

 private:
  static std::vector<T> Read(const Tensor& tangents) {
    std::vector<T> values(tangents.data == nullptr ? 0 : ElementCount(tangents.shape));
    if (!values.empty()) ReadFloats(tangents, 0, values.size(), values.data());
    return values;
  }

  const SoftminOperands<T>& operands_;
  const std::vector<T> of_temperatures_, of_biases_;
};

// Writes the JVP of a block's distances to `tangents`.
template <typename T>
void JvpOfDistances(const DistanceJob& job, const Block& block, InputArrays t, Matrix<T> distances,
                    Matrix<T> tangents) {
  if (DerivativeNeedsDistance(job.metric))
    UpdateBlock(block.rows, block.columns, tangents, distances, [](auto, auto y) { return y; });
  BlockJvp(job, block, t, tangents);
}

}  // namespace cdist::CDIST_TARGET
