#include "kernels/metrics/near_pairs.h"

#include "kernels/metrics/euclidean.h"

namespace cdist::CDIST_TARGET {
namespace {

// A slab of each row, padded with zeros to whole vectors.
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

constexpr int kTileRows = kTiles.difference.rows, kTilePanels = 2;

template <typename T>
struct Buffers {
  StagedRows<T> first, second;
  Vector<T> panels[kNearSlab * kMaxBlock / kLanes<T>];  // One tile's panels are interleaved.
};

template <typename T>
class NearPairs {
  using V = Vector<T>;
  static constexpr int kTileColumns = kTilePanels * kLanes<T>;

 public:
  NearPairs(bool squared, const Rows& first, const Rows& second)
      : sum_{{}, squared}, first_(first), second_(second) {}

  Extremes<T> MeasureAll(Matrix<T> out) {
    microkernel::Pass<T> pass{sums_, out, {}, 0, true, false, first_.features > kNearSlab};
    for (; StageNextSlab(); pass.is_first = false) {
      const FloatMode mode(Denormals::kMayFlush);
      pass.is_last = is_last_;
      for (int64_t column = 0; column < second_.count; column += kTileColumns) Pack(column);
      for (int64_t row = 0; row < first_.count; row += kTileRows) MeasureTileRow(row, pass);
    }
    return pass.extremes;
  }

  Extremes<T> MeasureListed(ListedPairs& pairs, Matrix<T> out) {
    std::fill_n(pairs.places + pairs.count, kLanes<T>, pairs.places[pairs.count - 1]);
    while (StageNextSlab()) {
      const FloatMode mode(Denormals::kMayFlush);
      for (int64_t next = 0; next < pairs.count; next += kLanes<T>) {
        const ListedPairs::Places* places = pairs.places + next;
        const V y = Epilogue(SumListed(places, pairs.count - next), next);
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
    slab_ = {start, std::min(EvenSize(first_.features, kNearSlab, 64 / sizeof(T)), first_.features - start)};
    is_last_ = start + slab_.count == first_.features;
    buffers_.first.Stage(first_, slab_), buffers_.second.Stage(second_, slab_);
    return true;
  }

  V* PanelsAt(int64_t column) const {
    return buffers_.panels + column / kLanes<T> * RoundUp(slab_.count, kLanes<T>);
  }

  void Pack(int64_t column) {
    V* const panels = PanelsAt(column);
    for (int panel = 0; panel < kTilePanels; ++panel, column += kLanes<T>) {
      for (int64_t feature = 0; feature < slab_.count; feature += kLanes<T>) {
        V square[kLanes<T>];
        CDIST_UNROLL
        for (int i = 0; i < kLanes<T>; ++i)
          square[i] = Load(buffers_.second.starts[std::min(column + i, second_.count - 1)] + feature);
        Transpose(square);
        CDIST_UNROLL
        for (int i = 0; i < kLanes<T>; ++i) panels[(feature + i) * kTilePanels + panel] = square[i];
      }
    }
  }

  void MeasureTileRow(int64_t row, microkernel::Pass<T>& pass) {
    const Matrix<T> out = pass.out;
    const int64_t height = std::min<int64_t>(kTileRows, first_.count - row), columns = second_.count;
    const T* rows[kTileRows];
    for (int i = 0; i < kTileRows; ++i)
      rows[i] = buffers_.first.starts[row + std::min<int64_t>(i, height - 1)];
    alignas(64) microkernel::TileRowSums<T> tile_row;
    for (int64_t column = 0; column < columns; column += kTileColumns) {
      V sums[kTileRows * kTilePanels];
      SumTile<1>(rows, PanelsAt(column), 0, sums);
      CDIST_UNROLL
      for (int i = 0; i < kTileRows * kTilePanels; ++i) {
        const int64_t place = column + i % kTilePanels * kLanes<T>;
        Store(tile_row[i / kTilePanels] + place, sums[i]);
        if (is_last_) PrefetchAhead(out[row], (i / kTilePanels * out.stride + place) * sizeof(T));
      }
    }
    microkernel::Epilogue(sum_, pass, row, height, columns, tile_row);
  }

  // Sums every kStep-th feature from `first`. The additions follow the order of SumListed: first the features
  // that would share a lane, and then the tree of SumLanes.
  template <int kStep>
  CDIST_INLINE void SumTile(const T* const* rows, const V* panels, int64_t first,
                            V (&sums)[kTileRows * kTilePanels]) const {
    if constexpr (kStep < kLanes<T>) {
      V others[kTileRows * kTilePanels];
      SumTile<2 * kStep>(rows, panels, first, others), SumTile<2 * kStep>(rows, panels, first + kStep, sums);
      CDIST_UNROLL
      for (int i = 0; i < kTileRows * kTilePanels; ++i) sums[i] += others[i];
    } else {
      const auto add = [&](int64_t feature, bool is_first) __attribute__((always_inline)) {
        CDIST_UNROLL
        for (int i = 0; i < kTileRows * kTilePanels; ++i) {
          sums[i] = sum_.Add(is_first ? V{} : sums[i], Splat(rows[i / kTilePanels][feature]),
                             panels[feature * kTilePanels + i % kTilePanels], V{});
        }
      };
      add(first, true);
      for (int64_t feature = first + kStep, end = slab_.count; feature < end; feature += kStep)
        add(feature, false);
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
        a[i] = buffers_.first.starts[places[lane + i].first];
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

  // Adds a slab's sums to the totals at `place`. After the last slab, returns the distances.
  CDIST_INLINE V Epilogue(V sums, int64_t place) {
    if (slab_.count < first_.features) {
      microkernel::Accumulate(sum_, sums, slab_.first == 0, sums_.totals.values + place,
                              sums_.errors.values + place);
      if (!is_last_) return sums;
      sums = Load(sums_.totals.values + place);
    }
    const V y = sum_.Finish(sums, V{});
    range_.Include(y);
    return y;
  }

  const Euclidean::Sum sum_;
  const Rows &first_, &second_;
  Buffers<T>& buffers_ = Scratch<Buffers<T>>();
  microkernel::Buffers<T>& sums_ = Scratch<microkernel::Buffers<T>>();
  Slab slab_{0, 0};
  bool is_last_ = false;
  Extremes<T> range_;
};

}  // namespace

template <typename T>
Extremes<T> MeasureEveryPair(bool squared, const Rows& first, const Rows& second, Matrix<T> out) {
  const int64_t rows = first.Height(), columns = second.count;
  if (rows >= kTileRows) return NearPairs<T>(squared, first, second).MeasureAll(out);
  ListedPairs& pairs = Scratch<ListedPairs>();  // So few rows would not repay packing.
  pairs.count = 0;
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row)
      pairs.places[pairs.count++] = {uint8_t(first.is_paired ? column : row), uint8_t(column)};
  }
  const Extremes<T> range = MeasureListedPairs(squared, first, second, pairs, out);
  for (int64_t row = 0; row < rows; ++row)
    std::fill(out[row] + columns, out[row] + RoundUp(columns, kLanes<T>), out[row][columns - 1]);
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

}  // namespace cdist::CDIST_TARGET
