// Measures from points to boxes and to single rows, for the few features that a tree serves.
#pragma once

#include "kernels/metrics/block.h"

namespace cdist {
inline namespace CDIST_TARGET {

// A *sum* is the norm kGap of some gaps, before any root. No row of a box has a lower one than the box,
// since every step rounds monotonically. At p = 1, 2 and inf it is also the very sum that cdist forms.
//
// Each side is a function from a feature to a vector, so either may hold the lanes. kFeatures may be 0 for
// any.
template <typename T, Gap kGap, int kFeatures>
class Gauge {
  using V = Vector<T>;
  using Limits = std::numeric_limits<T>;

 public:
  // As in the norms' own sweeps. Everything here must run in that mode.
  static constexpr Denormals kDenormals = kGap == Gap::kSquares ? Denormals::kMayFlush : Denormals::kKeep;

  Gauge(Metric metric, int64_t features) : metric(metric), features_(features) {}

  int64_t features() const { return kFeatures > 0 ? kFeatures : features_; }

  template <typename First, typename Second>
  CDIST_INLINE V Between(First first, Second second) const {
    V sum = {};
    const int64_t count = features();
    _Pragma("GCC unroll 3") for (int64_t i = 0; i < count; ++i) {
      const V gap = first(i) - second(i);
      sum = kGap == Gap::kSquares ? MulAdd(gap, gap, sum)
            : kGap == Gap::kSum   ? sum + Abs(gap)
                                  : Max(sum, Abs(gap));
    }
    return sum;
  }

  template <typename Points>
  CDIST_INLINE V ToBox(Points x, const T* box) const {
    return Between(x, [&](int64_t i) { return Min(Max(x(i), Splat(box[2 * i])), Splat(box[2 * i + 1])); });
  }

  // cdist's own bits, unless IsInDoubt.
  CDIST_INLINE V Distance(V sum) const {
    if constexpr (kGap != Gap::kSquares) return sum;
    return metric.squared ? Min(sum * unit_, Splat(farthest_)) : Sqrt(sum);
  }

  // Whether cdist may take other steps for some sum in this range, or else for one of these lanes.
  CDIST_INLINE bool MayBeInDoubt(V lowest, V highest) const {
    return !is_exact || has_unit_rows_ || OutOfRange(lowest, highest) != 0;
  }

  template <typename First, typename Second>
  CDIST_INLINE bool IsInDoubt(V sum, First first, Second second) const {
    if (!is_exact || (ZeroRows(first) | ZeroRows(second)) != 0) return true;
    const unsigned out_of_range = OutOfRange(sum, sum);
    if (out_of_range == 0) return false;
    Bits<V> differences = {};  // Equal rows are at 0 all the same.
    for (int64_t i = 0; i < features(); ++i) differences |= Bits<V>(first(i)) ^ Bits<V>(second(i));
    return (LaneBits(differences != 0) & out_of_range) != 0;
  }

  // A bit for each lane that holds a unit row's stand-in for zero, which has no place: see unit_rows.h.
  template <typename Points>
  CDIST_INLINE unsigned ZeroRows(Points x) const {
    return has_unit_rows_ ? LaneBits(Bits<V>(x(0)) == Bits<V>(Splat<T>(-0.0))) : 0;
  }

  // No pair with that sum, or a larger one, is nearer.
  CDIST_INLINE V Least(V sum) const {
    if constexpr (kGap == Gap::kSquares) sum = sum < kTrusted ? V{} : Min(sum, Splat(Limits::max() / 2));
    return is_exact ? Distance(sum)
                    : Max(V{}, Min(Distance(sum), Splat(Limits::max())) * (1 - margin_) - Limits::min());
  }

  // No pair within that distance has a larger sum. NaN sets no limit.
  CDIST_INLINE V Reach(V distance) const {
    const V limit = distance * (1 + margin_);
    const V sum = kGap != Gap::kSquares ? limit : limit * (metric.squared ? Splat(1 / unit_) : limit);
    return distance < farthest_ ? sum + Limits::min() : Splat(kInfinity<T>);
  }

  const Metric metric;
  const bool is_exact = metric.p == 1 || metric.p == 2 || metric.p == kInfinity<double>;

 private:
  static constexpr T kTrusted = sizeof(T) == 4 ? 0x1p-78 : 0x1p-898;  // Above what euclidean.cc rescues.

  CDIST_INLINE static unsigned OutOfRange(V lowest, V highest) {
    if constexpr (kGap != Gap::kSquares) return 0;
    return LanesAtOrBelow(lowest, Splat(kTrusted)) | LanesAtOrBelow(Splat(kInfinity<T>), highest);
  }

  const int64_t features_;
  const bool has_unit_rows_ = metric.kind->measures_unit_rows;
  const T margin_ = is_exact ? 32 * Limits::epsilon() : 2 * kDistanceMargin;
  const T unit_ = 1 / WithNorm(metric, [](auto norm) { return norm.kSquarePerUnit; });
  const T farthest_ = WithNorm(metric, [](auto norm) { return norm.kFarthest; });
};

inline Gap GapOf(Metric metric) {
  return WithNorm(metric, [](auto norm) { return norm.GapToBox(); });
}

// Calls use(gauge), for a metric that has a gap.
template <typename T, typename Use>
void WithGauge(Metric metric, int64_t features, Use use) {
  const Gap gap = GapOf(metric);
  if (gap == Gap::kSum) return use(Gauge<T, Gap::kSum, 0>(metric, features));
  if (gap == Gap::kLargest) return use(Gauge<T, Gap::kLargest, 0>(metric, features));
  if (features == 3) return use(Gauge<T, Gap::kSquares, 3>(metric, features));
  use(Gauge<T, Gap::kSquares, 0>(metric, features));
}

// The sides of a gauge.

template <typename T>
struct InLanes {
  const T* values;
  int64_t stride;

  CDIST_INLINE Vector<T> operator()(int64_t feature) const { return Load(values + feature * stride); }
};

template <typename T>
struct InEveryLane {
  const T* values;
  int64_t stride;

  CDIST_INLINE Vector<T> operator()(int64_t feature) const { return Splat(values[feature * stride]); }
};

}  // namespace CDIST_TARGET
}  // namespace cdist
