// softmin's forward pass: an online log-sum-exp, as a row reduction.
#include "kernels/softmin/skipping.h"

namespace cdist {
namespace {

template <typename T, Terms kTerms>
class LogSumExp : public ReductionDefaults {
  using V = Vector<T>;
  static constexpr bool kHasBias = kTerms != Terms::kPlain;  // kExtreme reads zeros if there is no bias.

 public:
  static constexpr bool kNeedsFixedSplits = true;

  struct State {
    std::vector<AnchoredSum> rows;
    Temperature temperature;
    std::vector<T> biases;  // Of the block.
    bool has_bad_bias;      // The block has a bias of NaN or inf.
  };

  LogSumExp(const SoftminJob& softmin, const SoftminOperands<T>& operands)
      : softmin_(softmin), operands_(operands) {}

  void Start(const Band& band, State& state) const {
    state.rows.assign(band.queries.count, {});
    state.temperature = operands_.TemperatureOf(band.origin);
    state.biases.resize(kHasBias ? kMaxBlock : 0);
  }

  int64_t Prune(const Band& band, int64_t* indices, int64_t count, State&) const {
    const auto is_left_out = [&](int64_t row) { return operands_.Bias(band.origin, row) == -kInfinity<T>; };
    return kHasBias ? std::remove_if(indices, indices + count, is_left_out) - indices : count;
  }

  void Prepare(const Band& band, const int64_t* indices, int64_t count, Matrix<T>, State& state) const {
    state.has_bad_bias = false;
    for (int64_t i = 0; kHasBias && i < count; ++i) {
      state.biases[i] = operands_.Bias(band.origin, indices[i]);
      state.has_bad_bias |= !std::isfinite(state.biases[i]);
    }
  }

  void Push(int64_t row, const Incoming<T>& incoming, State& state) const {
    AnchoredSum& sum = state.rows[row];
    const T *distances = incoming.values, *biases = state.biases.data();
    const int64_t count = incoming.count;
    const auto pair_at = [&](int64_t i) { return AnchoredSum{distances[i], kHasBias ? biases[i] : 0, 0}; };
    for (int64_t i = 0; state.has_bad_bias && i < count; ++i) {
      if (!std::isfinite(biases[i]) && !IsLeftOut(distances[i])) sum.sum = NAN;
    }
    // A distance of -inf gives NaN, as a bias of inf does.
    for (int64_t i = 0; is_signed_ && i < count; i += kLanes<T>) {
      if (LaneBits(Load(distances + i) == -kInfinity<T>) != 0) sum.sum = NAN;
    }
    if (std::isnan(sum.sum)) return;
    if (sum.sum == 0) {
      const T* first = std::find_if(distances, distances + count, [](T d) { return d < kInfinity<T>; });
      if (first < distances + count) sum = pair_at(first - distances);
    }
    // Far from the anchor, exponents are too coarse to single out the largest, so re-anchoring may repeat.
    Peak highest = FindHighest({sum, state.temperature, biases}, distances, count);
    for (int64_t attempt = 0; highest.exponent > kMaxAboveAnchor && attempt < count; ++attempt) {
      const int64_t place = Find(highest.exponent, {sum, state.temperature, biases}, distances);
      sum = Reanchored(sum, pair_at(place), state.temperature);
      highest = FindHighest({sum, state.temperature, biases}, distances, count);
    }
    if (highest.has_nan) sum.sum = NAN;
    if (highest.exponent > kNegligible<T>)
      sum.sum += SumTerms({sum, state.temperature, biases}, distances, count);
  }

  void Merge(const State& later, State& state) const {
    for (size_t row = 0; row < state.rows.size(); ++row) {
      AnchoredSum &kept = state.rows[row], other = later.rows[row];
      if (kept.sum == 0 || (other.sum != 0 && ExponentOf<T>(other, kept, state.temperature.value) > 0))
        std::swap(kept, other);
      kept.sum += Reanchored(other, kept, state.temperature).sum;
    }
  }

  void Write(const Band& band, State& state) const {
    const Wider<T> temperature = state.temperature.value;
    double y[kMaxBlock];
    for (size_t row = 0; row < state.rows.size(); ++row) {
      const AnchoredSum& sum = softmin_.sums[band.origin.y + band.RowInEntry(row)] = state.rows[row];
      y[row] = sum.distance - temperature * (sum.bias + std::log(sum.sum));
    }
    band.WriteResults(y, softmin_.job.y);
  }

 private:
  struct Peak {
    T exponent;
    bool has_nan;
  };

  static Peak FindHighest(const Exponent<T, kTerms> exponent, const T* distances, int64_t count) {
    const Mask<V> nan = Mask<V>(Splat(std::numeric_limits<T>::quiet_NaN()));  // Distances hold only this NaN.
    V highest[2] = {Splat(-kInfinity<T>), Splat(-kInfinity<T>)};
    Mask<V> is_nan = {};
    for (int64_t column = 0; column < count; column += kLanes<T>) {
      highest[0] = std::exchange(highest[1], Max(exponent(distances, column), highest[0]));
      is_nan |= Mask<V>(Load(distances + column)) == nan;
    }
    return {Highest(Max(highest[0], highest[1])), LaneBits(is_nan) != 0};
  }

  static int64_t Find(T wanted, const Exponent<T, kTerms> exponent, const T* distances) {
    for (int64_t column = 0;; column += kLanes<T>) {
      const unsigned lanes = LaneBits(exponent(distances, column) == wanted);
      if (lanes != 0) return column + __builtin_ctz(lanes);
    }
  }

  static T SumTerms(const Exponent<T, kTerms> exponent, const T* distances, int64_t count) {
    V sum = {};
    for (int64_t column = 0; column < count; column += kLanes<T>) {
      const V z = Min(Splat<T>(kMaxAboveAnchor), exponent(distances, column));
      sum += z > kNegligible<T> ? ExpOf(z) : V{};
    }
    return Total(sum);
  }

  // The new anchor's term is the larger, up to rounding, so the factor is clamped to 1.
  static AnchoredSum Reanchored(const AnchoredSum& sum, const AnchoredSum& anchor, Temperature temperature) {
    const double exponent = ExponentOf<T>(sum, anchor, temperature.value);
    const double factor = sum.sum == 0 ? 0 : std::exp(std::fmin(exponent, 0));
    return {anchor.distance, anchor.bias, sum.sum * factor};
  }

  const SoftminJob& softmin_;
  const SoftminOperands<T>& operands_;
  const bool is_signed_ = softmin_.job.metric.kind->is_signed;
};

template <typename T>
void MeasureIn(const SoftminJob& softmin) {
  const SoftminOperands<T> operands(softmin);
  const auto reduce = [&](auto reduction) {
    ReduceSignificantPairs(softmin, operands, reduction, kNegligible<T>, /*are_sums_known=*/false);
  };
  switch (operands.terms()) {
    case Terms::kPlain:
      return reduce(LogSumExp<T, Terms::kPlain>(softmin, operands));
    case Terms::kBiased:
      return reduce(LogSumExp<T, Terms::kBiased>(softmin, operands));
    case Terms::kExtreme:
      return reduce(LogSumExp<T, Terms::kExtreme>(softmin, operands));
  }
}

}  // namespace

template <>
void MeasureSoftmin<kTarget>(const SoftminJob& softmin) {
  softmin.job.InDouble() ? MeasureIn<double>(softmin) : MeasureIn<float>(softmin);
}

}  // namespace cdist
