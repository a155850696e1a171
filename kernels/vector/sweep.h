// The tile engine: reduces over the features of every pair in a block.
//
// Lanes hold different pairs, never different features of one pair. So each pair is summed in the same order
// wherever it falls, and its result depends on its two rows alone.
#pragma once

#include "kernels/float_mode.h"
#include "kernels/pool.h"
#include "kernels/vector/pack.h"

namespace cdist {
inline namespace CDIST_TARGET {

// One value for each pair of a block. The padding keeps the rows of a tile out of each other's cache sets.
template <typename T>
struct BlockBuffer {
  static constexpr int64_t kStride = kMaxBlock + 64 / sizeof(T);
  alignas(64) T values[kMaxBlock * kStride];

  Matrix<T> matrix() { return {values, kStride}; }
  T* operator[](int64_t row) { return values + row * kStride; }
};

template <typename T>
struct Extremes {
  Vector<T> low = Splat(kInfinity<T>), high = {};  // NaN is left out.
};

struct SweepOptions {
  int shift = 0;  // As in Slab.
  Denormals denormals = Denormals::kKeep;
  Array first_tangent = {}, second_tangent = {};  // For a policy with kHasTangents.
};

namespace sweep {

// Index 0 is the inputs, and 1 their tangents.
template <typename T>
struct Buffers {
  alignas(64) T rows[2][kMaxBlock * kMaxSlab], panels[2][kMaxBlock * kMaxSlab];
  BlockBuffer<T> totals, errors;  // Of the slabs so far.
};

template <typename T>
struct Pass {
  Buffers<T>& buffers;
  Matrix<T> out;
  Matrix<const T> rows[2];
  int64_t features;
  bool is_first, is_last;
};

// Adds a slab's sum to the total with Kahan's compensation, so that the error does not grow with the row
// length.
template <typename Norm, typename V, typename T = Lane<V>>
CDIST_INLINE V Accumulate(const Norm& norm, V sum, bool is_first, T* total, T* error) {
  V lost = {};
  if (!is_first) {
    const V before = Load(total);
    if constexpr (Norm::kTakesMaximum) {
      sum = norm.Add(before, sum, V{}, V{});
    } else {
      const V term = sum - Load(error);
      sum = before + term;
      lost = Abs(sum) < kInfinity<T> ? (sum - before) - term : V{};
    }
  }
  Store(total, sum);
  Store(error, lost);
  return sum;
}

// kRows rows against kPanels panels, with the sums in registers.
template <int kRows, int kPanels, typename Norm, typename T>
CDIST_INLINE void Tile(const Norm& norm, const Pass<T>& pass, int64_t row, int64_t column,
                       Extremes<T>& extremes) {
  using V = Vector<T>;
  constexpr int kWidth = kLanes<T>, kCount = kRows * kPanels;
  const auto place = [&](auto&& matrix, int i) {
    return matrix[row + i / kPanels] + column + i % kPanels * kWidth;
  };
  V sums[kCount], anchors[kCount];
  CDIST_UNROLL
  for (int i = 0; i < kCount; ++i) sums[i] = V{}, anchors[i] = Load(place(pass.out, i));

  for (int64_t feature = 0; feature < pass.features; ++feature) {
    CDIST_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int64_t packed = (column + i % kPanels * kWidth) * pass.features + feature * kWidth;
      const auto first = [&](int plane) { return Splat(pass.rows[plane][row + i / kPanels][feature]); };
      const auto second = [&](int plane) { return Load(pass.buffers.panels[plane] + packed); };
      if constexpr (Norm::kHasTangents) {
        sums[i] = norm.Add(sums[i], first(0) - second(0), first(1) - second(1), anchors[i]);
      } else {
        sums[i] = norm.Add(sums[i], first(0), second(0), anchors[i]);
      }
    }
  }

  if (!pass.is_first || !pass.is_last) {
    CDIST_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums[i] = Accumulate(norm, sums[i], pass.is_first, place(pass.buffers.totals, i),
                           place(pass.buffers.errors, i));
    }
    if (!pass.is_last) return;
  }
  CDIST_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const V value = norm.Finish(sums[i], anchors[i]);
    extremes = {Min(value, extremes.low), Max(value, extremes.high)};
    // The sign and payload of a NaN would depend on the order of the operands.
    Store(place(pass.out, i), value == value ? value : Splat(std::numeric_limits<T>::quiet_NaN()));
  }
}

// Runs along the rows, so that the output is written in a few sequential streams.
template <int kRows, int kPanels, typename Norm, typename T>
[[gnu::noinline]] void Strip(const Norm norm, const Pass<T> pass, int64_t row, int64_t columns,
                             Extremes<T>& result) {
  constexpr int kWidth = kLanes<T>;
  Extremes<T> extremes = result;
  int64_t column = 0;
  for (; column + (kPanels - 1) * kWidth < columns; column += kPanels * kWidth) {
    Tile<kRows, kPanels>(norm, pass, row, column, extremes);
  }
  for (; column < columns; column += kWidth) Tile<kRows, 1>(norm, pass, row, column, extremes);
  result = extremes;
}

}  // namespace sweep

// Writes out[i][j] for each row i of `first` and j of `second`, in whole vectors.
template <typename Norm, typename T>
Extremes<T> Sweep(const Norm& norm, const Rows& first, const Rows& second, Matrix<T> out,
                  const SweepOptions& options = {}) {
  constexpr int kRows = Norm::kIsLong ? kRegisters / 8 : kRegisters / 4, kPanels = Norm::kIsLong ? 1 : 2;
  sweep::Pass<T> pass{Scratch<sweep::Buffers<T>>(), out, {}, 0, true, false};
  Extremes<T> extremes;
  for (int64_t feature = 0; !pass.is_last; feature += kMaxSlab, pass.is_first = false) {
    const Slab slab{feature, std::min(kMaxSlab, first.features - feature), options.shift};
    pass.features = slab.count;
    pass.is_last = feature + slab.count == first.features;
    const auto prepare = [&](int plane, const Rows& left, const Rows& right) {
      pass.rows[plane] = Stage(left, slab, pass.buffers.rows[plane]);
      PackPanels(right, slab, pass.buffers.panels[plane]);
    };
    if (slab.count > 0) prepare(0, first, second);
    if (Norm::kHasTangents) prepare(1, first.In(options.first_tangent), second.In(options.second_tangent));

    const FloatMode mode(options.denormals);
    int64_t row = 0;
    for (; row + kRows <= first.count; row += kRows)
      sweep::Strip<kRows, kPanels>(norm, pass, row, second.count, extremes);
    for (; row < first.count; ++row) sweep::Strip<1, 4>(norm, pass, row, second.count, extremes);
  }
  return extremes;
}

}  // namespace CDIST_TARGET
}  // namespace cdist
