// How softmin's pairs change along tangents of its operands, which the tangent and the curvature share.
#pragma once

#include "kernels/engine/block_derivatives.h"
#include "kernels/softmin/skipping.h"

namespace cdist {
inline namespace CDIST_TARGET {

// With w a pair's share of its row's sum, y changes along the tangents by the mean of u = td - T tb + tT (log
// w - b), weighted by w. A share itself changes by w (ty - u) / T.
template <typename T>
class Changes {
  using V = Vector<T>;

 public:
  // For some rows of x2, in whole vectors.
  struct Columns {
    alignas(kVectorBytes) T of_biases[kMaxBlock], offsets[kMaxBlock];  // tb, and what u takes from b and tb.
    T of_temperature;

    CDIST_INLINE V OfPairs(const T* of_distances, int64_t column, V log_shares) const {
      return MulAdd(Splat(of_temperature), log_shares, Load(of_distances + column) + Load(offsets + column));
    }
  };

  Changes(const SoftminOperands<T>& operands, const SoftminArrays& t)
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

// The changes in a block's distances.
template <typename T>
void FindTangents(const Distances& job, const Block& block, InputArrays t, Matrix<T> distances,
                  Matrix<T> changes) {
  if (SlopeNeedsDistance(job.metric))
    UpdateBlock(block.rows, block.columns, changes, distances, [](auto, auto y) { return y; });
  ToTangents(job, block, t, changes);
}

}  // namespace CDIST_TARGET
}  // namespace cdist
