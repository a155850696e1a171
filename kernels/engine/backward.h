// The backward microkernel: adds weight * term to a pair's row of dx1, and subtracts it from its row of dx2.
//
// The sums run over pairs, so here lanes hold different features. A term that depends only on a - b is
// computed once for both inputs.
#pragma once

#include "kernels/engine/block_derivatives.h"

namespace cdist::CDIST_TARGET {

namespace backward {

// One slab of an input's rows, of their tangents, and of their sums so far.
template <typename T, int64_t kRows>
struct Side {
  // An odd number of cache lines, so that a column of vectors spreads over all cache sets.
  static constexpr int64_t kStride = kMaxSlab + 64 / sizeof(T);
  alignas(64) T x[kRows][kStride], t[kRows][kStride], sums[kRows][kStride];
};

template <typename T>
struct Buffers {
  Side<T, kMaxBlock> first;
  Side<T, kMaxTaskColumns> second;
};

template <typename T, int64_t kStride>
void ReadSlab(const Rows rows, Slab slab, T (*to)[kStride]) {
  if (rows.x.dtype == kDTypeOf<T> && slab.count <= kLanes<T>) {
    const T* from = rows.x.As<T>() + slab.first;
    for (int64_t row = 0; row < rows.count; ++row)
      Store(to[row], LoadFirst(from + rows.Offset(row), slab.count));
    return;
  }
  for (int64_t row = 0; row < rows.count; ++row) ReadPadded(rows, row, slab, to[row]);
}

// Whether a value is NaN, or so large that a term of its differences could overflow.
template <typename T, int64_t kStride>
bool HasUnsafeValues(const T (*values)[kStride], int64_t rows, int64_t features) {
  using Magnitudes = Mask<Vector<T>>;  // As integers, magnitudes keep their order, and NaN is highest.
  Magnitudes largest = {};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < features; i += kLanes<T>)
      largest = Max(Magnitudes(Abs(Load(values[row] + i))), largest);
  }
  return LaneBits(largest > Magnitudes(PowerOfTwo(Splat<T>(kBias<T> / 4)))) != 0;
}

template <typename T>
void AddCompensatedRow(const T* sums, T factor, int64_t count, T* to, T* excess) {
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    Vector<T> total = LoadFirst(to + i, count - i), lost = LoadFirst(excess + i, count - i);
    AddCompensated(factor * Load(sums + i), total, lost);
    StoreFirst(to + i, count - i, total);
    StoreFirst(excess + i, count - i, lost);
  }
}

template <typename T, int64_t kStride>
void AddSlab(const T (*sums)[kStride], T factor, const Rows rows, Array excess, Slab slab) {
  if (slab.count < kLanes<T> / 2) {
    T *const to = rows.x.As<T>(), *const lost = excess.As<T>();
    for (int64_t i = 0; i < slab.count; ++i) {
      for (int64_t row = 0; row < rows.count; ++row) {
        const int64_t place = rows.Offset(row) + slab.first + i;
        lost == nullptr ? void(to[place] += factor * sums[row][i])
                        : AddKahan(factor * sums[row][i], to[place], lost[place]);
      }
    }
    return;
  }
  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t offset = rows.Offset(row) + slab.first;
    T* to = rows.x.As<T>() + offset;
    if (excess.data != nullptr) {
      AddCompensatedRow(sums[row], factor, slab.count, to, excess.As<T>() + offset);
      continue;
    }
    int64_t i = 0;
    for (; i + kLanes<T> <= slab.count; i += kLanes<T>) {
      Store(to + i, Load(to + i) + factor * Load(sums[row] + i));
    }
    for (; i < slab.count; ++i) to[i] += factor * sums[row][i];
  }
}

template <typename V>
struct Terms {
  V added, taken;  // To the first input's gradient, and from the second's.
};

// The terms of one pair's features a and b. Only a SecondDerivative reads the tangents and `ty`.
template <bool kSkipsZeros, typename Term, typename V>
CDIST_INLINE Terms<V> TermsOf(const Term& term, V weight, V a, V b, V y, V a_tangent, V b_tangent, V ty) {
  Terms<V> terms;
  if constexpr (!Term::kIsOfDifferences) {
    terms = {term.Of(Term::kHasTangents ? b_tangent : b), -term.Of(Term::kHasTangents ? a_tangent : a)};
  } else if constexpr (Term::kHasTangents) {
    terms.added = terms.taken = term.Of(a - b, y, a_tangent - b_tangent, ty);
  } else {
    terms.added = terms.taken = term.Of(a - b, y);
  }
  if constexpr (kSkipsZeros) terms = {weight != 0 ? terms.added : V{}, weight != 0 ? terms.taken : V{}};
  return terms;
}

// One vector of features, for kRows rows against every column. With kSkipsZeros, a pair of weight 0 adds
// nothing even if its term is inf or NaN.
template <int kRows, bool kSkipsZeros, typename Term, typename T>
[[gnu::noinline]] void SumTile(const Term term, PairValues<T>& pairs, Buffers<T>& buffers, int64_t row,
                               int64_t columns, int64_t feature) {
  using V = Vector<T>;
  auto& [first, second] = buffers;
  V x[kRows], t[kRows], sums[kRows];
  CDIST_UNROLL
  for (int i = 0; i < kRows; ++i) {
    x[i] = Load(first.x[row + i] + feature), t[i] = Load(first.t[row + i] + feature), sums[i] = V{};
  }
  const auto bank = [&, &own = first](bool is_first) __attribute__((always_inline)) {
    CDIST_UNROLL
    for (int i = 0; i < kRows; ++i) {
      T* to = own.sums[row + i] + feature;
      Store(to, is_first ? sums[i] : Load(to) + sums[i]);
      sums[i] = V{};
    }
  };
  for (int64_t column = 0; column < columns; ++column) {
    if (column > 0 && column % kGradientChunk == 0) bank(column == kGradientChunk);
    const V other_x = Load(second.x[column] + feature), other_t = Load(second.t[column] + feature);
    V other_sums[2] = {Load(second.sums[column] + feature), V{}};  // Two, to halve the chain of additions.
    CDIST_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const V weight = Splat(pairs.weights[row + i][column]), y = Splat(pairs.y[row + i][column]);
      const auto [added, taken] = TermsOf<kSkipsZeros>(term, weight, x[i], other_x, y, t[i], other_t,
                                                       Splat(pairs.ty[row + i][column]));
      sums[i] = MulAdd(weight, added, sums[i]);
      other_sums[i % 2] = i == 1 ? weight * taken : MulAdd(weight, taken, other_sums[i % 2]);
    }
    Store(second.sums[column] + feature, kRows > 1 ? other_sums[0] + other_sums[1] : other_sums[0]);
  }
  bank(columns <= kGradientChunk);
}

template <bool kSkipsZeros, typename Term, typename T>
void SumSlab(const Term& term, PairValues<T>& values, Buffers<T>& buffers, int64_t rows, int64_t columns,
             int64_t features) {
  constexpr int kRows = Term::kTakesPowers   ? kTiles.general_rows
                        : Term::kHasTangents ? kTiles.hvp_rows
                                             : kTiles.gradient_rows;
  const FloatMode mode(term.denormals());
  for (int64_t feature = 0; feature < features; feature += kLanes<T>) {
    for (int64_t column = 0; column < columns; ++column)
      Store(buffers.second.sums[column] + feature, Vector<T>{});
    int64_t row = 0;
    for (; row + kRows <= rows; row += kRows)
      SumTile<kRows, kSkipsZeros>(term, values, buffers, row, columns, feature);
    for (; row + 2 <= rows; row += 2) SumTile<2, kSkipsZeros>(term, values, buffers, row, columns, feature);
    if (row < rows) SumTile<1, kSkipsZeros>(term, values, buffers, row, columns, feature);
  }
}

// The kernel for a PairList. Rows may repeat in a list, so each pair's terms get a row of the sums, which
// AddSlab then adds serially. Terms of differences are written only to the first side's sums.
template <typename Term, typename T>
[[gnu::noinline]] void WeighPairs(const Term term, PairValues<T>& pairs, Buffers<T>& buffers, int64_t count,
                                  int64_t features) {
  using V = Vector<T>;
  auto& [first, second] = buffers;
  const FloatMode mode(term.denormals());
  for (int64_t pair = 0; pair < count; ++pair) {
    const V weight = Splat(pairs.weights[0][pair]), y = Splat(pairs.y[0][pair]);
    for (int64_t feature = 0; feature < features; feature += kLanes<T>) {
      const auto at = [&](const auto& values) { return Load(values[pair] + feature); };
      const auto [added, taken] = TermsOf</*kSkipsZeros=*/true>(
          term, weight, at(first.x), at(second.x), y, at(first.t), at(second.t), Splat(pairs.ty[0][pair]));
      Store(first.sums[pair] + feature, weight * added);
      if constexpr (!Term::kIsOfDifferences) Store(second.sums[pair] + feature, weight * taken);
    }
  }
}

}  // namespace backward

// Adds one task's terms to the gradients. `term` is a Derivative, or a SecondDerivative, which reads `t`.
template <typename Term, typename T>
void AddTerms(const Term& term, const DistanceJob& job, const BackwardTask& task, PairValues<T>& values,
              InputArrays t = {}) {
  auto& buffers = Scratch<backward::Buffers<T>>();
  const Rows first = job.pairs.FirstRows(job.x1, task.block),
             second = job.pairs.SecondRows(job.x2, task.block);
  for (int64_t start = task.first_feature; start < task.end_feature; start += kMaxSlab) {
    const Slab slab{start, std::min(kMaxSlab, task.end_feature - start)};
    bool is_unsafe = false;
    const auto read = [&](const Rows& rows, auto& to) {
      backward::ReadSlab(rows, slab, to);
      is_unsafe = is_unsafe || (!Term::kIsAlwaysFinite && !first.is_paired &&
                                backward::HasUnsafeValues(to, rows.count, slab.count));
    };
    read(first, buffers.first.x);
    read(second, buffers.second.x);
    if constexpr (Term::kHasTangents) {
      read(first.In(t.first), buffers.first.t);
      read(second.In(t.second), buffers.second.t);
    }
    const auto sum =
        is_unsafe ? backward::SumSlab<!Term::kIsAlwaysFinite, Term, T> : backward::SumSlab<false, Term, T>;
    first.is_paired ? backward::WeighPairs(term, values, buffers, first.count, slab.count)
                    : sum(term, values, buffers, first.count, second.count, slab.count);
    Rows dx1 = first.In(task.dx.first), dx2 = second.In(task.dx.second);
    dx1.first -= task.start.x1, dx2.first -= task.start.x2;
    if (task.defers_second)
      dx2 = {task.dx.second, dx2.features, job.pairs.RunOf(task.block, 0).offset - task.start.y, dx2.count};
    backward::AddSlab(buffers.first.sums, values.unit, dx1, task.excess.first, slab);
    backward::AddSlab(first.is_paired && Term::kIsOfDifferences ? buffers.first.sums : buffers.second.sums,
                      -values.unit, dx2, task.excess.second, slab);
  }
}

}  // namespace cdist::CDIST_TARGET
