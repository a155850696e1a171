// p between 1 and 3 in float, by power_table.h. Pairs beyond the table's range are left to minkowski.h.
#pragma once

#include "kernels/metrics/minkowski.h"
#include "kernels/simd/power_table.h"

namespace cdist::CDIST_TARGET {

struct TabledPower : Minkowski {
  using Minkowski::Minkowski;
  using V = Vector<float>;
  static constexpr double kCyclesPerFeature = 0.6;

  static bool Serves(Metric metric) { return PowerTable::kExists && metric.p > 1 && metric.p < 3; }

  // An unscaled sum. A pair whose sum may have lost a term or overflowed gets the result -1.
  struct Sum : SumDefaults {
    static constexpr Tile kTile = kTiles.simple_power;
    static constexpr int64_t kChunk = kTabledChunk;
    static constexpr bool kFindsExtremes = true;
    PowerTable power;
    float lowest;  // Beside a larger sum, the terms that the table drops are negligible.
    float inverse, inverse_rest;

    explicit Sum(double p)
        : power(PowerTableFor<0>(p)),
          lowest(TwoTo<float>(-std::min(int(31 * p), 80))),
          inverse(1 / p),
          inverse_rest(1 / p - inverse) {}

    CDIST_INLINE V Add(V sum, V a, V b, V) const { return sum + power(a - b); }

    CDIST_INLINE V Finish(V sum, V) const {
      // The root of the exponent is taken separately, since one logarithm would lose the mantissa's digits.
      const auto [mantissa, exponent] = Decompose(sum);
      const V log_mantissa = Log2Ratio<V>({mantissa, V{}}, {Splat(1.f), V{}});
      const V rest = MulAdd(exponent, Splat(inverse_rest), log_mantissa * inverse);
      const V whole = Round(MulAdd(exponent, Splat(inverse), rest));
      const V root = Exp2NearZero(MulAdd(exponent, Splat(inverse), -whole) + rest) * PowerOfTwo(whole);
      return ((sum >= lowest) & (sum < 0x1p100f)) ? root : Splat(-1.f);
    }
  };

  // sign(d) |d|^(p - 1) / y^(p - 1), for a y within a factor of 2^kShift of 1.
  struct Derivative : DerivativeDefaults {
    static constexpr int kShift = 24;  // Scaling by 2^kShift makes denormal differences normal.
    static constexpr bool kTakesPowers = true, kIsAlwaysFinite = false;
    PowerTable power;
    bool is_steep;  // If so, a denormal's derivative is below 2^-63. If not, no power is denormal.

    explicit Derivative(double p) : power(PowerTableFor<kShift>(p - 1)), is_steep(p > 1.7) {}

    Denormals denormals() const { return is_steep ? Denormals::kMayFlush : Denormals::kKeep; }

    CDIST_INLINE V Of(V d, V) const { return d != 0 ? TimesSign(power(d * float(1 << kShift)), d) : V{}; }
    CDIST_INLINE V Weigh(V value, V y) const {
      return y < kInfinity<float> ? value / Of(y, y) : y == y ? V{} : y;
    }
  };

  template <typename T>
  void Measure(const Rows& first, const Rows& second, const KnownLengths<T>& known, Matrix<T> out) const {
    if constexpr (kServes<T>) {
      const Extremes<T> range = RunMicrokernel(Sum(metric.p), first, second, out, {Denormals::kMayFlush});
      if (LaneBits(range.high > 0) != 0) {
        if (LaneBits(range.low < 0) != 0) MeasureMarked(first, second, out);
        return;
      }
    }
    Minkowski::Measure(first, second, known, out);
  }

  template <typename T, typename Use>
  void WithDerivative(const BlockRange<T>& range, Use use) const {
    if constexpr (kServes<T>) {
      constexpr float kLimit = 1 << Derivative::kShift;
      const bool is_within =
          LaneBits((range.distances.low < 1 / kLimit) | (range.distances.high > kLimit)) == 0;
      if (is_within && range.IsModerate(2) && !range.is_for_jvp) return use(Derivative(metric.p));
    }
    Minkowski::WithDerivative(range, use);
  }

 private:
  template <typename T>
  static constexpr bool kServes = PowerTable::kExists && std::is_same_v<T, float>;

  // Redoes the pairs that Sum marked with -1. They are usually few: equal rows, or padding.
  template <typename T>
  void MeasureMarked(const Rows& first, const Rows& second, Matrix<T> out) const {
    PairList list;
    T* places[kColumnUnit];
    int64_t count = 0;
    const auto measure = [&] {
      alignas(kVectorBytes) T values[kColumnUnit] = {};
      const Rows left{first.x, first.features, 0, count, list.first, first.shift, /*is_paired=*/true};
      Minkowski::Measure<T>(left, {second.x, second.features, 0, count, list.second, second.shift}, {},
                            {values, 0});
      for (; count > 0; --count) *places[count - 1] = values[count - 1];
    };
    for (int64_t row = 0; row < first.Height(); ++row) {
      for (int64_t start = 0; start < second.count; start += kLanes<T>) {
        for (unsigned lanes = LaneBits(Load(out[row] + start) < 0); lanes != 0; lanes &= lanes - 1) {
          const int64_t column = start + __builtin_ctz(lanes), own = std::min(column, second.count - 1);
          list.first[count] = first.Index(first.is_paired ? own : row);
          list.second[count] = second.Index(own);
          places[count++] = out[row] + column;
          if (count == kColumnUnit) measure();
        }
      }
    }
    if (count > 0) measure();
  }
};

}  // namespace cdist::CDIST_TARGET
