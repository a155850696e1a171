// softmin's Jacobian-vector product, as a row reduction.
#include "kernels/softmin/tangents.h"

namespace cdist {
namespace {

template <typename T>
struct SoftminJvp : ReductionDefaults {
  using V = Vector<T>;
  static constexpr bool kNeedsFixedSplits = true;

  struct OfBlock {
    BlockBuffer<T> of_distances;
    typename PairTangents<T>::Columns columns;
    alignas(kVectorBytes) T biases[kMaxBlock];
    const Band* band;
  };
  using State = std::vector<double>;

  const SoftminJob& softmin;
  const SoftminOperands<T>& operands;
  const PairTangents<T> tangents;
  InputArrays t;
  Array ty;

  void Start(const Band& band, State& state) const { state.assign(band.queries.count, 0); }

  void Prepare(const Band& band, const int64_t* indices, int64_t count, Matrix<T> distances, State&) const {
    OfBlock& own = Scratch<OfBlock>();
    const Block block{
        band.origin, band.RowInEntry(0), band.queries.count, 0, count, nullptr, band.queries.picks, indices};
    JvpOfDistances(softmin.job, block, t, distances, own.of_distances.matrix());
    tangents.Fill(block, own.columns);
    for (int64_t i = 0; i < RoundUp(count, kLanes<T>); ++i)
      own.biases[i] = i < count ? operands.Bias(band.origin, indices[i]) : 0;
    own.band = &band;
  }

  void Push(int64_t row, const Incoming<T>& incoming, State& state) const {
    OfBlock& own = Scratch<OfBlock>();
    const AnchoredSum& sum = SumOf(*own.band, row);
    if (!(sum.sum > 0)) return;
    const T* of_distances = own.of_distances[row];
    V total = {};
    const auto add = [&](int64_t column, V prob, V log_prob) {
      total = prob != 0 ? MulAdd(prob, own.columns.OfPairs(of_distances, column, log_prob), total) : total;
    };
    WithTerms(operands.terms(), [&](auto terms) {
      ForEachWeight<terms, true>(sum, 1, operands.TemperatureOf(own.band->origin), incoming.values,
                                 own.biases, incoming.count, add);
    });
    state[row] += Total(total);
  }

  void Merge(const State& later, State& state) const {
    for (size_t row = 0; row < state.size(); ++row) state[row] += later[row];
  }

  void Write(const Band& band, State& state) const {
    for (size_t row = 0; row < state.size(); ++row)
      state[row] = std::isnan(SumOf(band, row).sum) ? NAN : state[row];
    band.WriteResults(state.data(), ty);
  }

  const AnchoredSum& SumOf(const Band& band, int64_t row) const {
    return softmin.sums[band.origin.y + band.RowInEntry(row)];
  }
};

template <typename T>
void JvpIn(const SoftminJob& softmin, const SoftminArrays& t, Array ty) {
  const SoftminOperands<T> operands(softmin);
  const SoftminJvp<T> reduction{{}, softmin, operands, {operands, t}, t.x, ty};
  ReduceSignificantPairs(softmin, operands, reduction, kUnderflow<T>, /*are_sums_known=*/true);
}

}  // namespace

template <>
void JvpOfSoftmin<kTarget>(const SoftminJob& softmin, const SoftminArrays& t, Array ty) {
  (softmin.job.InDouble() ? JvpIn<double> : JvpIn<float>)(softmin, t, ty);
}

}  // namespace cdist
