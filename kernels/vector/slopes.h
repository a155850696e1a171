// The norms' first derivatives, by one feature's difference d, for a pair at distance y.
//
// A slope is Of(d, y), times a factor that is the same for the whole pair and that Weigh(value, y) applies.
// Two kinds of distance reach it in disguise:
// - 0, and that of a pair that does not exist or has weight 0, as inf, where every slope is 0 and nothing
// divides by zero;
// - a denormal one, which has too few digits, as -(y 2^kDenormalShift). Only LpSlope sees those.
#pragma once

#include "kernels/vector/block.h"
#include "kernels/vector/power.h"

namespace cdist {
inline namespace CDIST_TARGET {

struct Unweighted {
  Denormals denormals() const { return Denormals::kKeep; }
  static constexpr bool kIsLong = false, kHasTangents = false, kIsAlwaysFinite = true;

  template <typename V>
  CDIST_INLINE V Weigh(V value, V y) const {
    return y == y ? value : y;
  }
};

struct L1Slope : Unweighted {
  template <typename V>
  CDIST_INLINE V Of(V d, V) const {
    return d != 0 ? V(Bits<V>(Splat<Lane<V>>(1)) | SignBit(d)) : V{};
  }
};

struct LInfSlope : Unweighted {
  template <typename V>
  CDIST_INLINE V Of(V d, V y) const {
    return Abs(d) == y ? V(Bits<V>(Splat<Lane<V>>(1)) | SignBit(d)) : V{};
  }
};

// sign(d) |d|^(p - 1) / y^(p - 1), for p = kHalves / 2 of 1.5, 2, 3 or 4, and a y that is neither tiny nor
// huge.
template <int kHalves>
struct PlainSlope {
  static constexpr bool kIsLong = false, kHasTangents = false, kIsAlwaysFinite = false;
  bool squared = false;

  // Beside such a y, a denormal is negligible.
  Denormals denormals() const { return squared ? Denormals::kKeep : Denormals::kMayFlush; }

  template <typename V>
  CDIST_INLINE V Of(V d, V) const {
    if (kHalves == 3) return TimesSign(Sqrt(Abs(d)), d);
    return kHalves == 4 ? d : kHalves == 6 ? d * Abs(d) : d * d * d;
  }

  template <typename V>
  CDIST_INLINE V Weigh(V value, V y) const {
    return squared ? value + value : y == kInfinity<Lane<V>> ? V{} : value / Of(y, y);
  }
};

inline constexpr int kDenormalShift = 64;

// sign(d) (|d| / y)^(p - 1), for any p and y.
template <typename T>
struct LpSlope : Unweighted {
  using V = Vector<T>;
  static constexpr bool kIsLong = true;
  T exponent;

  explicit LpSlope(double p) : exponent(FiniteExponent<T>(p - 1)) {}

  CDIST_INLINE static V Power(V d, V y, T exponent) {
    Parts<V> distance = Split(Abs(y));
    distance.exponent -= y < 0 ? Splat<T>(kDenormalShift) : V{};
    return ((d != 0) & (y < kInfinity<T>)) ? PowerOfRatio(Log2Ratio(Split(Abs(d)), distance), exponent) : V{};
  }

  CDIST_INLINE V Of(V d, V y) const { return TimesSign(Power(d, y, exponent), d); }
  CDIST_INLINE V Weigh(V value, V y) const { return y == kInfinity<T> ? V{} : Unweighted::Weigh(value, y); }
};

template <typename T>
void DisguiseDenormals(const Distances& job, const Block& block, Matrix<T> y) {
  struct Scaled : BlockBuffer<T> {};
  const Matrix<T> scaled = Scratch<Scaled>().matrix();
  MeasureBlock(job.metric, job.pairs.FirstRows(job.x1, block).Scaled(kDenormalShift),
               job.pairs.SecondRows(job.x2, block).Scaled(kDenormalShift), scaled);
  UpdateBlock(block.rows, block.columns, y, scaled, [](Vector<T> plain, Vector<T> exact) {
    return plain < std::numeric_limits<T>::min() ? -exact : plain;
  });
}

// The exponents of the smallest and the largest value that a slope's Weigh will be given.
struct Exponents {
  int low = 0, high = 0;
};

// Calls `use` with the slope that suits a block whose distances `y`, other than 0 and inf, lie within
// `range`.
template <typename T, typename Use>
void WithSlope(const Distances& job, const Block& block, Matrix<T> y, const Extremes<T>& range,
               Exponents weights, Use use) {
  const Metric metric = job.metric;
  const double p = metric.p;
  // Whether y^power takes at most half of the exponent range, and can divide any weight with room to spare.
  const auto is_moderate = [&](int power) {
    const int below = std::min(kBias<T> / 2, kBias<T> - 2 - weights.high);
    const int above = std::min(kBias<T> / 2, kBias<T> - 1 + weights.low);
    return LaneBits((range.low < TwoTo<T>(-below / power)) | (range.high > TwoTo<T>(above / power))) == 0;
  };
  if (p == 2 && (metric.squared || is_moderate(1))) return use(PlainSlope<4>{metric.squared});
  if (p == 1.5 && is_moderate(1)) return use(PlainSlope<3>());
  if (p == 3 && is_moderate(2)) return use(PlainSlope<6>());
  if (p == 4 && is_moderate(3)) return use(PlainSlope<8>());
  if (p == 1) return use(L1Slope());
  if (std::isinf(p)) return use(LInfSlope());
  if (LaneBits(range.low < std::numeric_limits<T>::min()) != 0) DisguiseDenormals(job, block, y);
  use(LpSlope<T>(p));
}

// Reads a block of an array shaped as y, in whole vectors. Pairs that it does not hold become 0.
template <typename T>
void ReadBlock(const Pairs& pairs, const Block& block, Array from, Matrix<T> to) {
  for (int64_t row = 0; row < block.rows; ++row) {
    const Run run = pairs.RunOf(block, row);
    PrefetchAhead(pairs, block, row, from);
    Store(to[row] + (block.columns - 1) / kLanes<T> * kLanes<T>, Vector<T>{});
    std::fill_n(to[row], run.column, T(0));
    if (run.count > 0) ReadFloats(from, run.offset, run.count, to[row] + run.column);
  }
}

// Reads a block's distances at full precision, and returns the range of those that count, other than inf.
// If `weights` are given, they become 0 where the distance is, and a pair of weight 0 does not count.
template <typename T>
Extremes<T> ReadDistances(const Distances& job, const Block& block, Matrix<T> y, Matrix<T> weights = {}) {
  using V = Vector<T>;
  const Pairs& pairs = job.pairs;
  Extremes<T> range;
  if (job.metric.squared) return range;  // Its derivatives do not depend on y.
  if (job.y.dtype == kDTypeOf<T>) {
    ReadBlock(pairs, block, job.y, y);
  } else {
    MeasureBlock(job.metric, pairs.FirstRows(job.x1, block), pairs.SecondRows(job.x2, block), y);
    for (int64_t row = 0; row < block.rows; ++row) {
      std::fill_n(y[row], pairs.RunOf(block, row).column, T(0));
      std::fill(y[row] + block.columns, y[row] + RoundUp(block.columns, kLanes<T>), T(0));
    }
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.columns; column += kLanes<T>) {
      V distance = Load(y[row] + column);
      if (weights.data != nullptr) {
        const V weight = Load(weights[row] + column);
        Store(weights[row] + column, distance == 0 ? V{} : weight);
        distance = weight == 0 ? V{} : distance;
      }
      const V nonzero = distance == 0 ? Splat(kInfinity<T>) : distance;
      range = {Min(nonzero, range.low), Max(distance < kInfinity<T> ? distance : V{}, range.high)};
      Store(y[row] + column, nonzero);
    }
  }
  return range;
}

}  // namespace CDIST_TARGET
}  // namespace cdist
