// The backward engine: adds weight * term to a pair's row of dx1, and takes it from its row of dx2.
//
// The sums run over pairs, so here lanes hold different features, and a term is computed once for both
// inputs.
#pragma once

#include "kernels/stripes.h"
#include "kernels/vector/sweep.h"

namespace cdist {
inline namespace CDIST_TARGET {

// What a term knows about each pair of a block.
template <typename T>
struct PairValues {
  BlockBuffer<T> weights, y, ty;
  T unit;  // Of the weights.
};

namespace spread {

// The slab of the inputs, of their tangents, and of the sums so far, row by row.
template <typename T, int64_t kRows>
struct Side {
  // An odd number of cache lines, so that a column of vectors spreads over all cache sets.
  static constexpr int64_t kStride = kMaxSlab + 64 / sizeof(T);
  alignas(64) T x[kRows][kStride], t[kRows][kStride], sums[kRows][kStride];
};

template <typename T>
struct Buffers {
  Side<T, kMaxBlock> first;
  Side<T, kMaxShareColumns> second;
};

template <typename T, int64_t kStride>
void ReadSlab(const Rows& rows, Slab slab, T (*to)[kStride]) {
  for (int64_t row = 0; row < rows.count; ++row) {
    Store(to[row] + (slab.count - 1) / kLanes<T> * kLanes<T>, Vector<T>{});
    ReadFloats(rows.x, rows.Offset(row) + slab.first, slab.count, to[row]);
  }
}

template <typename T, int64_t kStride>
void AddSlab(const T (*sums)[kStride], T factor, const Rows& rows, Slab slab) {
  for (int64_t row = 0; row < rows.count; ++row) {
    T* to = rows.x.As<T>() + rows.Offset(row) + slab.first;
    int64_t i = 0;
    for (; i + kLanes<T> <= slab.count; i += kLanes<T>) {
      Store(to + i, Load(to + i) + factor * Load(sums[row] + i));
    }
    for (; i < slab.count; ++i) to[i] += factor * sums[row][i];
  }
}

// One vector of features, for kRows rows against every column.
template <int kRows, typename Term, typename T>
[[gnu::noinline]] void Tile(const Term term, PairValues<T>& pairs, Buffers<T>& buffers, int64_t row,
                            int64_t columns, int64_t feature) {
  using V = Vector<T>;
  auto& [first, second] = buffers;
  V x[kRows], t[kRows], sums[kRows];
  CDIST_UNROLL
  for (int i = 0; i < kRows; ++i) {
    x[i] = Load(first.x[row + i] + feature), t[i] = Load(first.t[row + i] + feature), sums[i] = V{};
  }
  for (int64_t column = 0; column < columns; ++column) {
    const V other_x = Load(second.x[column] + feature), other_t = Load(second.t[column] + feature);
    V other_sums[2] = {Load(second.sums[column] + feature), V{}};  // Two, to halve the chain of additions.
    CDIST_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const V weight = Splat(pairs.weights[row + i][column]), y = Splat(pairs.y[row + i][column]);
      V value;
      if constexpr (Term::kHasTangents) {
        value = term.Of(x[i] - other_x, y, t[i] - other_t, Splat(pairs.ty[row + i][column]));
      } else {
        value = term.Of(x[i] - other_x, y);
      }
      sums[i] = MulAdd(weight, value, sums[i]);
      other_sums[i % 2] = i == 1 ? weight * value : MulAdd(weight, value, other_sums[i % 2]);
    }
    Store(second.sums[column] + feature, kRows > 1 ? other_sums[0] + other_sums[1] : other_sums[0]);
  }
  CDIST_UNROLL
  for (int i = 0; i < kRows; ++i) Store(first.sums[row + i] + feature, sums[i]);
}

}  // namespace spread

// `t` is read if the term has kHasTangents.
template <typename Term, typename T>
void Spread(const Term& term, const Distances& job, const Share& share, PairValues<T>& values, Both t = {}) {
  // As many as the registers hold: each row keeps its x, its sum and perhaps its tangent.
  constexpr int kShortRows = Term::kHasTangents ? (kRegisters == 32 ? 8 : 3) : (kRegisters == 32 ? 12 : 5);
  constexpr int kRows = Term::kIsLong ? 2 : kShortRows;
  auto& buffers = Scratch<spread::Buffers<T>>();
  const Rows first = job.pairs.FirstRows(job.x1, share.block),
             second = job.pairs.SecondRows(job.x2, share.block);
  for (int64_t start = share.first_feature; start < share.end_feature; start += kMaxSlab) {
    const Slab slab{start, std::min(kMaxSlab, share.end_feature - start)};
    spread::ReadSlab(first, slab, buffers.first.x);
    spread::ReadSlab(second, slab, buffers.second.x);
    if constexpr (Term::kHasTangents) {
      spread::ReadSlab(first.In(t.first), slab, buffers.first.t);
      spread::ReadSlab(second.In(t.second), slab, buffers.second.t);
    }
    for (int64_t feature = 0; feature < slab.count; feature += kLanes<T>) {
      const FloatMode mode(term.denormals());
      for (int64_t column = 0; column < second.count; ++column) {
        Store(buffers.second.sums[column] + feature, Vector<T>{});
      }
      int64_t row = 0;
      for (; row + kRows <= first.count; row += kRows) {
        spread::Tile<kRows>(term, values, buffers, row, second.count, feature);
      }
      for (; row + 2 <= first.count; row += 2) {
        spread::Tile<2>(term, values, buffers, row, second.count, feature);
      }
      if (row < first.count) spread::Tile<1>(term, values, buffers, row, second.count, feature);
    }
    spread::AddSlab(buffers.first.sums, values.unit, first.In(share.dx.first), slab);
    spread::AddSlab(buffers.second.sums, -values.unit, second.In(share.dx.second), slab);
  }
}

}  // namespace CDIST_TARGET
}  // namespace cdist
