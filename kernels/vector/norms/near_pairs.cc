#include "kernels/vector/norms/near_pairs.h"

#include "kernels/vector/norms/euclidean.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

// A slab of each row, in whole vectors that end in zeros.
template <typename T>
struct StagedRows {
  const T* starts[kMaxBlock];
  alignas(64) T copies[kMaxBlock][kNearSlab + 64 / sizeof(T)];

  void Stage(const Rows& rows, Slab slab) {
    const bool is_ready = rows.x.dtype == kDTypeOf<T> && rows.shift == 0 && slab.count % kLanes<T> == 0;
    for (int64_t row = 0; row < rows.count; ++row) {
      starts[row] = is_ready ? rows.x.As<T>() + rows.Offset(row) + slab.first : copies[row];
      if (!is_ready) ReadPadded(rows, row, slab, copies[row]);
      if (rows.shift != 0) Scale(copies[row], slab.count, rows.shift);
    }
  }
};

// Pairs in a tile: enough to hide the time of an addition.
template <typename T>
constexpr int kTilePairs = std::max(kLanes<T>, 8);

template <typename T>
struct Buffers {
  StagedRows<T> first, second;
  Vector<T> columns[kNearSlab / kLanes<T>][kTilePairs<T>];  // One tile's, side by side.
  BlockBuffer<T> totals, errors;                            // Of the slabs so far.
};

template <typename T>
class NearPairs {
  using V = Vector<T>;

 public:
  NearPairs(bool squared, const Rows& first, const Rows& second)
      : sum_{{}, squared}, first_(first), second_(second) {}

  Extremes<T> MeasureAll(Matrix<T> out) {
    while (StageNextSlab()) {
      const FloatMode mode(Denormals::kMayFlush);
      for (int64_t column = 0; column < second_.count; column += kTilePairs<T>) MeasureColumns(column, out);
    }
    return range_;
  }

  Extremes<T> MeasureListed(ListedPairs& pairs, Matrix<T> out) {
    std::fill_n(pairs.places + pairs.count, kLanes<T>, pairs.places[pairs.count - 1]);
    while (StageNextSlab()) {
      const FloatMode mode(Denormals::kMayFlush);
      for (int64_t next = 0; next < pairs.count; next += kLanes<T>) {
        const ListedPairs::Places* places = pairs.places + next;
        const V y = Conclude(SumListed(places, pairs.count - next), next);
        for (int lane = 0; is_last_ && lane < kLanes<T>; ++lane) {
          if (next + lane < pairs.count)
            out[first_.is_paired ? 0 : places[lane].first][places[lane].second] = y[lane];
        }
      }
    }
    return range_;
  }

 private:
  bool StageNextSlab() {
    if (is_last_) return false;
    const int64_t start = slab_.first + slab_.count;
    slab_ = {start, std::min(EvenPart(first_.features, kNearSlab, 64 / sizeof(T)), first_.features - start)};
    is_last_ = start + slab_.count == first_.features;
    buffers_.first.Stage(first_, slab_), buffers_.second.Stage(second_, slab_);
    return true;
  }

  void MeasureColumns(int64_t column, Matrix<T> out) {
    const int64_t vectors = CeilDiv(slab_.count, kLanes<T>), rows = first_.count, columns = second_.count;
    for (int i = 0; i < kTilePairs<T>; ++i) {
      const T* values = buffers_.second.starts[std::min(column + i, columns - 1)];
      for (int64_t vector = 0; vector < vectors; ++vector)
        buffers_.columns[vector][i] = Load(values + vector * kLanes<T>);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const T* values = buffers_.first.starts[row];
      V sums[kTilePairs<T>];
      CDIST_UNROLL
      for (V& sum : sums) sum = V{};
      int64_t vector = 0;
      do {
        const V x = Load(values + vector * kLanes<T>);
        CDIST_UNROLL
        for (int i = 0; i < kTilePairs<T>; ++i)
          sums[i] = sum_.Add(sums[i], x, buffers_.columns[vector][i], V{});
      } while (++vector < vectors);
      CDIST_UNROLL
      for (int i = 0; i < kTilePairs<T>; i += kLanes<T>) {
        if (i > 0 && column + i >= columns) break;
        const V y = Conclude(SumLanes(sums + i), column * kMaxBlock + row * kTilePairs<T> + i);
        if (is_last_) Store(out[row] + column + i, y);
      }
    }
  }

  // Lanes past `count` repeat an earlier one.
  CDIST_INLINE V SumListed(const ListedPairs::Places* places, int64_t count) const {
    constexpr int kAtOnce = std::min(kLanes<T>, 4);
    V sums[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; lane += kAtOnce) {
      const T *a[kAtOnce], *b[kAtOnce];
      V some[kAtOnce];
      CDIST_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        a[i] = buffers_.first.starts[places[lane + i].first],
        b[i] = buffers_.second.starts[places[lane + i].second];
        some[i] = lane < count ? V{} : sums[0];
      }
      for (int64_t feature = 0, end = lane < count ? slab_.count : 0; feature < end; feature += kLanes<T>) {
        CDIST_UNROLL
        for (int i = 0; i < kAtOnce; ++i)
          some[i] = sum_.Add(some[i], Load(a[i] + feature), Load(b[i] + feature), V{});
      }
      CDIST_UNROLL
      for (int i = 0; i < kAtOnce; ++i) sums[lane + i] = some[i];
    }
    return SumLanes(sums);
  }

  // Adds a slab's sums to the totals at that place. After the last slab it returns the results.
  CDIST_INLINE V Conclude(V sums, int64_t place) {
    if (slab_.count < first_.features) {
      sweep::Accumulate(sum_, sums, slab_.first == 0, buffers_.totals.values + place,
                        buffers_.errors.values + place);
      if (!is_last_) return sums;
      sums = Load(buffers_.totals.values + place);
    }
    const V y = sum_.Finish(sums, V{});
    range_.Include(y);
    return y;
  }

  const Euclidean::Sum sum_;
  const Rows &first_, &second_;
  Buffers<T>& buffers_ = Scratch<Buffers<T>>();
  Slab slab_{0, 0};
  bool is_last_ = false;
  Extremes<T> range_;
};

}  // namespace

template <typename T>
Extremes<T> MeasureEveryPair(bool squared, const Rows& first, const Rows& second, Matrix<T> out) {
  if (!first.is_paired) return NearPairs<T>(squared, first, second).MeasureAll(out);
  ListedPairs& pairs = Scratch<ListedPairs>();
  pairs.count = first.count;
  for (int64_t i = 0; i < pairs.count; ++i) pairs.places[i] = {uint8_t(i), uint8_t(i)};
  const Extremes<T> range = MeasureListedPairs(squared, first, second, pairs, out);
  std::fill(out[0] + pairs.count, out[0] + RoundUp(pairs.count, kLanes<T>), out[0][pairs.count - 1]);
  return range;
}

template <typename T>
Extremes<T> MeasureListedPairs(bool squared, const Rows& first, const Rows& second, ListedPairs& pairs,
                               Matrix<T> out) {
  return NearPairs<T>(squared, first, second).MeasureListed(pairs, out);
}

template Extremes<float> MeasureEveryPair(bool, const Rows&, const Rows&, Matrix<float>);
template Extremes<double> MeasureEveryPair(bool, const Rows&, const Rows&, Matrix<double>);
template Extremes<float> MeasureListedPairs(bool, const Rows&, const Rows&, ListedPairs&, Matrix<float>);
template Extremes<double> MeasureListedPairs(bool, const Rows&, const Rows&, ListedPairs&, Matrix<double>);

}  // namespace CDIST_TARGET
}  // namespace cdist
