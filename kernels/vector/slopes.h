// The norms' first derivatives, by one feature's difference d, for a pair at distance y.
//
// A slope is Of(d, y), times a factor that is the same for the whole pair and that Weigh(value, y) applies.
// Two kinds of distance reach it in disguise:
// - 0, and a pair that does not exist, as inf, where every slope is 0 and nothing divides by zero;
// - a denormal one, which has too few digits, as -(y 2^kDenormalShift). Only LpSlope sees those.
#pragma once

#include "kernels/vector/block.h"
#include "kernels/vector/power.h"

namespace cdist {
inline namespace CDIST_TARGET {

struct Unweighted {
  Denormals denormals() const { return Denormals::kKeep; }
  static constexpr bool kIsLong = false, kHasTangents = false;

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
  static constexpr bool kIsLong = false, kHasTangents = false;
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
    return squared ? value + value : value / Of(y, y);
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

// Calls `use` with the slope that suits a block whose distances `y`, other than 0, lie within `range`.
template <typename T, typename Use>
void WithSlope(const Distances& job, const Block& block, Matrix<T> y, const Extremes<T>& range, Use use) {
  const Metric metric = job.metric;
  const double p = metric.p;
  // Half of the exponent range goes to y^(p - 1), and half is left for what that divides.
  const auto is_moderate = [&](int power) {
    const Vector<T> limit = PowerOfTwo(Splat<T>(kBias<T> / 2 / power));
    return LaneBits((range.low < 1 / limit) | (range.high > limit)) == 0;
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

// Reads a block's distances at full precision, and returns the range of those other than 0. If `weights` are
// given, they become 0 where the distance is.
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
      const V distance = Load(y[row] + column), nonzero = distance == 0 ? Splat(kInfinity<T>) : distance;
      range = {Min(nonzero, range.low), Max(distance, range.high)};
      Store(y[row] + column, nonzero);
      if (weights.data != nullptr) {
        Store(weights[row] + column, distance == 0 ? V{} : Load(weights[row] + column));
      }
    }
  }
  return range;
}

}  // namespace CDIST_TARGET
}  // namespace cdist
