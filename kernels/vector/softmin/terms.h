// The terms of a row's sum, which both passes must compute alike.
#pragma once

#include <cmath>

#include "kernels/softmin.h"
#include "kernels/vector/reduce.h"

namespace cdist {
inline namespace CDIST_TARGET {

// A pair becomes the anchor if its exponent is above this. With so much room, that is rare.
inline constexpr double kMostAboveAnchor = 4;

// A smaller exponent adds nothing. A billion such terms are together below the error that is promised.
template <typename T>
inline constexpr T kNegligible = sizeof(T) == 4 ? -36 : -60;

// e^z, if that is a normal number.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V ExpOf(V z) {
  const V log2_e = Splat<T>(1 / kLn2), rounder = Splat(T(1.5) * kIntegersOnly<T>);
  const V rounded = MulAdd(z, log2_e, rounder), fraction = MulAdd(z, log2_e, rounder - rounded);
  return V(Bits<V>(Exp2NearZero(fraction)) + (Bits<V>(rounded) << kFractionBits<T>));
}

// A row's exponents, relative to its anchor.
template <typename T, bool kHasBias>
class Exponent {
  using V = Vector<T>;

 public:
  Exponent(const AnchoredSum& anchor, T rate, const T* biases)
      : distance_(Splat<T>(anchor.distance)),
        bias_(Splat<T>(anchor.bias)),
        rate_(Splat(rate)),
        biases_(biases) {}

  CDIST_INLINE V operator()(const T* distances, int64_t column) const {
    const V gain = distance_ - Load(distances + column);
    return kHasBias ? MulAdd(gain, rate_, Load(biases_ + column) - bias_) : gain * rate_;
  }

 private:
  const V distance_, bias_, rate_;
  const T* const biases_;
};

// What the passes read of the operands, in the type that they compute in.
template <typename T>
class SoftminOperands {
 public:
  explicit SoftminOperands(const SoftminJob& softmin)
      : temperatures_(softmin.temperatures),
        step_(softmin.job.pairs.side_steps[kLogWeights].column),
        biases_(ElementCount(softmin.bias.shape)) {
    if (softmin.bias.data != nullptr) ReadFloats(softmin.bias, 0, biases_.size(), biases_.data());
  }

  double Temperature(const Origin& origin) const { return temperatures_[origin.sides[kScalar]]; }

  // 1 / T, kept finite and above 0, since it multiplies both 0 and inf.
  T Rate(const Origin& origin) const {
    using Limits = std::numeric_limits<T>;
    return std::clamp<double>(1 / Temperature(origin), Limits::denorm_min(), Limits::max());
  }

  int64_t BiasIndex(const Origin& origin, int64_t x2_row) const {
    return origin.sides[kLogWeights] + x2_row * step_;
  }
  T Bias(const Origin& origin, int64_t x2_row) const { return biases_[BiasIndex(origin, x2_row)]; }

 private:
  const double* const temperatures_;
  const int64_t step_;
  std::vector<T> biases_;
};

template <typename T>
bool IsLeftOut(T distance) {
  return BitCast<UnsignedOf<T>>(distance) == BitCast<UnsignedOf<T>>(LeftOut<T>());
}

}  // namespace CDIST_TARGET
}  // namespace cdist
