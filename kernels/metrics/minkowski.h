// Any p, by vector logarithms and exponentials.
//
// The sum is in units of the pair's largest difference, so that no power overflows or underflows. A first
// pass leaves that difference in the output, where the second pass reads it as its `aux` value.
#pragma once

#include "kernels/metrics/chebyshev.h"

namespace cdist::CDIST_TARGET {

// A denormal distance y has too few digits, so a Derivative with powers receives -(y 2^kDenormalShift).
inline constexpr int kDenormalShift = 64;

// The distance, given a sum of powers, the largest difference, that difference's term in the sum, and 1 / p.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V RootOfPowers(V sum, V largest, V largest_term, T inverse) {
  const V log_root =
      Min(Log2Ratio(Decompose(sum), Decompose(largest_term)) * inverse, Splat<T>(4 * kBias<T>));
  const V whole = Round(log_root);
  const Decomposed<V> unit = Decompose(largest);
  const V distance = TimesPowerOfTwo(unit.mantissa * Exp2NearZero(log_root - whole), unit.exponent + whole);
  return IsPositiveFinite(largest) ? distance : largest;
}

struct Minkowski : NormDefaults {
  using NormDefaults::NormDefaults;
  static constexpr double kCyclesPerFeature = 1;

  static bool Serves(Metric) { return true; }
  bool HasBoundedDerivative() const { return metric.p >= 1; }

  template <typename T>
  struct Sum : SumDefaults {
    using V = Vector<T>;
    static constexpr Tile kTile = kTiles.general_power;
    static constexpr int64_t kChunk = kPowerChunk;  // The root multiplies the sum's error by 1 / p.
    T p, inverse;

    explicit Sum(double p) : p(FiniteExponent<T>(p)), inverse(FiniteExponent<T>(1 / p)) {}

    CDIST_INLINE Decomposed<V> Prepare(V largest) const { return Decompose(largest); }

    CDIST_INLINE V Add(V sum, V a, V b, const Decomposed<V>& largest) const {
      const V difference = Abs(a - b);
      return sum + (difference > 0 ? PowerOfRatio(Log2Ratio(Decompose(difference), largest), p) : V{});
    }

    CDIST_INLINE V Finish(V sum, V largest) const {
      return RootOfPowers(sum, largest, Add(V{}, largest, V{}, Prepare(largest)), inverse);
    }
  };

  // sign(d) (|d| / y)^(p - 1), for any y.
  template <typename T>
  struct Derivative : DerivativeDefaults {
    using V = Vector<T>;
    static constexpr bool kTakesPowers = true;
    T exponent;

    explicit Derivative(double p) : exponent(FiniteExponent<T>(p - 1)) {}

    CDIST_INLINE static V Power(V d, V y, T exponent) {
      Decomposed<V> distance = Decompose(Abs(y));
      distance.exponent -= y < 0 ? Splat<T>(kDenormalShift) : V{};
      return ((d != 0) & (y < kInfinity<T>)) ? PowerOfRatio(Log2Ratio(Decompose(Abs(d)), distance), exponent)
                                             : V{};
    }

    CDIST_INLINE V Of(V d, V y) const { return TimesSign(Power(d, y, exponent), d); }
    CDIST_INLINE V Weigh(V value, V y) const {
      return y == kInfinity<T> ? V{} : DerivativeDefaults::Weigh(value, y);
    }
  };

  template <typename T>
  struct SecondDerivative : DerivativeDefaults {
    using V = Vector<T>;
    static constexpr bool kHasTangents = true, kTakesPowers = true, kIsAlwaysFinite = false;
    Derivative<T> derivative;
    T exponent;

    explicit SecondDerivative(double p) : derivative(p), exponent(FiniteExponent<T>(p - 2)) {}

    CDIST_INLINE V Weigh(V dy, V y) const { return dy * derivative.exponent / y; }
    CDIST_INLINE V Prepare(V ty, V) const { return -ty; }
    CDIST_INLINE V Of(V d, V y, V t, V ty) const {
      return MulAdd(derivative.Of(d, y), ty, derivative.Power(d, y, exponent) * t);
    }
  };

  template <typename T>
  void Measure(const Rows& first, const Rows& second, const KnownLengths<T>&, Matrix<T> out) const {
    if (std::is_same_v<T, double> || metric.p >= 1) return SumPowers(first, second, out);
    // The root multiplies the sum's rounding error by 1 / p, so a small p needs the digits of a double.
    struct Widened : BlockBuffer<double> {};
    const Matrix<double> wide = Scratch<Widened>().matrix();
    SumPowers(first, second, wide);
    for (int64_t row = 0; row < first.Height(); ++row)
      WriteFloats(wide[row], second.count, {out[row], kDTypeOf<T>}, 0);
  }

  template <typename T, typename Use>
  void WithDerivative(const BlockRange<T>&, Use use) const {
    use(Derivative<T>(metric.p));
  }

  template <typename T, typename Use>
  void WithSecondDerivative(Use use) const {
    use(SecondDerivative<T>(metric.p));
  }

 private:
  template <typename T>
  void SumPowers(const Rows& first, const Rows& second, Matrix<T> out) const {
    RunMicrokernel(Chebyshev::Sum(), first, second, out);
    RunMicrokernel(Sum<T>(metric.p), first, second, out);
  }
};

}  // namespace cdist::CDIST_TARGET
