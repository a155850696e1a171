#include "kernels/vector/norms/euclidean.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

// A sum of squares of at least 2^-kTrustedExponent has lost nothing that matters to underflow. Scaling the
// rows by 2^kRescueShift brings every smaller distance into range, and the inverse does so for every larger
// one.
template <typename T>
constexpr int kTrustedExponent = sizeof(T) == 4 ? 80 : 900;
template <typename T>
constexpr int kRescueShift = sizeof(T) == 4 ? 100 : 900;

// The share of |a|^2 + |b|^2 that a far pair's squared distance exceeds. In units of 2^-24 of that sum, a
// float result is off by at most 37 from the product (32 within a chunk, 3 to add a slab's chunks and 2 to
// add the slabs), 14 from the lengths and 1 from adding those. Three times 52 units is 0.93e-5, and a root
// halves that.
constexpr double kFarShareOfSquares = 1.0 / 3, kFarShareOfRoots = 1.0 / 6;

template <typename T>
struct Buffers {
  alignas(64) T first_lengths[kMaxBlock], second_lengths[kMaxBlock];  // Squared.
  BlockBuffer<T> other;
  // Near pairs, to be measured one by one: their rows, and their columns.
  int64_t near_rows[kMaxBlock * kMaxBlock / 8], near_columns[kMaxBlock * kMaxBlock / 8];
  bool all_were_near = false;  // In this thread's last block: a hint, which changes no result.
};

// The policy for far pairs. It marks a near one with -1.
template <typename T>
struct Product : SumDefaults {
  using V = Vector<T>;
  static constexpr Tile kTile = kTiles.product;
  static constexpr int64_t kChunk = kProductChunk;
  static constexpr bool kFindsExtremes = true;
  bool squared;
  const T *first_lengths, *second_lengths;
  T share, smallest;

  CDIST_INLINE V Anchor(int64_t row, int64_t column, const T*) const {
    return first_lengths[row] + Load(second_lengths + column);
  }

  CDIST_INLINE V Add(V sum, V a, V b, V) const { return MulAdd(a, b, sum); }

  CDIST_INLINE V Finish(V product, V lengths) const {
    const V square = MulAdd(product, Splat<T>(-2), lengths);
    return square > MulAdd(lengths, Splat(share), Splat(smallest)) ? (squared ? square : Sqrt(square))
                                                                   : Splat<T>(-1);
  }
};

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
      const T* values = Stage(rows.Part(row, 1), {feature, count}, buffer).data;
      for (int64_t i = 0; i < count; i += kLanes<T>) {
        const Vector<T> size = Abs(LoadFirst(values + i, count - i));
        found |= (size > low) & (size < high);
      }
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
class EuclideanBlock {
  using V = Vector<T>;

 public:
  EuclideanBlock(bool squared, T far_share, const Rows& first, const Rows& second,
                 const KnownLengths<T>& known, Matrix<T> out)
      : sum_{{}, squared}, far_share_(far_share), first_(first), second_(second), known_(known), out_(out) {}

  // Returns the range of the results that Rescue must look at.
  Extremes<T> Measure() {
    return first_.features < kFewestForProduct ? SumDifferences(out_) : MeasureFarAndNear();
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
    // Only beside a tiny value can a difference square to zero. With few zeros, comparing rows is quicker.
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

  bool AreZerosOfCopies() const {
    const int64_t size = Info(first_.x.dtype).size;
    bool are_copies = true;
    ForEachVector([&](int64_t row, int64_t column) {
      unsigned lanes = LaneBits(Load(out_[row] + column) == 0);
      for (; lanes != 0 && are_copies && column + __builtin_ctz(lanes) < second_.count; lanes &= lanes - 1) {
        const char* other = second_.x.As<char>() + second_.Offset(column + __builtin_ctz(lanes)) * size;
        are_copies =
            std::memcmp(first_.x.As<char>() + first_.Offset(row) * size, other, first_.features * size) == 0;
      }
    });
    return are_copies;
  }

  // Calls visit(row, column) for each vector of the block.
  template <typename Visit>
  CDIST_INLINE void ForEachVector(Visit visit) const {
    for (int64_t row = 0, rows = first_.count, columns = second_.count; row < rows; ++row) {
      for (int64_t column = 0; column < columns; column += kLanes<T>) visit(row, column);
    }
  }

  // Sets each result to choose(result, its counterpart in `other`).
  template <typename Choose>
  void Merge(Choose choose) const {
    UpdateBlock(first_.count, second_.count, out_, other_, choose);
  }

  Extremes<T> SumDifferences(Matrix<T> to, int shift = 0) const {
    return Sweep(sum_, first_.Scaled(shift), second_.Scaled(shift), to, {Denormals::kMayFlush});
  }

  // Returns the range of the near pairs, the only ones that may need rescuing.
  Extremes<T> MeasureFarAndNear() {
    const T trusted = TwoTo<T>(-kTrustedExponent<T>);
    const T longest = GetLengths(first_, known_.first.get(), buffers_.first_lengths) +
                      GetLengths(second_, known_.second.get(), buffers_.second_lengths);
    if (longest < trusted / 4) {  // Every pair will need rescuing.
      ForEachVector([out = out_](int64_t row, int64_t column) { Store(out[row] + column, V{}); });
      return {V{}, V{}};
    }
    const Product<T> product{{},         sum_.squared, buffers_.first_lengths, buffers_.second_lengths,
                             far_share_, 2 * trusted};
    const auto multiply = [&](Matrix<T> to) {
      return Sweep(product, first_, second_, to, {Denormals::kMayFlush});
    };

    if (buffers_.all_were_near) {
      const Extremes<T> range = SumDifferences(out_);
      buffers_.all_were_near = AreSurelyNear(product);
      if (!buffers_.all_were_near) {
        multiply(other_);
        Merge([](V near, V far) { return far < 0 ? near : far; });
      }
      return range;
    }
    const Extremes<T> range = multiply(out_);
    if (LaneBits(range.low < 0) == 0) return {};
    if (const int64_t count = ListNearPairs(); count >= 0) return MeasureListed(count);
    buffers_.all_were_near = LaneBits(range.high > 0) == 0;
    const Extremes<T> near_range = SumDifferences(other_);
    Merge([](V far, V near) { return far < 0 ? near : far; });
    return near_range;
  }

  // Judged from the summed differences, with a margin for the rounding errors of both ways.
  bool AreSurelyNear(const Product<T>& product) const {
    V excess = Splat<T>(-1);
    const FloatMode mode(Denormals::kMayFlush);
    ForEachVector([&, out = out_](int64_t row, int64_t column) {
      const V y = Load(out[row] + column), square = product.squared ? y : y * y;
      excess = Max(square - product.Anchor(row, column, nullptr) * (T(0.999) * product.share), excess);
    });
    return LaneBits(excess > 0) == 0;
  }

  // Returns how many there are, or -1 if they are so many that a sweep of the whole block is quicker.
  int64_t ListNearPairs() const {
    const int64_t limit = first_.count * second_.count / 8;
    int64_t count = 0;
    for (int64_t row = 0; row < first_.count; ++row) {
      for (int64_t column = 0; column < second_.count; column += kLanes<T>) {
        for (unsigned lanes = LaneBits(Load(out_[row] + column) < 0); lanes != 0; lanes &= lanes - 1) {
          const int64_t place = column + __builtin_ctz(lanes);
          if (place >= second_.count) break;
          if (count == limit) return -1;
          buffers_.near_rows[count] = row;
          buffers_.near_columns[count++] = place;
        }
      }
    }
    return count;
  }

  Extremes<T> MeasureListed(int64_t count) const {
    Extremes<T> range;
    for (int64_t start = 0; start < count; start += kLanes<T>) {
      const int64_t *rows = buffers_.near_rows + start, *columns = buffers_.near_columns + start;
      const int64_t lanes = std::min<int64_t>(kLanes<T>, count - start);
      int64_t picks[2][kLanes<T>];
      const V y = SweepPairs<T>(sum_, first_.Select(rows, lanes, picks[0]),
                                second_.Select(columns, lanes, picks[1]), Denormals::kMayFlush);
      range.Include(y);
      for (int lane = 0; lane < lanes; ++lane) out_[rows[lane]][columns[lane]] = y[lane];
    }
    return range;
  }

  const Euclidean::Sum sum_;
  const T far_share_;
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
  const T far_share = metric.squared ? kFarShareOfSquares : kFarShareOfRoots;
  EuclideanBlock<T> block(metric.squared, far_share, first, second, known, out);
  block.Rescue(block.Measure());
}

template <typename T>
bool Euclidean::MeasureBeforeRoots(const Rows& first, const Rows& second, const KnownLengths<T>& known,
                                   Matrix<T> out) {
  EuclideanBlock<T> block(/*squared=*/true, kFarShareOfRoots, first, second, known, out);
  const Extremes<T> range = block.Measure();
  return !block.MayHaveUnderflowed(range) && !block.MayHaveOverflowed(range);
}

template void Euclidean::Measure(const Rows&, const Rows&, const KnownLengths<float>&, Matrix<float>) const;
template void Euclidean::Measure(const Rows&, const Rows&, const KnownLengths<double>&, Matrix<double>) const;
template bool Euclidean::MeasureBeforeRoots(const Rows&, const Rows&, const KnownLengths<float>&,
                                            Matrix<float>);
template bool Euclidean::MeasureBeforeRoots(const Rows&, const Rows&, const KnownLengths<double>&,
                                            Matrix<double>);

}  // namespace CDIST_TARGET
}  // namespace cdist
