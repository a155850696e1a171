// What a norm is made of, and the defaults of each part. manhattan.h is the smallest whole norm.
#pragma once

#include "kernels/metrics/bounds.h"
#include "kernels/metrics/lengths.h"
#include "kernels/simd/power.h"
#include "kernels/tiles/microkernel.h"

namespace cdist {
inline namespace CDIST_TARGET {

// A norm is one struct, built from the Metric that it serves. These defaults are a p-norm's. It also has:
// - Serves(metric), static: whether it is the norm for that metric;
// - Measure(first, second, known, out): a block's distances, usually by one Sweep with its Sum;
// - WithSlope(range, use): calls `use` with the Slope that suits a block's distances;
// - WithCurve<T>(use): calls `use` with its Curve.
// If it kHasScreen, it also has:
// - Glance(job, query, rows), static: for a vector of rows, values that their distances are not below;
// - NewScreenRule<T>().
struct NormDefaults {
  static constexpr double kCyclesPerFeature = 0.1;  // Roughly, for sizing tasks.
  static constexpr bool kHasSlope = true, kHasCurve = true;
  static constexpr bool kIsEuclidean = false;  // It can use KnownLengths and MeasureBeforeRoots.
  static constexpr bool kHasScreen = false;
  static constexpr Denormals kGlanceDenormals = Denormals::kMayFlush;
  // A query that holds inf or NaN is equally far from every finite row, and no nearer to any other.
  static constexpr bool kTiesWithoutFiniteQuery = true;
  static constexpr double kSquarePerUnit = 1;  // The squared Euclidean distance at which a square is 1.
  static constexpr double kFarthest = kInfinity<double>;

  explicit NormDefaults(Metric metric) : metric(metric) {}
  // Whether this finite query is equally far from every finite row, wherever that lies.
  template <typename T>
  static bool TiesWithEveryRow(const Rows& /*query*/) {
    return false;
  }
  bool HasBoundedSlope() const { return true; }
  bool SlopeNeedsDistance() const { return !metric.squared; }
  Gap GapToBox() const { return metric.p <= 1 ? Gap::kSum : metric.p <= 2 ? Gap::kSquares : Gap::kLargest; }

  Metric metric;
};

// The sign and payload of a NaN would depend on the order of the operands.
template <typename V>
CDIST_INLINE V WithOneNaN(V x) {
  return x == x ? x : Splat(std::numeric_limits<Lane<V>>::quiet_NaN());
}

// A Sum is a policy for Sweep, where each lane is a different pair of rows. Add(sum, a, b, anchor) takes in
// one feature, and Finish turns the sum into the distance. The anchor is whatever else it knows about the
// pair.
struct SumDefaults {
  static constexpr Tile kTile = kTiles.difference;
  static constexpr int64_t kChunk = kMaxSlab;  // A slab is summed in chunks of this many features.
  static constexpr int64_t kPlainSlabs = 1;    // The sum of more slabs than this is compensated.
  static constexpr bool kTakesMaximum = false, kHasTangents = false, kFindsExtremes = false;

  // The slab's features as the tile is to read them. `buffer` has room for the slab.
  template <typename T>
  static std::pair<Rows, Slab> Arrange(const Rows& rows, Slab slab, T* /*buffer*/) {
    return {rows, slab};
  }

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

// A Slope is the derivative by one feature's difference d, for a pair at distance y. It is Of(d, y), times a
// factor that is the same for the whole pair and that Weigh(value, y) applies.
//
// A pair that must add nothing (its distance or weight is 0, or it does not exist) arrives with y = inf,
// where every slope is 0 and nothing divides by zero.
//
// A Curve is the derivative of the slope g along t, the difference of a feature's tangents, given the change
// ty in y. For a p-norm that is (p - 1) / y ((|d| / y)^(p - 2) t - g ty). Weigh applies the first factor, and
// Of(d, y, t, Prepare(ty, y)) gives the rest.
//
// Where the metric is not a function of differences, each input has a term of its own. Then Of(other) is the
// derivative by one input, given the other's feature, or in a Curve its tangent.
struct SlopeDefaults {
  static constexpr bool kIsOfDifferences = true;
  static constexpr bool kTakesPowers = false;  // It is slow, and needs most of the registers.
  static constexpr bool kHasTangents = false;  // It is a Curve.
  static constexpr bool kIsAlwaysFinite = true;

  Denormals denormals() const { return Denormals::kKeep; }

  template <typename V>
  CDIST_INLINE V Weigh(V value, V y) const {
    return y == y ? value : y;
  }
};

// The exponents of the smallest and the largest value that a slope's Weigh will be given.
struct Exponents {
  int low = 0, high = 0;
};

// What a norm may know of a block as it chooses a slope.
template <typename T>
struct BlockRange {
  Extremes<T> distances;  // Other than 0 and inf.
  Exponents weights;
  bool is_for_tangents = false;  // Whose sizes are not known.

  // Whether y^power takes at most half of the exponent range, and can divide any weight with room to spare.
  bool IsModerate(int power) const {
    const int below = std::min(kBias<T> / 2, kBias<T> - 2 - weights.high);
    const int above = std::min(kBias<T> / 2, kBias<T> - 1 + weights.low);
    const T lowest = TwoTo<T>(-below / power), highest = TwoTo<T>(above / power);
    return LaneBits((distances.low < lowest) | (distances.high > highest)) == 0;
  }
};

template <typename V>
CDIST_INLINE V OneWithSignOf(V x) {
  return V(Bits<V>(Splat<Lane<V>>(1)) | SignBit(x));
}

}  // namespace CDIST_TARGET
}  // namespace cdist
