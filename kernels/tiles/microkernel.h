// The GEMM-style microkernel: reduces over the features of every pair in a block, a register tile at a time.
//
// Lanes hold different pairs, never different features of one pair. So each pair is summed in the same order
// wherever it falls, and its result depends on its two rows alone.
#pragma once

#include "base/float_mode.h"
#include "kernels/runtime/pool.h"
#include "kernels/tiles/pack.h"

namespace cdist::CDIST_TARGET {

// One value for each pair of a block. The padding keeps a tile's rows out of each other's cache sets.
template <typename T>
struct BlockBuffer {
  static constexpr int64_t kStride = kMaxBlock + 64 / sizeof(T);
  alignas(64) T values[kMaxBlock * kStride];

  Matrix<T> matrix() { return {values, kStride}; }
  T* operator[](int64_t row) { return values + row * kStride; }
};

// Replaces each of a block's values with update(value, its counterpart in `other`).
template <typename T, typename Update>
void UpdateBlock(int64_t rows, int64_t columns, Matrix<T> values, Matrix<T> other, Update update) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes<T>) {
      Store(values[row] + column, update(Load(values[row] + column), Load(other[row] + column)));
    }
  }
}

template <typename T>
struct Extremes {
  Vector<T> low = Splat(kInfinity<T>), high = {};  // NaN is left out.

  CDIST_INLINE void Include(Vector<T> values) { low = Min(values, low), high = Max(values, high); }
};

struct MicrokernelOptions {
  Denormals denormals = Denormals::kKeep;
  Array first_tangent = {}, second_tangent = {};  // For a policy with kHasTangents.
};

namespace microkernel {

// Index 0 holds the inputs. Index 1 holds their tangents, or is the buffer for a policy's Arrange.
template <typename T>
struct Buffers {
  alignas(64) T rows[2][kMaxBlock * kMaxSlab], panels[2][kMaxBlock * kMaxSlab];
  BlockBuffer<T> totals, errors;  // The Kahan sums of the slabs so far.
};

template <typename T>
struct Pass {
  Buffers<T>& buffers;
  Matrix<T> out;
  Matrix<const T> rows[2];
  int64_t features;
  bool is_first, is_last, is_compensated;
  Extremes<T> extremes = {};
};

// Adds a slab's sum to those of the slabs before it.
template <typename Sum, typename V, typename T = Lane<V>>
CDIST_INLINE void Accumulate(const Sum& policy, V sum, bool is_first, T* totals, T* errors) {
  V total = sum, excess = {};
  if (!is_first) {
    total = Load(totals), excess = Load(errors);
    if constexpr (Sum::kTakesMaximum) {
      total = policy.Add(total, sum, V{}, V{});
    } else {
      AddCompensated(sum, total, excess);
    }
  }
  Store(totals, total);
  Store(errors, excess);
}

// The sums of one row of tiles, over one slab.
template <typename T>
using TileRowSums = T[kMaxTileRows][kMaxBlock];

// The inner loop: kRows rows against kPanels panels, with the sums in registers. Paired rows are packed too.
template <int kRows, int kPanels, bool kArePaired = false, typename Sum, typename T>
[[gnu::noinline]] void SumTiles(const Sum policy, const Pass<T>& pass, int64_t row, int64_t begin,
                                int64_t end, TileRowSums<T>& tile_row) {
  using V = Vector<T>;
  constexpr int kWidth = kLanes<T>, kCount = kRows * kPanels;
  const int64_t features = pass.features;
  const Matrix<T> out = pass.out.From(row);
  const Matrix<const T> rows[2] = {pass.rows[0].From(row),
                                   Sum::kHasTangents ? pass.rows[1].From(row) : Matrix<const T>{}};
  const auto& panels = pass.buffers.panels;
  for (int64_t column = begin; column < end; column += kPanels * kWidth) {
    const auto column_of = [=](int i) { return column + i % kPanels * kWidth; };
    decltype(policy.Prepare(V{})) aux[kCount];
    CDIST_UNROLL
    for (int i = 0; i < kCount; ++i) aux[i] = policy.Prepare(Load(out[i / kPanels] + column_of(i)));
    int64_t feature = 0;
    do {
      const int64_t chunk = feature, chunk_end = std::min(chunk + Sum::kChunk, features);
      // Each chunk prefetches the output under one of the panels.
      if (features >= kFewFeatures) {
        const int64_t panel = chunk / Sum::kChunk % kPanels;
        CDIST_UNROLL
        for (int i = 0; i < kRows; ++i) __builtin_prefetch(out[i] + column + panel * kWidth, 1);
      }
      V sums[kCount];
      CDIST_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i] = V{};
      for (; feature < chunk_end; ++feature) {
        CDIST_UNROLL
        for (int i = 0; i < kCount; ++i) {
          const int64_t place = column_of(i) * features + feature * kWidth;
          const auto first = [&](int plane) {
            return kArePaired ? Load(rows[plane].data + place) : Splat(rows[plane][i / kPanels][feature]);
          };
          const auto second = [&](int plane) { return Load(panels[plane] + place); };
          if constexpr (Sum::kHasTangents) {
            sums[i] = policy.Add(sums[i], first(0), second(0), first(1), second(1), aux[i]);
          } else {
            sums[i] = policy.Add(sums[i], first(0), second(0), aux[i]);
          }
        }
      }
      if (Sum::kChunk < kMaxSlab && chunk > 0) {
        CDIST_UNROLL
        for (int i = 0; i < kCount; ++i) sums[i] += Load(tile_row[i / kPanels] + column_of(i));
      }
      CDIST_UNROLL
      for (int i = 0; i < kCount; ++i) Store(tile_row[i / kPanels] + column_of(i), sums[i]);
    } while (Sum::kChunk < kMaxSlab && feature < features);
  }
}

// Adds a row of tiles to the totals, and after the last slab turns those into results.
template <typename Sum, typename T>
[[gnu::noinline]] void Epilogue(const Sum policy, Pass<T>& pass, int64_t row, int rows, int64_t columns,
                                TileRowSums<T>& tile_row) {
  const bool is_first = pass.is_first, is_last = pass.is_last;
  Extremes<T> extremes = pass.extremes;
  for (int i = 0; i < rows; ++i) {
    T *out = pass.out[row + i], *totals = pass.buffers.totals[row + i],
      *errors = pass.buffers.errors[row + i];
    if (pass.is_compensated) {
      for (int64_t column = 0; column < columns; column += kLanes<T>) {
        Accumulate(policy, Load(tile_row[i] + column), is_first, totals + column, errors + column);
      }
    }
    if (Sum::kPlainSlabs > 1 && !pass.is_compensated && !(is_first && is_last)) {
      for (int64_t column = 0; column < columns; column += kLanes<T>) {
        Store(totals + column, Load(tile_row[i] + column) + (is_first ? Vector<T>{} : Load(totals + column)));
      }
    }
    if (!is_last) continue;
    const T* sums = is_first ? tile_row[i] : totals;
    for (int64_t column = 0; column < columns; column += kLanes<T>) {
      const Vector<T> value = policy.Finish(Load(sums + column), policy.Aux(row + i, column, out + column));
      if (Sum::kFindsExtremes) extremes.Include(value);
      Store(out + column, value);
    }
  }
  pass.extremes = extremes;
}

// Does kRows rows at a time, and returns the first row that is left over.
template <int kRows, typename Sum, typename T>
int64_t TileRows(const Sum& policy, Pass<T>& pass, int64_t row, int64_t rows, int64_t columns) {
  static_assert(kRows <= kMaxTileRows);
  constexpr int kPanels = kRows == 1 ? kPanelsOfOneRow : Sum::kTile.panels;
  const int64_t whole = columns - columns % (kPanels * kLanes<T>);
  alignas(64) TileRowSums<T> tile_row;
  for (; row + kRows <= rows; row += kRows) {
    if (whole > 0) SumTiles<kRows, kPanels>(policy, pass, row, 0, whole, tile_row);
    if (whole < columns) SumTiles<kRows, 1>(policy, pass, row, whole, columns, tile_row);
    Epilogue(policy, pass, row, kRows, columns, tile_row);
  }
  return row;
}

}  // namespace microkernel

// Writes out[i][j] for each row i of `first` and j of `second`, in whole vectors. For paired rows, writes
// out[0][j] for row j of both.
template <typename Sum, typename T>
Extremes<T> RunMicrokernel(const Sum& policy, const Rows& first, const Rows& second, Matrix<T> out,
                           const MicrokernelOptions& options = {}) {
  const int64_t columns = RoundUp(second.count, kLanes<T>);
  microkernel::Pass<T> pass{Scratch<microkernel::Buffers<T>>(),          out, {}, 0, true, false,
                            first.features > Sum::kPlainSlabs * kMaxSlab};
  for (int64_t feature = 0; !pass.is_last; feature += kMaxSlab, pass.is_first = false) {
    const Slab slab{feature, std::min(kMaxSlab, first.features - feature)};
    pass.is_last = feature + slab.count == first.features;
    const auto prepare = [&](int plane, const Rows& given_left, const Rows& given_right) {
      const auto [left, arranged] = Sum::Arrange(given_left, slab, pass.buffers.rows[1]);
      const Rows right = Sum::Arrange(given_right, slab, pass.buffers.panels[1]).first;
      T* buffer = pass.buffers.rows[plane];
      if (first.is_paired) PackPanels(left, arranged, buffer);
      pass.rows[plane] = first.is_paired ? Matrix<const T>{buffer, 0} : Stage(left, arranged, buffer);
      PackPanels(right, arranged, pass.buffers.panels[plane]);
      pass.features = arranged.count;
    };
    if (slab.count > 0) prepare(0, first, second);
    if (Sum::kHasTangents) prepare(1, first.In(options.first_tangent), second.In(options.second_tangent));

    const FloatMode mode(options.denormals);
    if (first.is_paired) {
      alignas(64) microkernel::TileRowSums<T> tile_row;
      microkernel::SumTiles<1, 1, true>(policy, pass, 0, 0, columns, tile_row);
      microkernel::Epilogue(policy, pass, 0, 1, columns, tile_row);
      continue;
    }
    int64_t row = microkernel::TileRows<Sum::kTile.rows>(policy, pass, 0, first.count, columns);
    row = microkernel::TileRows<2>(policy, pass, row, first.count, columns);
    microkernel::TileRows<1>(policy, pass, row, first.count, columns);
  }
  return pass.extremes;
}

}  // namespace cdist::CDIST_TARGET
