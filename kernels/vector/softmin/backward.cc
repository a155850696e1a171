// softmin's gradients. With w a pair's share of its row's sum, y changes by w for each unit of the distance,
// by -T w for the bias, and by sum w (log w - b) for the temperature. Each block is measured again.
#include "kernels/ordered_sums.h"
#include "kernels/vector/gradient.h"
#include "kernels/vector/softmin/terms.h"

namespace cdist {
namespace {

template <typename T>
class Weigher {
  using V = Vector<T>;

 public:
  // Either gradient has no data if it is not wanted.
  Weigher(const SoftminJob& softmin, Array dy, const Tensor& dbias, const Tensor& dtemperature)
      : softmin_(softmin), operands_(softmin), dy_(dy), dbias_(dbias), dtemperature_(dtemperature) {}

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
    const Temperature temperature = operands_.TemperatureOf(block.origin);
    const auto weigh = operands_.terms() == Terms::kExtreme ? WeighRow<Terms::kExtreme, true>
                       : wants_temperature_                 ? WeighRow<Terms::kBiased, true>
                                                            : WeighRow<Terms::kBiased, false>;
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
        weigh(sum, dy[row], temperature, distances[row], width, columns, weights[row]);
      }
    }
    if (share.first_feature == 0 && (wants_bias_ || wants_temperature_)) AddToSideGradients(share, columns);
  }

  void EndStripe(int64_t stripe) {
    if (wants_bias_) by_bias_.EndStripe(stripe);
    if (wants_temperature_) by_temperature_.EndStripe(stripe);
  }

  void WriteGradients() const {
    const auto write = [](const std::vector<double>& sums, Array to) {
      WriteFloats(sums.data(), sums.size(), to, 0);
    };
    if (wants_bias_) write(by_bias_.totals(), dbias_);
    if (wants_temperature_) write(by_temperature_.totals(), dtemperature_);
  }

 private:
  // Of one block. The sums are over its queries: of dy w, and of dy w log w.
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

  template <Terms kTerms, bool kWantsEntropies>
  static void WeighRow(const AnchoredSum& sum, double dy, Temperature temperature, const T* distances,
                       int64_t width, Columns& columns, T* weights) {
    const Exponent<T, kTerms> exponent(sum, temperature, columns.biases);
    const T factor = dy / sum.sum, log_sum = kWantsEntropies ? std::log(T(sum.sum)) : 0;
    // A share that adds nothing to the sum may yet be scaled up, as by the slope of a weight's logarithm. So
    // only those are dropped that would underflow, alone or times the factor.
    const T lowest = std::min(kNegligible<T>, kUnderflow<T> - T(kLn2) * std::min(std::ilogb(factor), 0));
    for (int64_t column = 0; column < width; column += kLanes<T>) {
      const V z = Min(Splat<T>(kMostAboveAnchor), exponent(distances, column));
      const Mask<V> counts = z > lowest;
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

  void AddToSideGradients(const Share& share, const Columns& columns) {
    const Block& block = share.block;
    const double temperature = operands_.TemperatureOf(block.origin).value;
    if (wants_bias_) {
      const int64_t step = softmin_.job.pairs.side_steps[kLogWeights].column;
      const int64_t first = operands_.BiasIndex(block.origin, block.column);
      double* sums = by_bias_.Run(share.stripe, first, step == 0 ? 1 : block.columns);
      for (int64_t i = 0; i < block.columns; ++i) sums[i * step] -= temperature * columns.weights[i];
    }
    if (wants_temperature_) {
      double sum = 0;
      for (int64_t i = 0; i < block.columns; ++i) {
        // Without weight, a bias may be anything.
        sum += columns.entropies[i] -
               (columns.weights[i] == 0 ? 0 : double(columns.weights[i]) * columns.biases[i]);
      }
      *by_temperature_.Run(share.stripe, block.origin.sides[kScalar], 1) += sum;
    }
  }

  const SoftminJob& softmin_;
  const SoftminOperands<T> operands_;
  const Array dy_;
  const Tensor &dbias_, &dtemperature_;
  const bool wants_bias_ = dbias_.data != nullptr, wants_temperature_ = dtemperature_.data != nullptr;
  OrderedSums by_bias_{ElementCount(dbias_.shape)}, by_temperature_{ElementCount(dtemperature_.shape)};
};

template <typename T>
void GradientIn(const SoftminJob& softmin, Array dy, InputArrays dx, const Tensor& dbias,
                const Tensor& dtemperature) {
  Weigher<T> weigher(softmin, dy, dbias, dtemperature);
  const auto fill = [&](const Share& share, Matrix<T> distances, Matrix<T> weights) {
    weigher.Fill(share, distances, weights);
  };
  const auto end_stripe = [&](int64_t stripe) { weigher.EndStripe(stripe); };
  SumGradients<T>(softmin.job, {fill, /*reads_distances=*/true, end_stripe}, dx);
  weigher.WriteGradients();
}

}  // namespace

template <>
void SoftminGradient<kTarget>(const SoftminJob& softmin, Array dy, InputArrays dx, Tensor dbias,
                              Tensor dtemperature) {
  (softmin.job.InDouble() ? GradientIn<double> : GradientIn<float>)(softmin, dy, dx, dbias, dtemperature);
}

}  // namespace cdist
