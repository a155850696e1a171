// softmin's gradients. With w a pair's share of its row's sum, y changes by w for each unit of the distance,
// by -T w for the bias, and by sum w (log w - b) for the temperature. Each block is measured again.
#include <map>
#include <mutex>

#include "kernels/vector/gradient.h"
#include "kernels/vector/softmin/terms.h"

namespace cdist {
namespace {

// For each row of x2 in one batch entry, sums over some of the queries.
struct ColumnSums {
  Origin origin;
  std::vector<double> weights, entropies;  // Of dy w, and of dy w log w.
};

template <typename T>
class Weigher {
  using V = Vector<T>;

 public:
  Weigher(const SoftminJob& softmin, Array dy, bool wants_bias, bool wants_temperature)
      : softmin_(softmin),
        operands_(softmin),
        dy_(dy),
        wants_bias_(wants_bias),
        wants_temperature_(wants_temperature) {}

  void Fill(const Share& share, Matrix<T> distances, Matrix<T> weights) {
    const Block& block = share.block;
    const RowMask x2_mask = softmin_.filter.X2Rows(block.origin),
                  query_mask = softmin_.filter.Queries(block.origin);
    Columns columns;
    const int64_t width = RoundUp(block.columns, kLanes<T>);
    for (int64_t i = 0; i < width; ++i) {
      const bool is_admitted = i < block.columns && x2_mask.Admits(block.column + i);
      columns.biases[i] = is_admitted ? operands_.Bias(block.origin, block.column + i) : -kInfinity<T>;
      columns.indices[i] = block.column + i;
    }
    double dy[kMaxBlock];
    ReadFloats(dy_, block.origin.y + block.row, block.rows, dy);
    const T rate = operands_.Rate(block.origin);
    for (int64_t row = 0; row < block.rows; ++row) {
      const AnchoredSum& sum = softmin_.sums[block.origin.y + block.row + row];
      if (dy[row] == 0 || sum.sum == 0 || !query_mask.Admits(block.row + row)) {
        std::fill_n(weights[row], width, T(0));
        continue;
      }
      LeaveOutPairs(block, row, columns, distances[row]);
      if (std::isnan(sum.sum)) {
        WeighAsNaN(distances[row], width, columns, weights[row]);
      } else {
        const auto weigh = wants_temperature_ ? WeighRow<true> : WeighRow<false>;
        weigh(sum, dy[row], rate, distances[row], width, columns, weights[row]);
      }
    }
    if (share.first_feature == 0 && (wants_bias_ || wants_temperature_)) Bank(share, columns);
  }

  // Either may have no data.
  void WriteGradients(const Tensor& dbias, const Tensor& dtemperature) const {
    std::vector<double> by_bias(ElementCount(dbias.shape)), by_temperature(ElementCount(dtemperature.shape));
    for (const auto& [key, sums] : banked_) {
      double& slope = by_temperature[sums.origin.sides[kScalar]];
      for (double entropy : sums.entropies) slope += entropy;
      for (size_t row = 0; row < sums.weights.size(); ++row) {
        if (sums.weights[row] == 0) continue;  // Its bias may be anything.
        by_bias[operands_.BiasIndex(sums.origin, row)] -=
            operands_.Temperature(sums.origin) * sums.weights[row];
        slope -= sums.weights[row] * operands_.Bias(sums.origin, row);
      }
    }
    if (wants_bias_) WriteFloats(by_bias.data(), by_bias.size(), dbias, 0);
    if (wants_temperature_) WriteFloats(by_temperature.data(), by_temperature.size(), dtemperature, 0);
  }

 private:
  // Of one block.
  struct Columns {
    alignas(kVectorBytes) T biases[kMaxShareColumns], weights[kMaxShareColumns] = {},
                                                      entropies[kMaxShareColumns] = {};
    int64_t indices[kMaxShareColumns];
  };

  void LeaveOutPairs(const Block& block, int64_t row, const Columns& columns, T* distances) const {
    const Filter& filter = softmin_.filter;
    if (filter.IsPerPair()) {
      const auto flags = [&](int64_t query) { return filter.PairsOf(block.origin, block.row + query); };
      PrefetchFlags(flags(std::min(row + kRowUnit, block.rows - 1)) + block.column, block.columns);
      ApplyFlags(flags(row), columns.indices, block.columns, /*are_consecutive=*/true, LeftOut<T>(),
                 distances);
    }
    const int64_t own = block.row + row - block.column;
    if (filter.excludes_self && own >= 0 && own < block.columns) distances[own] = LeftOut<T>();
  }

  template <bool kWantsEntropies>
  static void WeighRow(const AnchoredSum& sum, double dy, T rate, const T* distances, int64_t width,
                       Columns& columns, T* weights) {
    const Exponent<T, true> exponent(sum, rate, columns.biases);
    const T factor = dy / sum.sum, log_sum = kWantsEntropies ? std::log(T(sum.sum)) : 0;
    for (int64_t column = 0; column < width; column += kLanes<T>) {
      const V z = Min(Splat<T>(kMostAboveAnchor), exponent(distances, column));
      const Mask<V> counts = z > kNegligible<T>;
      const V weight = counts ? factor * ExpOf(z) : V{};
      Store(weights + column, weight);
      Store(columns.weights + column, Load(columns.weights + column) + weight);
      if constexpr (kWantsEntropies) {
        Store(columns.entropies + column,
              Load(columns.entropies + column) + (counts ? weight * (z - log_sum) : V{}));
      }
    }
  }

  static void WeighAsNaN(const T* distances, int64_t width, Columns& columns, T* weights) {
    for (int64_t i = 0; i < width; ++i) {
      weights[i] = IsLeftOut(distances[i]) || columns.biases[i] == -kInfinity<T> ? 0 : NAN;
      columns.weights[i] += weights[i], columns.entropies[i] += weights[i];
    }
  }

  void Bank(const Share& share, const Columns& columns) {
    const Block& block = share.block;
    ColumnSums& sums = SumsFor(share);
    for (int64_t i = 0; i < block.columns; ++i) {
      if (wants_bias_) sums.weights[block.column + i] += columns.weights[i];
      if (wants_temperature_) sums.entropies[block.column + i] += columns.entropies[i];
    }
  }

  ColumnSums& SumsFor(const Share& share) {
    const std::lock_guard lock(mutex_);
    const auto [place, is_new] = banked_.try_emplace({share.block.origin.y, share.x2_copy});
    const int64_t rows = softmin_.job.pairs.x2_rows;
    if (is_new) {
      place->second = {share.block.origin, std::vector<double>(wants_bias_ ? rows : 0),
                       std::vector<double>(wants_temperature_ ? rows : 0)};
    }
    return place->second;
  }

  const SoftminJob& softmin_;
  const SoftminOperands<T> operands_;
  const Array dy_;
  const bool wants_bias_, wants_temperature_;
  std::mutex mutex_;
  std::map<std::pair<int64_t, int64_t>, ColumnSums> banked_;  // By batch entry and copy, so in a fixed order.
};

template <typename T>
void GradientIn(const SoftminJob& softmin, Array dy, InputArrays dx, const Tensor& dbias,
                const Tensor& dtemperature) {
  Weigher<T> weigher(softmin, dy, dbias.data != nullptr, dtemperature.data != nullptr);
  const auto fill = [&](const Share& share, Matrix<T> distances, Matrix<T> weights) {
    weigher.Fill(share, distances, weights);
  };
  SumGradients<T>(softmin.job, {fill, /*reads_distances=*/true}, dx);
  weigher.WriteGradients(dbias, dtemperature);
}

}  // namespace

template <>
void SoftminGradient<kTarget>(const SoftminJob& softmin, Array dy, InputArrays dx, Tensor dbias,
                              Tensor dtemperature) {
  (softmin.job.InDouble() ? GradientIn<double> : GradientIn<float>)(softmin, dy, dx, dbias, dtemperature);
}

}  // namespace cdist
