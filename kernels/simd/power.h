// Logarithms and powers of two, accurate to a few units in the last place, over the whole range of floats.
#pragma once

#include <array>

#include "kernels/simd/vector.h"

namespace cdist::CDIST_TARGET {

template <typename T>
inline constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <typename T>
inline constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
// From this value to twice it, the floats are exactly the integers, and their low bits count up.
template <typename T>
inline constexpr T kIntegersOnly = T(1ull << kFractionBits<T>);

inline constexpr long double kLn2 = 0.693147180559945309417232121458176568L;

// To the nearest integer, for |x| < kIntegersOnly / 2.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V Round(V x) {
  return x + T(1.5) * kIntegersOnly<T> - T(1.5) * kIntegersOnly<T>;
}

// 2^n for an integer n. Gives 0 at -kBias, and inf at kBias + 1.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V PowerOfTwo(V n) {
  return V(Bits<V>(n + (kIntegersOnly<T> + kBias<T>)) << kFractionBits<T>);
}

template <typename T>
T TwoTo(int exponent) {
  return PowerOfTwo(Splat<T>(exponent))[0];
}

// x 2^n for x near 1 and any integer n, rounded once.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V TimesPowerOfTwo(V x, V n) {
  const V limit = Splat<T>(2 * (kBias<T> - 1));
  n = Min(Max(n, -limit), limit);
  const V half = Round(n * T(0.5));
  return x * PowerOfTwo(half) * PowerOfTwo(n - half);
}

template <typename V>
CDIST_INLINE Mask<V> IsPositiveFinite(V x) {
  return (x > 0) & (x < kInfinity<Lane<V>>);
}

// A positive, finite number as mantissa 2^exponent, with the mantissa in [1, 2). Denormals are included.
template <typename V>
struct Decomposed {
  V mantissa, exponent;
};

#ifdef __AVX512F__
CDIST_INLINE Decomposed<Vector<float>> Decompose(Vector<float> x) {
  return {_mm512_getmant_ps(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero), _mm512_getexp_ps(x)};
}
CDIST_INLINE Decomposed<Vector<double>> Decompose(Vector<double> x) {
  return {_mm512_getmant_pd(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero), _mm512_getexp_pd(x)};
}
#else
template <typename V, typename T = Lane<V>>
CDIST_INLINE Decomposed<V> Decompose(V x) {
  constexpr UnsignedOf<T> kFraction = (1ull << kFractionBits<T>)-1;
  const auto to_float = [](Bits<V> small) {
    return V(small | Bits<V>(Splat(kIntegersOnly<T>))) - kIntegersOnly<T>;
  };
  // A denormal's bits, read as an integer, are its value in units of the smallest one.
  const auto is_denormal = x < std::numeric_limits<T>::min();
  const Bits<V> bits = Bits<V>(is_denormal ? to_float(Bits<V>(x)) : x);
  const V bias = is_denormal ? Splat<T>(2 * kBias<T> + kFractionBits<T> - 1) : Splat<T>(kBias<T>);
  return {V((bits & kFraction) | Bits<V>(Splat<T>(1))), to_float(bits >> kFractionBits<T>) - bias};
}
#endif

template <typename V, size_t kTerms>
CDIST_INLINE V Polynomial(V x, const std::array<Lane<V>, kTerms>& coefficients) {
  V value = Splat(coefficients[kTerms - 1]);
  CDIST_UNROLL
  for (size_t i = 2; i <= kTerms; ++i) value = MulAdd(value, x, Splat(coefficients[kTerms - i]));
  return value;
}

// log2(a / b), even where the quotient would underflow. Exactly 0 for a = b.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V Log2Ratio(const Decomposed<V>& a, const Decomposed<V>& b) {
  // ln(a / b) = 2 atanh(s) = 2 (s + s^3 / 3 + ...) for s = (a - b) / (a + b), and mantissas give |s| < 1/3.
  static constexpr auto kSeries = [] {
    std::array<T, sizeof(T) == 4 ? 7 : 16> series{};
    for (size_t i = 0; i < series.size(); ++i) series[i] = 2 / kLn2 / (2 * i + 1);
    return series;
  }();
  const V s = (a.mantissa - b.mantissa) / (a.mantissa + b.mantissa);
  return MulAdd(s, Polynomial(s * s, kSeries), a.exponent - b.exponent);
}

// 2^x for |x| <= 1/2. Exactly 1 at 0.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V Exp2NearZero(V x) {
  static constexpr auto kSeries = [] {
    std::array<T, sizeof(T) == 4 ? 7 : 13> series{};
    long double term = 1;
    for (size_t i = 0; i < series.size(); term *= kLn2 / ++i) series[i] = term;
    return series;
  }();
  return Polynomial(x, kSeries);
}

// 2^x, or 0 where the result is nearly denormal, and so slow to multiply.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V Exp2(V x) {
  x = x > T(2 - kBias<T>) ? Min(x, Splat<T>(kBias<T> + 1)) : Splat<T>(-kBias<T>);
  const V n = Round(x);
  return Exp2NearZero(x - n) * PowerOfTwo(n);
}

// ratio^exponent. The ratio is clamped to 1, since a huge exponent would blow up a rounding error above that.
template <typename V>
CDIST_INLINE V PowerOfRatio(V log2_ratio, Lane<V> exponent) {
  return Exp2(Min(log2_ratio, V{}) * exponent);
}

// Converts an exponent to T, clamped to be finite because it may multiply a logarithm that is 0.
template <typename T>
T FiniteExponent(double exponent) {
  return T(exponent < std::numeric_limits<T>::max() ? exponent : std::numeric_limits<T>::max());
}

}  // namespace cdist::CDIST_TARGET
