// The terms of a query's sum, which the forward and backward passes must compute alike.
#pragma once

#include <cmath>

#include "kernels/engine/reduce.h"
#include "kernels/softmin/softmin.h"

namespace cdist::CDIST_TARGET {

// A pair becomes the anchor only if its exponent is above this, so that re-anchoring is rare.
inline constexpr double kMaxAboveAnchor = 4;

// Terms with a smaller exponent are dropped. A billion of them together are below the promised error.
template <typename T>
inline constexpr T kNegligible = sizeof(T) == 4 ? -36 : -60;

// Below this exponent, e^z is not a normal number.
template <typename T>
inline constexpr T kUnderflow = sizeof(T) == 4 ? -87 : -708;

// e^z, valid only where the result is a normal number.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V ExpOf(V z) {
  const V log2_e = Splat<T>(1 / kLn2), rounder = Splat(T(1.5) * kIntegersOnly<T>);
  const V rounded = MulAdd(z, log2_e, rounder), fraction = MulAdd(z, log2_e, rounder - rounded);
  return V(Bits<V>(Exp2NearZero(fraction)) + (Bits<V>(rounded) << kFractionBits<T>));
}

// A type in which no difference of two T overflows.
template <typename T>
using Wider = std::conditional_t<sizeof(T) == 4, double, long double>;

template <typename T>
Wider<T> ExponentOf(const AnchoredSum& pair, const AnchoredSum& anchor, double temperature) {
  return (Wider<T>(anchor.distance) - pair.distance) / temperature + (Wider<T>(pair.bias) - anchor.bias);
}

struct Temperature {
  double value, rate;  // T, and 1 / T.
};

// How a call forms its exponents. kExtreme is for a 1 / T or a difference of biases that is out of range, and
// works one lane at a time in a wider type.
enum class Terms { kPlain, kBiased, kExtreme };

// A query's exponents, relative to its anchor.
template <typename T, Terms kTerms>
class Exponent {
  using V = Vector<T>;

 public:
  Exponent(const AnchoredSum& anchor, Temperature temperature, const T* biases)
      : distance_(Splat<T>(anchor.distance)),
        bias_(Splat<T>(anchor.bias)),
        rate_(Splat<T>(temperature.rate)),
        temperature_(temperature.value),
        biases_(biases) {}

  CDIST_INLINE V operator()(const T* distances, int64_t column) const {
    const V gain = distance_ - Load(distances + column);
    if constexpr (kTerms == Terms::kPlain) return gain * rate_;
    if constexpr (kTerms == Terms::kBiased) return MulAdd(gain, rate_, Load(biases_ + column) - bias_);
    V exponents = {};
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const AnchoredSum pair{distances[column + lane], biases_[column + lane], 0};
      exponents[lane] = ExponentOf<T>(pair, {distance_[0], bias_[0], 0}, temperature_);
    }
    return exponents;
  }

 private:
  const V distance_, bias_, rate_;
  const double temperature_;
  const T* const biases_;
};

// The temperatures and biases, in the type that the passes compute in.
template <typename T>
class SoftminOperands {
 public:
  explicit SoftminOperands(const SoftminJob& softmin)
      : temperatures_(softmin.temperatures),
        step_(softmin.job.pairs.side_steps[kLogWeights].column),
        biases_(ElementCount(softmin.bias.shape)) {
    if (softmin.bias.data != nullptr) ReadFloats(softmin.bias, 0, biases_.size(), biases_.data());
    terms_ = AreExtreme() ? Terms::kExtreme : softmin.bias.data != nullptr ? Terms::kBiased : Terms::kPlain;
  }

  Terms terms() const { return terms_; }
  bool HasBadBias() const {
    return std::any_of(biases_.begin(), biases_.end(), [](T bias) { return !(bias < kInfinity<T>); });
  }

  Temperature TemperatureOf(const Origin& origin) const {
    const double value = temperatures_[origin.sides[kScalar]];
    return {value, 1 / value};
  }

  int64_t BiasIndex(const Origin& origin, int64_t x2_row) const {
    return origin.sides[kLogWeights] + x2_row * step_;
  }
  T Bias(const Origin& origin, int64_t x2_row) const { return biases_[BiasIndex(origin, x2_row)]; }

 private:
  bool AreExtreme() const {
    using Limits = std::numeric_limits<T>;
    T lowest = 0, highest = 0;
    for (T bias : biases_) {
      if (std::isfinite(bias)) lowest = std::min(lowest, bias), highest = std::max(highest, bias);
    }
    const auto is_extreme = [](double value) { return value < Limits::min() || value > Limits::max() / 256; };
    return std::isinf(highest - lowest) ||
           std::any_of(temperatures_.begin(), temperatures_.end(), is_extreme);
  }

  const std::vector<double>& temperatures_;
  const int64_t step_;
  std::vector<T> biases_;
  Terms terms_;
};

// Calls use(column, weight, log of the probability) for each vector of one query's pairs, given its sum. A
// weight is `scale` times the probability. Both are 0 for a pair that is dropped.
template <Terms kTerms, bool kWantsLogs, typename T, typename Use>
CDIST_INLINE void ForEachWeight(const AnchoredSum& sum, double scale, Temperature temperature,
                                const T* distances, const T* biases, int64_t count, Use use) {
  using V = Vector<T>;
  const Exponent<T, kTerms> exponent(sum, temperature, biases);
  const T factor = scale / sum.sum, log_sum = kWantsLogs ? std::log(T(sum.sum)) : 0;
  // A probability that is negligible in the sum may be scaled up later, as by the derivative of a logarithm.
  // So only those are dropped that would underflow, alone or times the factor.
  const int power = std::min(int(BitCast<UnsignedOf<T>>(std::abs(factor)) >> kFractionBits<T>) - kBias<T>, 0);
  const T lowest = std::min(kNegligible<T>, kUnderflow<T> - T(kLn2) * power);
  for (int64_t column = 0; column < count; column += kLanes<T>) {
    const V z = Min(Splat<T>(kMaxAboveAnchor), exponent(distances, column));
    use(column, z > lowest ? factor * ExpOf(z) : V{}, z > lowest ? z - log_sum : V{});
  }
}

// Calls use(terms as a constant). kPlain becomes kBiased, since only the forward pass specialises it.
template <typename Use>
CDIST_INLINE void WithTerms(Terms terms, Use use) {
  terms == Terms::kExtreme ? use(std::integral_constant<Terms, Terms::kExtreme>())
                           : use(std::integral_constant<Terms, Terms::kBiased>());
}

template <typename T>
bool IsLeftOut(T distance) {
  return BitCast<UnsignedOf<T>>(distance) == BitCast<UnsignedOf<T>>(LeftOut<T>());
}

}  // namespace cdist::CDIST_TARGET
