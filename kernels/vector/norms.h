// The norms, as policies for Sweep. Each lane of a vector is a different pair of rows.
#pragma once

#include "kernels/vector/power.h"

namespace cdist {
inline namespace CDIST_TARGET {

// A policy adds the features `a` and `b` to a sum, and in the end turns the sum into the distance. `anchor`
// is what the output held for that pair beforehand. These are the defaults.
struct Summing {
  static constexpr bool kTakesMaximum = false, kHasTangents = false;
  static constexpr bool kIsLong = false;  // Whether Add needs many registers of its own.

  template <typename V>
  CDIST_INLINE V Finish(V sum, V /*anchor*/) const {
    return sum;
  }
};

struct L0 : Summing {
  template <typename V>
  CDIST_INLINE V Add(V sum, V a, V b, V) const {
    return sum + (a != b ? Splat<Lane<V>>(1) : V{});
  }
};

struct L1 : Summing {
  template <typename V>
  CDIST_INLINE V Add(V sum, V a, V b, V) const {
    return sum + Abs(a - b);
  }
};

// It does not scale, so it may overflow or underflow: MeasureBlock looks for that afterwards.
struct L2 : Summing {
  bool squared;

  template <typename V>
  CDIST_INLINE V Add(V sum, V a, V b, V) const {
    const V difference = a - b;
    return MulAdd(difference, difference, sum);
  }

  template <typename V>
  CDIST_INLINE V Finish(V sum, V) const {
    return squared ? sum : Sqrt(sum);
  }
};

struct LInf : Summing {
  static constexpr bool kTakesMaximum = true;

  // As integers, magnitudes keep their order, and NaN is above them all.
  template <typename V>
  CDIST_INLINE V Add(V sum, V a, V b, V) const {
    return V(Max(Mask<V>(sum), Mask<V>(Abs(a - b))));
  }
};

// Any other p, in units of the pair's largest difference, so that no power overflows or underflows. That
// difference is the anchor, left by LInf. A kWhole other than 0 is p, which then needs only products.
template <typename T, int kWhole = 0>
class Lp : public Summing {
  using V = Vector<T>;

 public:
  static constexpr bool kIsLong = true;

  explicit Lp(double p) : p_(FiniteExponent<T>(p)), inverse_(FiniteExponent<T>(1 / p)) {}

  CDIST_INLINE V Add(V sum, V a, V b, V largest) const {
    const V difference = Abs(a - b);
    if constexpr (kWhole == 0) {
      return sum + (difference > 0 ? PowerOfRatio(difference, largest, p_) : V{});
    } else {
      const V ratio = difference * PowerOfTwo(-UnitExponent(largest)), square = ratio * ratio;
      return MulAdd(square, kWhole == 3 ? ratio : square, sum);
    }
  }

  CDIST_INLINE V Finish(V sum, V largest) const {
    const V one = Splat<T>(1);
    const Parts<V> unit = kWhole == 0 ? Split(largest) : Parts<V>{one, UnitExponent(largest)};
    const V log_root = Min(Log2Ratio(sum, one) * inverse_, Splat<T>(4 * kBias<T>)), whole = Round(log_root);
    const V distance = TimesPowerOfTwo(unit.mantissa * Exp2NearZero(log_root - whole), unit.exponent + whole);
    return (largest > 0) & (largest < kInfinity<T>) ? distance : largest;
  }

 private:
  // Of a power of two near `largest`, whose reciprocal is a normal number.
  CDIST_INLINE static V UnitExponent(V largest) {
    const V limit = Splat<T>(kBias<T> - 1);
    return Min(Max(Split(largest).exponent, -limit), limit);
  }

  T p_, inverse_;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
