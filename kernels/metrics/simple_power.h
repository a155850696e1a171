// p of 1.5, 3 and 4, whose powers need only products and a square root. The scaling is that of minkowski.h.
#pragma once

#include "kernels/metrics/minkowski.h"

namespace cdist::CDIST_TARGET {

template <int kTwiceP>
struct SimplePower : Minkowski {
  static_assert(kTwiceP == 3 || kTwiceP == 6 || kTwiceP == 8);
  using Minkowski::Minkowski;

  static bool Serves(Metric metric) { return 2 * metric.p == kTwiceP; }

  template <typename T>
  struct Sum : SumDefaults {
    using V = Vector<T>;
    static constexpr Tile kTile = kTiles.simple_power;

    // `scale` is a power of two, which Finish undoes. Smaller differences are raised to `negligible`, which
    // changes no sum and keeps their powers from being denormal, and so slow.
    struct Unit {
      V scale, negligible;
    };

    CDIST_INLINE Unit Prepare(V largest) const {
      constexpr int kBelow = (kBias<T> - 6) / (kTwiceP == 8 ? 4 : 3);
      const V limit = Splat<T>(kBias<T> - 1), exponent = Min(Max(Decompose(largest).exponent, -limit), limit);
      return {PowerOfTwo(-exponent), PowerOfTwo(Max(exponent - T(kBelow), -limit - 1))};
    }

    CDIST_INLINE V Add(V sum, V a, V b, const Unit& unit) const {
      const V ratio = Max(Abs(a - b), unit.negligible) * unit.scale, square = ratio * ratio;
      if (kTwiceP == 3) return MulAdd(ratio, Sqrt(ratio), sum);
      return MulAdd(square, kTwiceP == 6 ? ratio : square, sum);
    }

    CDIST_INLINE V Finish(V sum, V largest) const {
      return RootOfPowers(sum, largest, Add(V{}, largest, V{}, Prepare(largest)), T(2.0 / kTwiceP));
    }
  };

  // sign(d) |d|^(p - 1) / y^(p - 1), for a y that is neither tiny nor huge.
  struct Derivative : DerivativeDefaults {
    static constexpr bool kIsAlwaysFinite = false;

    Denormals denormals() const { return Denormals::kMayFlush; }  // Negligible beside such a y.

    template <typename V>
    CDIST_INLINE V Of(V d, V) const {
      return kTwiceP == 3 ? TimesSign(Sqrt(Abs(d)), d) : kTwiceP == 6 ? d * Abs(d) : d * d * d;
    }

    template <typename V>
    CDIST_INLINE V Weigh(V value, V y) const {
      return y == kInfinity<Lane<V>> ? V{} : value / Of(y, y);
    }
  };

  template <typename T>
  void Measure(const Rows& first, const Rows& second, const KnownLengths<T>&, Matrix<T> out) const {
    RunMicrokernel(Chebyshev::Sum(), first, second, out);
    RunMicrokernel(Sum<T>(), first, second, out);
  }

  template <typename T, typename Use>
  void WithDerivative(const BlockRange<T>& range, Use use) const {
    range.IsModerate((kTwiceP - 1) / 2) ? use(Derivative()) : Minkowski::WithDerivative(range, use);
  }
};

}  // namespace cdist::CDIST_TARGET
