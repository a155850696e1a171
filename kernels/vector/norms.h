// The norms, as policies for Sweep. Each lane of a vector is a different pair of rows.
#pragma once

#include "kernels/vector/pack.h"
#include "kernels/vector/power.h"

namespace cdist {
inline namespace CDIST_TARGET {

// The sign and payload of a NaN would depend on the order of the operands.
template <typename V>
CDIST_INLINE V WithOneNaN(V x) {
  return x == x ? x : Splat(std::numeric_limits<Lane<V>>::quiet_NaN());
}

// A policy adds the features `a` and `b` to a sum, and in the end turns the sum into the distance. `anchor`
// is whatever else it knows about the pair. These are the defaults.
struct Summing {
  static constexpr int kRows = kRegisters == 32 ? 6 : 4, kPanels = kRegisters / 8;  // Of a tile.
  static constexpr int64_t kChunk = kMaxSlab;  // A slab is summed in chunks of this many features.
  static constexpr bool kTakesMaximum = false, kHasTangents = false, kFindsExtremes = false;

  // What the output held beforehand.
  template <typename T>
  CDIST_INLINE Vector<T> Anchor(int64_t /*row*/, int64_t /*column*/, const T* out) const {
    return Load(out);
  }

  template <typename V>
  CDIST_INLINE V Finish(V sum, V /*anchor*/) const {
    return WithOneNaN(sum);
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

// It does not scale, so it may overflow or underflow: MeasureEuclidean looks for that afterwards.
struct L2 : Summing {
  static constexpr bool kFindsExtremes = true;
  bool squared;

  template <typename V>
  CDIST_INLINE V Add(V sum, V a, V b, V) const {
    const V difference = a - b;
    return MulAdd(difference, difference, sum);
  }

  template <typename V>
  CDIST_INLINE V Finish(V sum, V) const {
    return WithOneNaN(squared ? sum : Sqrt(sum));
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
// difference is the anchor, left by LInf. A kHalves other than 0 is 2 p, which then needs no logarithm.
template <typename T, int kHalves = 0>
class Lp : public Summing {
  using V = Vector<T>;

 public:
  static constexpr int kRows = kRegisters / (kHalves == 0 ? 8 : 4), kPanels = 1;

  explicit Lp(double p) : p_(FiniteExponent<T>(p)), inverse_(FiniteExponent<T>(1 / p)) {}

  CDIST_INLINE V Add(V sum, V a, V b, V largest) const {
    const V difference = Abs(a - b);
    if constexpr (kHalves == 0) {
      return sum + (difference > 0 ? PowerOfRatio(Log2Ratio(Split(difference), Split(largest)), p_) : V{});
    } else {
      // An exact scale, whose reciprocal is a normal number. Finish makes up for its not being `largest`.
      const V limit = Splat<T>(kBias<T> - 1), exponent = Min(Max(Split(largest).exponent, -limit), limit);
      const V ratio = difference * PowerOfTwo(-exponent), square = ratio * ratio;
      if (kHalves == 3) return MulAdd(ratio, Sqrt(ratio), sum);
      return MulAdd(square, kHalves == 6 ? ratio : square, sum);
    }
  }

  CDIST_INLINE V Finish(V sum, V largest) const {
    const V largest_term = kHalves == 0 ? Splat<T>(1) : Add(V{}, largest, V{}, largest);
    const V log_root = Min(Log2Ratio(Split(sum), Split(largest_term)) * inverse_, Splat<T>(4 * kBias<T>)),
            whole = Round(log_root);
    const Parts<V> unit = Split(largest);
    const V distance = TimesPowerOfTwo(unit.mantissa * Exp2NearZero(log_root - whole), unit.exponent + whole);
    return IsPositiveFinite(largest) ? distance : largest;
  }

 private:
  T p_, inverse_;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
