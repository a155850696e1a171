// softmin's backward pass: the gradient and the Hessian-vector product. Each block is measured again, and the
// saved sums give each pair's softmax probability w. With d a pair's distance, b its bias and T the
// temperature, y has the derivatives w by d, -T w by b, and sum w (log w - b) by T. A *weight* is dy w.
#include "kernels/softmin/ordered_sums.h"
#include "kernels/softmin/tangents.h"

namespace cdist {
namespace {

// Per-column values of one block. A pair's *coefficient* is dy w in a gradient, and its JVP in an HVP.
template <typename T>
struct Columns {
  alignas(kVectorBytes) T biases[kMaxTaskColumns];
  // Sums over the block's queries: of coefficients, of coefficients times log w, and in an HVP of dy w.
  alignas(kVectorBytes) T coefficients[kMaxTaskColumns] = {}, entropies[kMaxTaskColumns] = {},
                          weights[kMaxTaskColumns] = {};
  int64_t indices[kMaxTaskColumns];
  const typename PairTangents<T>::Columns* tangents = nullptr;
};

template <typename T>
CDIST_INLINE void AddTo(T* sums, Vector<T> terms) {
  Store(sums, Load(sums) + terms);
}

template <typename T>
class Backward {
  using V = Vector<T>;

 public:
  Backward(const SoftminJob& softmin, Array dy, const SoftminArrays& out)
      : softmin_(softmin), operands_(softmin), dy_(dy), out_(out) {}

  void SumGradients() {
    ForEachMeasuredTask(2, [&](const BackwardTask& task, PairValues<T>& values, Columns<T>& columns) {
      const auto weigh = [&](auto wants_logs) {
        Weigh<wants_logs>(
            task.block, values, columns,
            [&, weights = values.weights.matrix()](int64_t row, int64_t column, V weight, V log_prob) {
              Store(weights[row] + column, weight);
              AddTo(columns.coefficients + column, weight);
              if (wants_logs) AddTo(columns.entropies + column, weight * log_prob);
            });
      };
      wants_temperature_ ? weigh(std::true_type()) : weigh(std::false_type());
      AddToSideGradients(task, columns);
      AddBlockGradient(job_, task, values);
    });
  }

  // The distances' HVP weighted by dy w, plus their gradient weighted by the JVP of dy w.
  void SumHvp(const SoftminArrays& t, Array ty) {
    const PairTangents<T> tangents(operands_, t);
    ForEachMeasuredTask(4, [&](const BackwardTask& task, PairValues<T>& values, Columns<T>& columns) {
      struct Ratios : BlockBuffer<T> {};  // Each weight's JVP over the weight.
      const Matrix<T> ratios = Scratch<Ratios>().matrix(), weights = values.weights.matrix(),
                      of_distances = values.ty.matrix();
      const Block& block = task.block;
      typename PairTangents<T>::Columns of_columns;
      tangents.Fill(block, of_columns), columns.tangents = &of_columns;
      JvpOfDistances(job_, block, t.x, values.y.matrix(), of_distances);
      T of_rows[kMaxBlock];  // Each query's ty.
      ReadByQuery(ty, block, of_rows);
      // The tangents of unit rows arrive scaled by `unit`, so the weights' JVPs must be scaled alike.
      const T rate = operands_.TemperatureOf(block.origin).rate,
              unit = 1 / WithNorm(job_.metric, [](auto norm) { return norm.kSquarePerUnit; });
      Weigh<true>(block, values, columns, [&](int64_t row, int64_t column, V weight, V log_prob) {
        const V ratio = weight != 0
                            ? (of_rows[row] - of_columns.OfPairs(of_distances[row], column, log_prob)) * rate
                            : V{};
        Store(weights[row] + column, weight), Store(ratios[row] + column, ratio * unit);
        AddTo(columns.coefficients + column, weight * ratio), AddTo(columns.weights + column, weight);
        AddTo(columns.entropies + column, weight * ratio * log_prob);
      });
      AddToSideGradients(task, columns);
      if (IsEuclidean(job_.metric)) return AddBlockHvp(job_, task, t.x, values, ratios);
      struct OfGradient : PairValues<T> {};
      PairValues<T>& gradient = Scratch<OfGradient>();
      for (int64_t row = 0; row < block.rows; ++row) {
        for (int64_t i = 0; i < block.columns; i += kLanes<T>) {
          Store(gradient.weights[row] + i, Load(weights[row] + i) * Load(ratios[row] + i));
          Store(gradient.y[row] + i, Load(values.y[row] + i));
        }
      }
      AddBlockGradient(job_, task, gradient);
      AddBlockHvp(job_, task, t.x, values);
    });
  }

 private:
  // Calls visit(task, values, columns) with each block's distances, then writes dbias and dtemperature.
  template <typename Visit>
  void ForEachMeasuredTask(double passes, Visit visit) {
    const KnownLengths<T> known(job_);
    const auto measure = [&](const BackwardTask& task) {
      const Block& block = task.block;
      const RowMask x2_mask = softmin_.filter.X2Rows(block.origin);
      Columns<T> columns;
      for (int64_t i = 0; i < RoundUp(block.columns, kLanes<T>); ++i) {
        const int64_t row = columns.indices[i] = block.Column(std::min(i, block.columns - 1));
        columns.biases[i] =
            i < block.columns && x2_mask.Keeps(row) ? operands_.Bias(block.origin, row) : -kInfinity<T>;
      }
      auto& values = Scratch<PairValues<T>>();
      ReadDistances(job_, block, values.y.matrix(), known);
      visit(task, values, columns);
    };
    ForEachSignificantTask(softmin_, operands_, passes * CyclesPerPair(job_), out_.x, measure,
                           [&](int64_t partition) {
                             if (wants_bias_) by_bias_.EndPartition(partition);
                             if (wants_temperature_) by_temperature_.EndPartition(partition);
                           });
    const auto write = [](const std::vector<double>& sums, Array to) {
      WriteFloats(sums.data(), sums.size(), to, 0);
    };
    if (wants_bias_) write(by_bias_.totals(), out_.bias);
    if (wants_temperature_) write(by_temperature_.totals(), out_.temperature);
  }

  template <typename Value>
  static void ReadByQuery(Array from, const Block& block, Value* to) {
    const int64_t run = block.row_picks == nullptr ? block.rows : 1;
    for (int64_t row = 0; row < block.rows; row += run)
      ReadFloats(from, block.origin.y + block.Row(row), run, to + row);
  }

  // Calls use(row, column, dy w, log w) for each vector of the block.
  template <bool kWantsLogs, typename Use>
  CDIST_INLINE void Weigh(const Block& block, PairValues<T>& values, const Columns<T>& columns,
                          Use use) const {
    const RowMask query_mask = softmin_.filter.Queries(block.origin);
    const Temperature temperature = operands_.TemperatureOf(block.origin);
    double dy[kMaxBlock];
    AnchoredSum sums[kMaxBlock];  // Copied first, so that scattered cache misses overlap.
    ReadByQuery(dy_, block, dy);
    for (int64_t row = 0; row < block.rows; ++row) sums[row] = softmin_.sums[block.origin.y + block.Row(row)];
    for (int64_t row = 0; row < block.rows; ++row) {
      const bool is_idle = dy[row] == 0 || sums[row].sum == 0 || !query_mask.Keeps(block.Row(row));
      T* const distances = values.y[row];
      LeaveOutPairs(block, row, columns, distances);
      if (is_idle || std::isnan(sums[row].sum)) {
        for (int64_t i = 0; i < block.columns; i += kLanes<T>) {
          const auto is_in = (Bits<V>(Load(distances + i)) != BitCast<UnsignedOf<T>>(LeftOut<T>())) &
                             (Load(columns.biases + i) != -kInfinity<T>);
          use(row, i, is_in ? Splat<T>(is_idle ? 0 : NAN) : V{}, V{});
        }
        continue;
      }
      WithTerms(operands_.terms(), [&](auto terms) __attribute__((always_inline)) {
        ForEachWeight<terms, kWantsLogs>(
            sums[row], dy[row], temperature, distances, columns.biases, block.columns,
            [&](int64_t column, V weight, V log_prob)
                __attribute__((always_inline)) { use(row, column, weight, log_prob); });
      });
    }
  }

  void LeaveOutPairs(const Block& block, int64_t row, const Columns<T>& columns, T* distances) const {
    const Filter& filter = softmin_.filter;
    if (filter.IsPerPair()) {  // A pair mask turns skipping off, so the block has no picks.
      const auto flags = [&](int64_t query) { return filter.PairsOf(block.origin, block.row + query); };
      PrefetchFlags(flags(std::min(row + kRowUnit, block.rows - 1)) + block.column, block.columns);
      ApplyFlags(flags(row), columns.indices, block.columns, /*are_consecutive=*/true, LeftOut<T>(),
                 distances);
    }
    if (!filter.excludes_self) return;
    const int64_t own =
        block.column_picks == nullptr
            ? block.Row(row) - block.column
            : std::find(columns.indices, columns.indices + block.columns, block.Row(row)) - columns.indices;
    if (own >= 0 && own < block.columns) distances[own] = LeftOut<T>();
  }

  void AddToSideGradients(const BackwardTask& task, const Columns<T>& columns) {
    const Block& block = task.block;
    if (task.first_feature > 0) return;  // A block that is split by features must count only once.
    const double temperature = operands_.TemperatureOf(block.origin).value;
    // A weight of 0 must give 0 even if the bias or its tangent is inf or NaN.
    const auto times = [](double weight, T value) { return weight == 0 ? 0 : weight * value; };
    if (wants_bias_) {
      const int64_t step = job_.pairs.side_steps[kLogWeights].column;
      const int64_t width = block.column_picks == nullptr ? block.columns : job_.pairs.x2_rows;
      double* sums = by_bias_.Run(task.partition, operands_.BiasIndex(block.origin, block.column),
                                  step == 0 ? 1 : width);
      for (int64_t i = 0; i < block.columns; ++i) {
        const double by_tangent =
            columns.tangents == nullptr ? 0 : times(columns.weights[i], columns.tangents->of_temperature);
        sums[(columns.indices[i] - block.column) * step] -=
            temperature * columns.coefficients[i] + by_tangent;
      }
    }
    if (wants_temperature_) {
      double sum = 0;
      for (int64_t i = 0; i < block.columns; ++i) {
        sum += columns.entropies[i] - times(columns.coefficients[i], columns.biases[i]);
        if (columns.tangents != nullptr) sum -= times(columns.weights[i], columns.tangents->of_biases[i]);
      }
      *by_temperature_.Run(task.partition, block.origin.sides[kScalar], 1) += sum;
    }
  }

  const SoftminJob& softmin_;
  const DistanceJob& job_ = softmin_.job;
  const SoftminOperands<T> operands_;
  const Array dy_;
  const SoftminArrays& out_;
  const bool wants_bias_ = out_.bias.data != nullptr, wants_temperature_ = out_.temperature.data != nullptr;
  OrderedSums by_bias_{ElementCount(out_.bias.shape)}, by_temperature_{ElementCount(out_.temperature.shape)};
};

}  // namespace

template <>
void GradientOfSoftmin<kTarget>(const SoftminJob& softmin, Array dy, const SoftminArrays& gradients) {
  softmin.job.InDouble() ? Backward<double>(softmin, dy, gradients).SumGradients()
                         : Backward<float>(softmin, dy, gradients).SumGradients();
}

template <>
void HvpOfSoftmin<kTarget>(const SoftminJob& softmin, const SoftminArrays& t, Array dy, Array ty,
                           const SoftminArrays& hvps) {
  softmin.job.InDouble() ? Backward<double>(softmin, dy, hvps).SumHvp(t, ty)
                         : Backward<float>(softmin, dy, hvps).SumHvp(t, ty);
}

}  // namespace cdist
