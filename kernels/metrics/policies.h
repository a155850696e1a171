// What a norm is made of, with defaults. manhattan.h is the smallest complete norm.
#pragma once

#include "kernels/metrics/bounds.h"
#include "kernels/metrics/lengths.h"
#include "kernels/simd/power.h"
#include "kernels/tiles/microkernel.h"

namespace cdist::CDIST_TARGET {

// A norm is one struct, built from the Metric that it serves. The defaults are a p-norm's. A norm adds:
// - Serves(metric), static: whether it is the norm for that metric;
// - Measure(first, second, known, out): a block's distances, usually by RunMicrokernel with its Sum;
// - WithDerivative(range, use): calls `use` with the Derivative that suits a block's distances;
// - WithSecondDerivative<T>(use): calls `use` with its SecondDerivative.
// A norm with kHasSearchBounds also adds:
// - CentresScan(job), static: whether moving all rows alike changes no distance;
// - LowerBounds(job, RoughProducts), static: lower bounds on the distances to a vector of rows;
// - NewScoreRule<T>().
struct NormDefaults {
  static constexpr double kCyclesPerFeature = 0.1;  // Roughly, for sizing tasks.
  static constexpr bool kHasDerivative = true, kHasSecondDerivative = true;
  static constexpr bool kIsEuclidean = false;  // Can use KnownLengths and MeasureBeforeRoots.
  static constexpr bool kHasSearchBounds = false;
  // Whether a query with inf or NaN is equally far from every finite row, and no nearer to any other row.
  static constexpr bool kTiesWithoutFiniteQuery = true;
  static constexpr double kSquarePerUnit = 1;  // A squared metric is |a - b|^2 over this.
  static constexpr double kFarthest = kInfinity<double>;

  explicit NormDefaults(Metric metric) : metric(metric) {}
  // Whether this finite query is equally far from every finite row.
  template <typename T>
  static bool TiesWithEveryRow(const Rows& /*query*/) {
    return false;
  }
  bool HasBoundedDerivative() const { return true; }
  bool DerivativeNeedsDistance() const { return !metric.squared; }
  // Lets the k-d tree prune. A metric that this norm does not bound from below must return kNone.
  BoxNorm NormToBox() const {
    return metric.p <= 1 ? BoxNorm::kSum : metric.p <= 2 ? BoxNorm::kSquares : BoxNorm::kLargest;
  }

  Metric metric;
};

// Canonicalises NaN, whose sign and payload would otherwise depend on the order of the operands.
template <typename V>
CDIST_INLINE V WithOneNaN(V x) {
  return x == x ? x : Splat(std::numeric_limits<Lane<V>>::quiet_NaN());
}

// A Sum is the microkernel's policy, with a different pair in each lane. Add(sum, a, b, aux) accumulates one
// feature, and Finish(sum, aux) turns the sum into the distance. `aux` is any other value known of the pair.
struct SumDefaults {
  static constexpr Tile kTile = kTiles.difference;
  static constexpr int64_t kChunk = kMaxSlab;  // A slab is summed in chunks of this many features.
  static constexpr int64_t kPlainSlabs = 1;    // The sum of more slabs than this is compensated.
  static constexpr bool kTakesMaximum = false, kHasTangents = false, kFindsExtremes = false;

  // May repack a slab into `buffer`, which has room for one, before the microkernel packs it.
  template <typename T>
  static std::pair<Rows, Slab> Arrange(const Rows& rows, Slab slab, T* /*buffer*/) {
    return {rows, slab};
  }

  // The `aux` for Finish. By default, what the output held before this pass.
  template <typename T>
  CDIST_INLINE Vector<T> Aux(int64_t /*row*/, int64_t /*column*/, const T* out) const {
    return Load(out);
  }

  // The `aux` for Add, computed once for all features from what the output held.
  template <typename V>
  CDIST_INLINE V Prepare(V aux) const {
    return aux;
  }

  template <typename V>
  CDIST_INLINE V Finish(V sum, V /*aux*/) const {
    return WithOneNaN(sum);
  }
};

// A Derivative is that of a distance y by one feature's difference d. It equals Of(d, y) times a factor of
// the whole pair, which Weigh(value, y) applies.
//
// A pair that must add nothing (its distance or weight is 0, or it does not exist) arrives with y = inf,
// where every derivative is 0 and nothing divides by zero.
//
// A SecondDerivative is the change in the derivative g along t, the difference of a feature's tangents, given
// ty, the JVP of y. For a p-norm that is (p - 1) / y ((|d| / y)^(p - 2) t - g ty). Weigh applies the first
// factor, and Of(d, y, t, Prepare(ty, y)) gives the rest.
//
// Where the metric is not a function of differences, each input has its own term. Then Of(other) is the
// derivative by one input, given the other input's feature, or in a SecondDerivative that feature's tangent.
struct DerivativeDefaults {
  static constexpr bool kIsOfDifferences = true;
  static constexpr bool kTakesPowers = false;  // Of is slow and needs most registers, so tiles are small.
  static constexpr bool kHasTangents = false;  // True for a SecondDerivative.
  static constexpr bool kIsAlwaysFinite = true;

  Denormals denormals() const { return Denormals::kKeep; }

  template <typename V>
  CDIST_INLINE V Weigh(V value, V y) const {
    return y == y ? value : y;
  }
};

// The binary exponents of the smallest and the largest value that Weigh will be given.
struct Exponents {
  int low = 0, high = 0;
};

// What a norm knows of a block when it chooses a Derivative.
template <typename T>
struct BlockRange {
  Extremes<T> distances;  // Other than 0 and inf.
  Exponents weights;
  bool is_for_jvp = false;  // A JVP weighs sums whose sizes are not known.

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

}  // namespace cdist::CDIST_TARGET
