// The floor of the exact quotient of two floats or two integers.
#pragma once

#include <cmath>

#include "kernels/simd/vector.h"

namespace cdist::CDIST_TARGET {

// a * b + c with the right sign, and exact if representable. The baseline's MulAdd would round the product.
template <typename V>
CDIST_INLINE V ExactMulAdd(V a, V b, V c) {
#if defined(__x86_64__) && !defined(__FMA__)
  if constexpr (std::is_same_v<Lane<V>, float>) {
    using Wide = Vector<double, kLanes<float>>;
    return __builtin_convertvector(__builtin_convertvector(a, Wide) * __builtin_convertvector(b, Wide) +
                                       __builtin_convertvector(c, Wide),
                                   V);
  } else {
    return V{std::fma(a[0], b[0], c[0]), std::fma(a[1], b[1], c[1])};
  }
#else
  return MulAdd(a, b, c);
#endif
}

// A floor with too many digits is rounded to nearest even. Zeros and infinities behave as in Python's //.
template <typename V>
CDIST_INLINE V FloorOfQuotients(V a, V b) {
  using T = Lane<V>;
  constexpr T kEpsilon = std::numeric_limits<T>::epsilon(), kAllIntegers = 1 / kEpsilon;
  const V quotient = a / b, size = Abs(quotient), one = Splat<T>(1);
  const V nearest = TimesSign(size < kAllIntegers ? size + kAllIntegers - kAllIntegers : size, quotient);

  // The floor is `nearest`, or 1 less if the remainder is negative. Where floats are more than 1 apart, the
  // floor still rounds to `nearest` unless the quotient is below nearest - step + 1.
  const V step = Max(V(Bits<V>(nearest) & Bits<V>(Splat(kInfinity<T>))) * (kEpsilon / 2), one);
  const V divisor = Min(Abs(b), Splat(std::numeric_limits<T>::max()));  // Avoids 0 * inf.
  const V remainder = ExactMulAdd(-nearest, divisor, TimesSign(a, b));
  const V floor = ExactMulAdd(step - one, divisor, remainder) < 0 ? nearest - step : nearest;
  const Mask<V> has_no_floor = (b != 0) & (Abs(a) == kInfinity<T>);
  return has_no_floor ? Splat(std::numeric_limits<T>::quiet_NaN()) : floor;
}

// For integers of up to 16 bits in floats, or 32 bits in doubles. An estimate within 1/2 is enough, and the
// remainder then has few enough digits to be exact.
template <typename V>
CDIST_INLINE V FloorOfIntegerQuotients(V a, V b) {
  using T = Lane<V>;
  constexpr T kRounder = 1.5 / std::numeric_limits<T>::epsilon();
  V estimate;
  if constexpr (std::is_same_v<T, float>) {
    estimate = a / b;
  } else {
    // A float reciprocal and one Newton step give 45 bits, in less time than dividing doubles.
    const V rough = __builtin_convertvector(1 / __builtin_convertvector(b, Vector<float, kLanes<T>>), V);
    estimate = a * rough * MulAdd(-b, rough, Splat<T>(2));
  }
  const V nearest = estimate + kRounder - kRounder;
  return TimesSign(MulAdd(-nearest, b, a), b) < 0 ? nearest - 1 : nearest;
}

inline uint64_t FloorOfQuotient(uint64_t a, uint64_t b) { return a / b; }

inline int64_t FloorOfQuotient(int64_t a, int64_t b) {
  if (b == -1) return -uint64_t(a);  // The processor traps on MIN / -1.
  return a / b - ((a % b != 0) & ((a ^ b) < 0));
}

}  // namespace cdist::CDIST_TARGET
