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

  // What Add takes for the anchor, worked out once for all features.
  template <typename V>
  CDIST_INLINE V Prepare(V anchor) const {
    return anchor;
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
  // The root multiplies the sum's error by 1 / p, which may be large.
  static constexpr int64_t kChunk = kHalves == 0 ? 16 : kMaxSlab;

  explicit Lp(double p) : p_(FiniteExponent<T>(p)), inverse_(FiniteExponent<T>(1 / p)) {}

  // An exact scale, for which Finish makes up, and a difference below which all are as good as zero. Raising
  // them to that keeps their powers from being denormal, and slow.
  struct Unit {
    V scale, negligible;
  };

  CDIST_INLINE auto Prepare(V largest) const {
    if constexpr (kHalves == 0) {
      return Split(largest);
    } else {
      constexpr int kBelow = (kBias<T> - 6) / (kHalves == 8 ? 4 : 3);
      const V limit = Splat<T>(kBias<T> - 1), exponent = Min(Max(Split(largest).exponent, -limit), limit);
      return Unit{PowerOfTwo(-exponent), PowerOfTwo(Max(exponent - T(kBelow), -limit - 1))};
    }
  }

  CDIST_INLINE V Add(V sum, V a, V b, const Parts<V>& largest) const {
    const V difference = Abs(a - b);
    return sum + (difference > 0 ? PowerOfRatio(Log2Ratio(Split(difference), largest), p_) : V{});
  }

  CDIST_INLINE V Add(V sum, V a, V b, const Unit& unit) const {
    const V ratio = Max(Abs(a - b), unit.negligible) * unit.scale, square = ratio * ratio;
    if (kHalves == 3) return MulAdd(ratio, Sqrt(ratio), sum);
    return MulAdd(square, kHalves == 6 ? ratio : square, sum);
  }

  CDIST_INLINE V Finish(V sum, V largest) const {
    const V largest_term = Add(V{}, largest, V{}, Prepare(largest));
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
