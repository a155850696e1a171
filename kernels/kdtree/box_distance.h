// Distances from points to bounding boxes and to single rows, for the few features that a k-d tree serves.
#pragma once

#include "kernels/metrics/block.h"

namespace cdist::CDIST_TARGET {

// A *sum* is the norm kNorm of the per-feature gaps, before any root. Every step rounds monotonically, so a
// box's sum is a lower bound for its rows. At p = 1, 2 and inf a row's sum is exactly the one cdist forms.
//
// Points are functions from a feature to a vector, so either side may vary by lane. kFeatures of 0 means any.
template <typename T, BoxNorm kNorm, int kFeatures>
class BoxDistance {
  using V = Vector<T>;
  using Limits = std::numeric_limits<T>;

 public:
  // The mode that the norms themselves use. Callers must set it around every method.
  static constexpr Denormals kDenormals =
      kNorm == BoxNorm::kSquares ? Denormals::kMayFlush : Denormals::kKeep;

  BoxDistance(Metric metric, int64_t features) : metric(metric), features_(features) {}

  int64_t features() const { return kFeatures > 0 ? kFeatures : features_; }

  template <typename First, typename Second>
  CDIST_INLINE V Between(First first, Second second) const {
    V sum = {};
    const int64_t count = features();
    _Pragma("GCC unroll 3") for (int64_t i = 0; i < count; ++i) {
      const V gap = first(i) - second(i);
      sum = kNorm == BoxNorm::kSquares ? MulAdd(gap, gap, sum)
            : kNorm == BoxNorm::kSum   ? sum + Abs(gap)
                                       : Max(sum, Abs(gap));
    }
    return sum;
  }

  template <typename Points>
  CDIST_INLINE V ToBox(Points x, const T* box) const {
    return Between(x, [&](int64_t i) { return Min(Max(x(i), Splat(box[2 * i])), Splat(box[2 * i + 1])); });
  }

  // cdist's own bits, unless NeedsRemeasuring.
  CDIST_INLINE V Distance(V sum) const {
    if constexpr (kNorm != BoxNorm::kSquares) return sum;
    return metric.squared ? Min(sum * unit_, Splat(farthest_)) : Sqrt(sum);
  }

  // Whether cdist's result may differ from Distance: for any sum in a range, and below for these very pairs.
  CDIST_INLINE bool MayNeedRemeasuring(V lowest, V highest) const {
    return !is_exact || has_unit_rows_ || OutOfRange(lowest, highest) != 0;
  }

  template <typename First, typename Second>
  CDIST_INLINE bool NeedsRemeasuring(V sum, First first, Second second) const {
    if (!is_exact || (ZeroRows(first) | ZeroRows(second)) != 0) return true;
    const unsigned out_of_range = OutOfRange(sum, sum);
    if (out_of_range == 0) return false;
    Bits<V> differences = {};  // Equal rows are at exactly 0, although that is out of range.
    for (int64_t i = 0; i < features(); ++i) differences |= Bits<V>(first(i)) ^ Bits<V>(second(i));
    return (LaneBits(differences != 0) & out_of_range) != 0;
  }

  // A bit for each lane whose unit row is marked as zero: see metrics/unit_rows.h.
  template <typename Points>
  CDIST_INLINE unsigned ZeroRows(Points x) const {
    return has_unit_rows_ ? LaneBits(Bits<V>(x(0)) == Bits<V>(Splat<T>(-0.0))) : 0;
  }

  // A lower bound on the distance of every pair with at least that sum.
  CDIST_INLINE V Least(V sum) const {
    if constexpr (kNorm == BoxNorm::kSquares) sum = sum < kTrusted ? V{} : Min(sum, Splat(Limits::max() / 2));
    return is_exact ? Distance(sum)
                    : Max(V{}, Min(Distance(sum), Splat(Limits::max())) * (1 - margin_) - kTiny);
  }

  // An upper bound on the sum of every pair within that distance. NaN sets no limit.
  CDIST_INLINE V Reach(V distance) const {
    const V limit = distance * (1 + margin_);
    const V sum = kNorm != BoxNorm::kSquares ? limit : limit * (metric.squared ? Splat(1 / unit_) : limit);
    return distance < farthest_ ? sum + kTiny : Splat(kInfinity<T>);
  }

  const Metric metric;
  const bool is_exact =
      metric.p == 1 || (kNorm == BoxNorm::kSquares && metric.p == 2) || metric.p == kInfinity<double>;

 private:
  static constexpr T kTrusted = sizeof(T) == 4 ? 0x1p-78 : 0x1p-898;  // Above the range that p = 2 rescues.
  // Covers underflow. A flushed cosine may stand for a sum of twice the smallest normal number.
  static constexpr T kTiny = kNorm == BoxNorm::kSquares ? 2 * Limits::min() : 4 * Limits::denorm_min();

  CDIST_INLINE static unsigned OutOfRange(V lowest, V highest) {
    if constexpr (kNorm != BoxNorm::kSquares) return 0;
    return LanesAtOrBelow(lowest, Splat(kTrusted)) | LanesAtOrBelow(Splat(kInfinity<T>), highest);
  }

  const int64_t features_;
  const bool has_unit_rows_ = metric.kind->measures_unit_rows;
  const T margin_ = is_exact ? 32 * Limits::epsilon() : 2 * kDistanceMargin;
  const T unit_ = 1 / WithNorm(metric, [](auto norm) { return norm.kSquarePerUnit; });
  const T farthest_ = WithNorm(metric, [](auto norm) { return norm.kFarthest; });
};

inline BoxNorm BoxNormOf(Metric metric) {
  return WithNorm(metric, [](auto norm) { return norm.NormToBox(); });
}

inline bool HasBoxNorm(Metric metric) { return BoxNormOf(metric) != BoxNorm::kNone; }

// Points for BoxDistance: a different one in each lane, or the same one in every lane.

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

}  // namespace cdist::CDIST_TARGET
