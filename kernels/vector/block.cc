#include "kernels/vector/block.h"

#include "kernels/vector/norms.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

template <typename T>
struct Spare {
  BlockBuffer<T> rescaled, widened, swapped;
};

// A sum of squares of at least 2^-kTrustedExponent has lost nothing that matters to underflow. Scaling the
// rows by 2^kRescueShift brings every smaller distance into range, and the inverse does so for every larger
// one.
template <typename T>
constexpr int kTrustedExponent = sizeof(T) == 4 ? 80 : 900;
template <typename T>
constexpr int kRescueShift = sizeof(T) == 4 ? 100 : 900;

// Whether some value is so near zero, without being zero, that a difference from it could be below
// `difference`.
template <typename T>
bool MayDifferByLessThan(T difference, const Rows& rows) {
  using V = Vector<T>;
  const T limit = 4 * difference * kIntegersOnly<T>;
  T* buffer = Scratch<sweep::Buffers<T>>().rows[0];
  Mask<V> found = {};
  for (int64_t feature = 0; feature < rows.features; feature += kMaxSlab) {
    const Slab slab{feature, std::min(kMaxSlab, rows.features - feature)};
    PackPanels(rows, slab, buffer);
    for (int64_t i = 0; i < RoundUp(rows.count, kLanes<T>) * slab.count; i += kLanes<T>) {
      const V magnitude = Abs(Load(buffer + i));
      found |= (magnitude > 0) & (magnitude < limit);
    }
  }
  return LaneBits(found) != 0;
}

// x 2^shift for a shift far below zero. A multiplication would be slow where the result is denormal, but such
// a result's bits are an integer that an addition can round.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V ScaleDown(V x, int shift) {
  const V smallest_normal = PowerOfTwo(Splat<T>(1 - kBias<T> - shift));
  const V denormal = V(Bits<V>(x + smallest_normal) - Bits<V>(smallest_normal));
  return x < smallest_normal ? denormal : Max(x, smallest_normal) * PowerOfTwo(Splat<T>(shift));
}

template <typename T>
void MeasureL2(bool squared, const Rows& first, const Rows& second, Matrix<T> out) {
  using V = Vector<T>;
  const L2 norm{{}, squared};
  // Measures the block again on scaled rows, and lets `mend` choose between the two results for each pair.
  const auto rescue = [&](int shift, auto mend) {
    const Matrix<T> scaled = Scratch<Spare<T>>().rescaled.matrix();
    Sweep(norm, first, second, scaled, {shift, Denormals::kMayFlush});
    for (int64_t row = 0; row < first.count; ++row) {
      for (int64_t column = 0; column < second.count; column += kLanes<T>) {
        Store(out[row] + column, mend(Load(out[row] + column), Load(scaled[row] + column)));
      }
    }
  };
  const Extremes<T> extremes = Sweep(norm, first, second, out, {0, Denormals::kMayFlush});

  // A small result is usually an exact zero, from equal rows, and needs no second pass.
  const T small_difference = PowerOfTwo(Splat<T>(-kTrustedExponent<T> / 2))[0];
  const T trusted = squared ? small_difference * small_difference : small_difference;
  if (LaneBits(extremes.low < trusted) != 0 &&
      (MayDifferByLessThan(small_difference, first) || MayDifferByLessThan(small_difference, second))) {
    rescue(kRescueShift<T>, [&](V plain, V scaled) {
      if (squared) scaled = ScaleDown(scaled, -kRescueShift<T>);
      return plain < trusted ? ScaleDown(scaled, -kRescueShift<T>) : plain;
    });
  }
  if (!squared && LaneBits(extremes.high == kInfinity<T>) != 0) {
    const V scale = PowerOfTwo(Splat<T>(kRescueShift<T>));
    rescue(-kRescueShift<T>,
           [&](V plain, V scaled) { return plain == kInfinity<T> ? scaled * scale : plain; });
  }
}

template <int kWhole, typename T>
void MeasureLp(double p, const Rows& first, const Rows& second, Matrix<T> out) {
  Sweep(LInf(), first, second, out);
  Sweep(Lp<T, kWhole>(p), first, second, out);
}

// The root multiplies the sum's rounding error by 1 / p, so small p needs the digits of a double.
void MeasureSmallP(double p, const Rows& first, const Rows& second, Matrix<double> out) {
  MeasureLp<0>(p, first, second, out);
}

void MeasureSmallP(double p, const Rows& first, const Rows& second, Matrix<float> out) {
  const Matrix<double> wide = Scratch<Spare<double>>().widened.matrix();
  MeasureSmallP(p, first, second, wide);
  for (int64_t row = 0; row < first.count; ++row) {
    WriteFloats(wide[row], second.count, {out[row], DType::kFloat32}, 0);
  }
}

template <typename T>
void MeasureAsGiven(Metric metric, const Rows& first, const Rows& second, Matrix<T> out) {
  const double p = metric.p;
  if (p == 2) return MeasureL2(metric.squared, first, second, out);
  if (p == 1) return void(Sweep(L1(), first, second, out));
  if (p == 0) return void(Sweep(L0(), first, second, out));
  if (std::isinf(p)) return void(Sweep(LInf(), first, second, out));
  if (p == 3) return MeasureLp<3>(p, first, second, out);
  if (p == 4) return MeasureLp<4>(p, first, second, out);
  if (p < 1) return MeasureSmallP(p, first, second, out);
  MeasureLp<0>(p, first, second, out);
}

}  // namespace

template <typename T>
void MeasureBlock(Metric metric, const Rows& first, const Rows& second, Matrix<T> out) {
  if (2 * second.count >= kLanes<T> || first.count <= second.count) {
    return MeasureAsGiven(metric, first, second, out);
  }
  // Few columns would leave most lanes idle, and the norms are symmetric.
  const Matrix<T> swapped = Scratch<Spare<T>>().swapped.matrix();
  MeasureAsGiven(metric, second, first, swapped);
  for (int64_t column = 0; column < second.count; ++column) {
    for (int64_t row = 0; row < first.count; ++row) out[row][column] = swapped[column][row];
  }
}

template void MeasureBlock(Metric, const Rows&, const Rows&, Matrix<float>);
template void MeasureBlock(Metric, const Rows&, const Rows&, Matrix<double>);

}  // namespace CDIST_TARGET
}  // namespace cdist
