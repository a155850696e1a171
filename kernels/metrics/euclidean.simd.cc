#include "kernels/metrics/euclidean.h"

#include "kernels/metrics/near_pairs.h"
#include "kernels/tiles/bfloat16_product.h"

namespace cdist::CDIST_TARGET {
namespace {

// A sum of squares of at least 2^-kTrustedExponent has lost nothing significant to underflow. Scaling rows by
// 2^kRescueShift brings every smaller distance into range, and by its inverse every larger one.
template <typename T>
constexpr int kTrustedExponent = sizeof(T) == 4 ? 80 : 900;
template <typename T>
constexpr int kRescueShift = sizeof(T) == 4 ? 100 : 900;

// A far pair's square may be off by this many roundings of 2^-24 each in float, which is 0.97e-5. A root
// halves the larger allowance to 0.68e-5, which leaves room for the sum of a gradient that divides by it.
constexpr int kUnitsOfSquares = 160, kUnitsBeforeRoots = 224;

// A bit for each lane of a vector.
template <typename T>
using LaneSet = std::conditional_t<(kLanes<T> > 8), uint16_t, uint8_t>;

template <typename T>
struct Buffers {
  alignas(64) T squares[2][kMaxBlock], errors[2][kMaxBlock];  // Of the first rows and the second.
  BlockBuffer<T> other;
  LaneSet<T> near[kMaxBlock / kLanes<T>][kMaxBlock + 64];  // By vector of columns, and then by row.
  bool all_were_near = false;  // In this thread's last block. Only a hint: it changes no result.
};

// The Sum for far pairs, by the matrix product. A near pair's result is -1.
template <typename T>
struct Product : SumDefaults {
  using V = Vector<T>;
  static constexpr Tile kTile = kTiles.product;
  static constexpr int64_t kChunk = kProductChunk, kPlainSlabs = kPlainProductSlabs;
  static constexpr bool kFindsExtremes = true;
  bool squared, are_paired;
  Buffers<T>& buffers;  // FindLimits has turned their errors into limits.

  struct Sums {
    V lengths, limit;  // The pair is far if its square is above the limit.
    LaneSet<T>* near;
  };

  CDIST_INLINE Sums Aux(int64_t row, int64_t column, const T*) const {
    const auto sum = [=](const T(*values)[kMaxBlock]) {
      return (are_paired ? Load(values[0] + column) : Splat(values[0][row])) + Load(values[1] + column);
    };
    return {sum(buffers.squares), sum(buffers.errors), &buffers.near[uint64_t(column) / kLanes<T>][row]};
  }

  CDIST_INLINE V Add(V sum, V a, V b, V) const { return MulAdd(a, b, sum); }

  CDIST_INLINE V Finish(V product, const Sums& sums) const {
    const V square = MulAdd(product, Splat<T>(-2), sums.lengths);
    *sums.near = ~LaneBits(square > sums.limit);
    return square > sums.limit ? (squared ? square : Sqrt(square)) : Splat<T>(-1);
  }
};

#ifdef __AVX512F__
// The same sums in the same order, in half the instructions.
struct BFloat16Product : Product<float> {
  static constexpr int64_t kChunk = kProductChunk / 2;
  static constexpr auto Arrange = TwoInEachWord;

  CDIST_INLINE V Add(V sum, V a, V b, V) const { return AddBFloat16Products(sum, a, b); }
};
#endif

template <typename T>
Extremes<T> Multiply(const Product<T>& product, const Rows& first, const Rows& second, Matrix<T> out) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, float>) {
    if (first.x.dtype == DType::kBFloat16 && UsesBFloat16Products()) {
      return RunMicrokernel(BFloat16Product{product}, first, second, out, {Denormals::kMayFlush});
    }
  }
#endif
  return RunMicrokernel(product, first, second, out, {Denormals::kMayFlush});
}

template <typename V>
CDIST_INLINE V LowestAboveZero(V x, V lowest) {
  return Min(x > 0 ? x : Splat(kInfinity<Lane<V>>), lowest);
}

// Whether some magnitude lies strictly between the two.
template <typename T>
bool HasValuesBetween(T low, T high, const Rows& rows) {
  alignas(kVectorBytes) T buffer[kMaxSlab];
  Mask<Vector<T>> found = {};
  for (int64_t row = 0; row < rows.count && LaneBits(found) == 0; ++row) {
    for (int64_t feature = 0; feature < rows.features; feature += kMaxSlab) {
      const int64_t count = std::min(kMaxSlab, rows.features - feature);
      const T* values = Stage(rows.Slice(row, 1), {feature, count}, buffer).data;
      for (int64_t i = 0; i < count; i += kLanes<T>) {
        const Vector<T> size = Abs(LoadFirst(values + i, count - i));
        found |= (size > low) & (size < high);
      }
    }
  }
  return LaneBits(found) != 0;
}

// x 2^shift for a very negative shift. Multiplying would be slow where the result is denormal, so such a
// result's bits, which are an integer, are rounded by an addition instead.
template <typename V, typename T = Lane<V>>
CDIST_INLINE V ScaleDown(V x, int shift) {
  const V smallest_normal = PowerOfTwo(Splat<T>(1 - kBias<T> - shift));
  const V denormal = V(Bits<V>(x + smallest_normal) - Bits<V>(smallest_normal));
  return x < smallest_normal ? denormal : Max(x, smallest_normal) * PowerOfTwo(Splat<T>(shift));
}

template <typename T>
class EuclideanBlock {
  using V = Vector<T>;

 public:
  EuclideanBlock(bool squared, int units, const Rows& first, const Rows& second, const KnownLengths<T>& known,
                 Matrix<T> out)
      : sum_{{}, squared}, units_(units), first_(first), second_(second), known_(known), out_(out) {}

  // Returns the range of the results that Rescue must look at.
  Extremes<T> Measure() {
    return first_.features < kMinProductFeatures ? SumDifferences(out_) : MeasureFarAndNear();
  }

  bool MayHaveUnderflowed(const Extremes<T>& range) const {
    const T trusted = Trusted();
    if (LaneBits(range.low < trusted) == 0) return false;
    // The small results are usually exact zeros, from equal rows.
    V lowest = Splat(trusted);
    int64_t zeros = 0;
    ForEachVector([&, out = out_](int64_t row, int64_t column) {
      const V y = Load(out[row] + column);
      lowest = LowestAboveZero(y, lowest);
      zeros += LaneBits(y == 0) != 0;
    });
    if (LaneBits(lowest < trusted) != 0) return true;
    // A difference squares to 0 only if a value is tiny. With few zeros, comparing the rows is quicker.
    const bool are_few = zeros <= first_.count + second_.count;
    return (are_few || HasValues(0, TwoTo<T>(kFractionBits<T> + 2 - kBias<T> / 2))) && !AreZerosOfCopies();
  }

  // Without huge finite values, an infinite result comes from padding with inf, and is right.
  bool MayHaveOverflowed(const Extremes<T>& range) const {
    return LaneBits(range.high == kInfinity<T>) != 0 && HasValues(TwoTo<T>(kBias<T> / 4), kInfinity<T>);
  }

  // Measures again, on scaled rows, the pairs whose squares may have underflowed or overflowed.
  void Rescue(const Extremes<T>& range) const {
    constexpr int kShift = kRescueShift<T>;
    if (MayHaveUnderflowed(range)) {
      SumDifferences(other_, kShift);
      Merge([squared = sum_.squared, trusted = Trusted()](V plain, V scaled) {
        return plain < trusted ? ScaleDown(squared ? ScaleDown(scaled, -kShift) : scaled, -kShift) : plain;
      });
    }
    if (!sum_.squared && MayHaveOverflowed(range)) {
      SumDifferences(other_, -kShift);
      Merge([](V plain, V scaled) { return plain == kInfinity<T> ? scaled * TwoTo<T>(kShift) : plain; });
    }
  }

 private:
  T Trusted() const { return TwoTo<T>(-kTrustedExponent<T> / (sum_.squared ? 1 : 2)); }

  bool HasValues(T above, T below) const {
    return HasValuesBetween(above, below, first_) || HasValuesBetween(above, below, second_);
  }

  bool AreCopies(int64_t first, int64_t second) const {
    const int64_t size = Info(first_.x.dtype).size;
    const char* own = first_.x.As<char>() + first_.Offset(first) * size;
    return std::equal(own, own + first_.features * size,
                      second_.x.As<char>() + second_.Offset(second) * size);
  }

  bool AreZerosOfCopies() const {
    bool are_copies = true;
    ForEachVector([&](int64_t row, int64_t column) {
      unsigned lanes = LaneBits(Load(out_[row] + column) == 0);
      for (; lanes != 0 && are_copies && column + __builtin_ctz(lanes) < second_.count; lanes &= lanes - 1) {
        const int64_t place = column + __builtin_ctz(lanes);
        are_copies = AreCopies(first_.is_paired ? place : row, place);
      }
    });
    return are_copies;
  }

  // Calls visit(row, column) for each vector of the block.
  template <typename Visit>
  CDIST_INLINE void ForEachVector(Visit visit) const {
    for (int64_t row = 0, rows = first_.Height(), columns = second_.count; row < rows; ++row) {
      for (int64_t column = 0; column < columns; column += kLanes<T>) visit(row, column);
    }
  }

  // Sets each result to choose(result, its counterpart in other_).
  template <typename Choose>
  void Merge(Choose choose) const {
    UpdateBlock(first_.Height(), second_.count, out_, other_, choose);
  }

  Extremes<T> SumDifferences(Matrix<T> to, int shift = 0) const {
    const Rows first = first_.Scaled(shift), second = second_.Scaled(shift);
    if (first.features < kMinProductFeatures)
      return RunMicrokernel(sum_, first, second, to, {Denormals::kMayFlush});
    return MeasureEveryPair(sum_.squared, first, second, to);
  }

  // Turns each row's error into its term of a pair's limit, and returns the rows' largest square.
  T FindLimits(const Rows& rows, Lengths<T> known, int side) const {
    T *squares = buffers_.squares[side], *errors = buffers_.errors[side];
    const T largest = GetLengths(rows, known, {squares, errors}), trusted = TwoTo<T>(-kTrustedExponent<T>);
    const FloatMode mode(Denormals::kMayFlush);
    for (int64_t row = 0; row < rows.count; row += kLanes<T>) {
      const V limit = Load(errors + row) * (T(1) / units_) + trusted;
      Store(errors + row, Load(squares + row) < kInfinity<T> ? limit : Splat(kInfinity<T>));
    }
    return largest;
  }

  // Returns the range of the near pairs, the only ones that may need rescuing.
  Extremes<T> MeasureFarAndNear() {
    const T longest = FindLimits(first_, known_.first, 0) + FindLimits(second_, known_.second, 1);
    if (longest < TwoTo<T>(-kTrustedExponent<T>) / 4) {  // Every pair will need rescuing.
      ForEachVector([out = out_](int64_t row, int64_t column) { Store(out[row] + column, V{}); });
      return {V{}, V{}};
    }
    const Product<T> product{{}, sum_.squared, first_.is_paired, buffers_};
    if (buffers_.all_were_near) {
      const Extremes<T> range = SumDifferences(out_);
      buffers_.all_were_near = AreSurelyNear(product);
      if (!buffers_.all_were_near) {
        Multiply(product, first_, second_, other_);
        Merge([](V near, V far) { return far < 0 ? near : far; });
      }
      return range;
    }
    const Extremes<T> range = Multiply(product, first_, second_, out_);
    if (LaneBits(range.low < 0) == 0) return {};
    buffers_.all_were_near = LaneBits(range.high > 0) == 0;
    // Spare lanes repeat the last column, so at least one near pair is real.
    ListedPairs& near = Scratch<ListedPairs>();
    if (ListNearPairs(near)) return MeasureListed(near);
    const Extremes<T> near_range = SumDifferences(other_);
    Merge([](V far, V near) { return far < 0 ? near : far; });
    return near_range;
  }

  Extremes<T> MeasureListed(ListedPairs& pairs) const {
    Extremes<T> range = MeasureListedPairs(sum_.squared, first_, second_, pairs, out_);
    const auto is_trusted = [&, trusted = Trusted()](ListedPairs::Places pair) {
      return !(out_[first_.is_paired ? 0 : pair.first][pair.second] < trusted) ||
             AreCopies(pair.first, pair.second);
    };
    // Checking the few listed pairs here saves Rescue a pass over the whole block.
    if (LaneBits(range.low < Trusted()) != 0 &&
        std::all_of(pairs.places, pairs.places + pairs.count, is_trusted)) {
      range.low = Splat(kInfinity<T>);
    }
    return range;
  }

  // Judges from the summed differences, with a margin for the rounding errors of both formulas.
  bool AreSurelyNear(const Product<T>& product) const {
    V excess = Splat<T>(-1);
    const FloatMode mode(Denormals::kMayFlush);
    ForEachVector([&, out = out_](int64_t row, int64_t column) {
      const V y = Load(out[row] + column), square = product.squared ? y : y * y;
      excess = Max(square - product.Aux(row, column, nullptr).limit * T(0.999), excess);
    });
    return LaneBits(excess > 0) == 0;
  }

  // Lists a vector of columns at a time, so that their rows stay in the L1 cache. Returns false if so many
  // pairs are near that measuring the whole block is quicker.
  bool ListNearPairs(ListedPairs& pairs) const {
    constexpr unsigned kSetBits = 8 * sizeof(LaneSet<T>), kRowsAtOnce = 64 / kSetBits;
    constexpr uint64_t kInEachSet = UINT64_MAX / ((1 << kSetBits) - 1);
    const int64_t rows = first_.Height(), most = rows * second_.count / 2;
    const bool are_paired = first_.is_paired;
    int64_t count = 0;
    for (int64_t column = 0; column < second_.count; column += kLanes<T>) {
      const uint64_t used = ((1u << std::min<int64_t>(kLanes<T>, second_.count - column)) - 1) * kInEachSet;
      LaneSet<T>* sets = buffers_.near[column / kLanes<T>];
      std::fill_n(sets + rows, kRowsAtOnce, 0);
      for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
        uint64_t near;
        std::memcpy(&near, sets + row, sizeof near);
        for (near &= used; near != 0; near &= near - 1) {
          const unsigned bit = __builtin_ctzll(near);
          const uint8_t second = column + bit % kSetBits;
          pairs.places[count++] = {are_paired ? second : uint8_t(row + bit / kSetBits), second};
        }
        if (count > most) return false;
      }
    }
    pairs.count = count;
    return true;
  }

  const Euclidean::Sum sum_;
  const int units_;
  const Rows &first_, &second_;
  const KnownLengths<T>& known_;
  const Matrix<T> out_;
  Buffers<T>& buffers_ = Scratch<Buffers<T>>();
  const Matrix<T> other_ = buffers_.other.matrix();
};

}  // namespace

template <typename T>
void Euclidean::Measure(const Rows& first, const Rows& second, const KnownLengths<T>& known,
                        Matrix<T> out) const {
  EuclideanBlock<T> block(metric.squared, metric.squared ? kUnitsOfSquares : kUnitsBeforeRoots, first, second,
                          known, out);
  block.Rescue(block.Measure());
}

template <typename T>
bool Euclidean::MeasureBeforeRoots(const Rows& first, const Rows& second, const KnownLengths<T>& known,
                                   Matrix<T> out) {
  EuclideanBlock<T> block(/*squared=*/true, kUnitsBeforeRoots, first, second, known, out);
  const Extremes<T> range = block.Measure();
  return !block.MayHaveUnderflowed(range) && !block.MayHaveOverflowed(range);
}

template void Euclidean::Measure(const Rows&, const Rows&, const KnownLengths<float>&, Matrix<float>) const;
template void Euclidean::Measure(const Rows&, const Rows&, const KnownLengths<double>&, Matrix<double>) const;
template bool Euclidean::MeasureBeforeRoots(const Rows&, const Rows&, const KnownLengths<float>&,
                                            Matrix<float>);
template bool Euclidean::MeasureBeforeRoots(const Rows&, const Rows&, const KnownLengths<double>&,
                                            Matrix<double>);

}  // namespace cdist::CDIST_TARGET
