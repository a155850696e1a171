#include "kernels/nearest/lower_bound_scan.h"

#include "kernels/nearest/rerank.h"

namespace cdist::CDIST_TARGET {
namespace {

// Lanes hold features here. Fills sums[query][first + i] for a tile of rows, and prefetches up to `last`.
template <int kQueries, typename V, int kWidth>
CDIST_INLINE void MultiplyTile(const V* queries, const V* rows, int64_t vectors, int first, V (*sums)[kWidth],
                               uintptr_t ahead, uintptr_t last) {
  constexpr int kRows = std::min(kWidth, 4), kCount = kQueries * kRows;
  V tile[kCount];
  CDIST_UNROLL
  for (int i = 0; i < kCount; ++i) tile[i] = V{};
  rows += first * vectors;
  for (int64_t j = 0; j < vectors; ++j) {
    __builtin_prefetch(reinterpret_cast<const char*>(std::min(ahead + j * kVectorBytes, last)), 0, 2);
    CDIST_UNROLL
    for (int i = 0; i < kCount; ++i)
      tile[i] = MulAdd(queries[i % kQueries * vectors + j], rows[i / kQueries * vectors + j], tile[i]);
  }
  CDIST_UNROLL
  for (int i = 0; i < kCount; ++i) sums[i % kQueries][first + i / kQueries] = tile[i];
}

}  // namespace

template <typename T>
LowerBoundScan<T>::LowerBoundScan(const Search& search, const Band& band)
    : search_(search),
      band_(band),
      vectors_(CeilDiv(band.queries.features, kLanes<T>)),
      centre_(vectors_, V{}),
      queries_(RoundUp(band.queries.count, kLanes<T>) * vectors_),
      rows_(kLanes<T> * vectors_),
      query_squares_(RoundUp(band.queries.count, kLanes<T>)),
      converted_(band.queries.features) {
  const bool centres = WithNorm(search.job.metric, [&](auto norm) {
    if constexpr (decltype(norm)::kHasSearchBounds) return norm.CentresScan(search.job);
    return false;
  });
  if (centres)
    ReadFloats(band.queries.x, band.queries.Offset(0), band.queries.features,
               reinterpret_cast<T*>(centre_.data()));
  V unused;
  for (int64_t first = 0; first < band.queries.count; first += kLanes<T>)
    Store(&query_squares_[first],
          Stage(band.queries.Slice(first, kLanes<T>), &queries_[first * vectors_], &unused));
}

// Copies a vector of rows less the centre, and returns their squared lengths. Spare lanes repeat the last
// row. This pass waits for memory, so the products with the first query come free.
template <typename T>
Vector<T> LowerBoundScan<T>::Stage(const Rows& rows, V* to, V* first_products) {
  const int64_t features = rows.features, whole = features / kLanes<T>, vectors = vectors_;
  const V *const centre = centre_.data(), *const query = queries_.data();
  V squares[kLanes<T>], products[kLanes<T>];
  for (int lane = 0; lane < kLanes<T>; ++lane, to += vectors) {
    const int64_t offset = rows.Offset(std::min<int64_t>(lane, rows.count - 1));
    if (rows.x.dtype != kDTypeOf<T>) ReadFloats(rows.x, offset, features, converted_.data());
    const T* const row = rows.x.dtype == kDTypeOf<T> ? rows.x.As<T>() + offset : converted_.data();
    V square[2] = {}, product[2] = {};
    const auto add = [&](int64_t i, V x, int half) __attribute__((always_inline)) {
      to[i] = x -= centre[i];
      square[half] = MulAdd(x, x, square[half]), product[half] = MulAdd(x, query[i], product[half]);
    };
    int64_t i = 0;
    for (; i + 2 <= whole; i += 2) {
      CDIST_UNROLL
      for (int line = 0; line < 2 * kVectorBytes; line += 64) PrefetchAhead(row + i * kLanes<T>, 4096 + line);
      add(i, Load(row + i * kLanes<T>), 0), add(i + 1, Load(row + (i + 1) * kLanes<T>), 1);
    }
    for (; i < vectors; ++i) add(i, LoadFirst(row + i * kLanes<T>, features - i * kLanes<T>), 0);
    squares[lane] = square[0] + square[1], products[lane] = product[0] + product[1];
  }
  *first_products = SumLanes(products);
  return SumLanes(squares);
}

// Writes each later query's products with the staged rows, while the next rows arrive from `ahead`.
template <typename T>
void LowerBoundScan<T>::Multiply(const char* ahead, V* products) const {
  uintptr_t next = uintptr_t(ahead);
  const uintptr_t last = next + kLanes<T> * band_.queries.features * Info(search_.job.x2.dtype).size;
  int64_t query = 1;
  const auto multiply = [&](auto height) {
    for (; query + height <= band_.queries.count; query += height) {
      V sums[height][kLanes<T>];
      for (int first = 0; first < kLanes<T>; first += 4, next += vectors_ * kVectorBytes)
        MultiplyTile<height>(&queries_[query * vectors_], rows_.data(), vectors_, first, sums, next, last);
      for (int i = 0; i < height; ++i) products[query + i] = SumLanes(sums[i]);
    }
  };
  multiply(std::integral_constant<int, 3>()), multiply(std::integral_constant<int, 1>());
}

template <typename T>
bool LowerBoundScan<T>::Push(const int64_t* indices, int64_t count, TopK<T>& found) {
  using Limits = std::numeric_limits<T>;
  const DistanceJob& job = search_.job;
  const int64_t queries = band_.queries.count, features = job.pairs.features;
  const RowMask query_mask = search_.filter.Queries(band_.origin);
  T limits[kMaxScanQueries];
  for (int64_t query = 0; query < queries; ++query) limits[query] = found.Limit(query);
  uint64_t passed[kMaxScanQueries][kMaxBlock / 64] = {};
  int64_t candidates = 0;
  WithNorm(job.metric, [&](auto norm) {
    if constexpr (decltype(norm)::kHasSearchBounds) {
      const T relative = (vectors_ + 16) * Limits::epsilon(), absolute = features * Limits::min();
      for (int64_t first = 0; first < count; first += kLanes<T>) {
        const Rows rows{job.x2, features, band_.origin.x2, std::min<int64_t>(kLanes<T>, count - first),
                        indices + first};
        // A narrower type's denormals are ordinary numbers in T.
        const FloatMode mode(job.x2.dtype == kDTypeOf<T> ? Denormals::kMayFlush : Denormals::kKeep);
        V products[kMaxScanQueries];
        const V squares = Stage(rows, rows_.data(), products);
        const int64_t end = rows.Offset(rows.count - 1) + features;
        if (queries > 1) Multiply(job.x2.As<char>() + end * Info(job.x2.dtype).size, products);
        for (int64_t query = 0; query < queries; ++query) {
          const V bounds = norm.template LowerBounds<T>(
              job, {products[query], squares, query_squares_[query], relative, absolute});
          const auto is_pruned =
              (bounds > limits[query]) & (squares + query_squares_[query] < Limits::max() / 4);
          passed[query][first / 64] |= uint64_t(~LaneBits(is_pruned) & ((1u << rows.count) - 1))
                                       << first % 64;
        }
      }
    }
  });
  for (int64_t query = 0; query < queries; ++query) {
    for (uint64_t& bits : passed[query])
      candidates += __builtin_popcountll(bits *= query_mask.Keeps(band_.RowInEntry(query)));
  }
  if (candidates > count * (queries + 8) / 16) return false;

  const KnownLengths<T> unknown;
  Reranker<T> reranker(search_, band_, unknown, found);
  for (int64_t query = 0; query < queries; ++query) {
    const uint8_t* const flags = search_.filter.PairsOf(band_.origin, band_.RowInEntry(query));
    for (int64_t first = 0; first < count; first += 64) {
      for (uint64_t bits = passed[query][first / 64]; bits != 0; bits &= bits - 1) {
        const int64_t row = indices[first + __builtin_ctzll(bits)];
        if (!search_.filter.IsPerPair() || flags[row] != 0) reranker.Add(query, row);
      }
    }
  }
  reranker.Flush();
  return true;
}

template class LowerBoundScan<float>;
template class LowerBoundScan<double>;

}  // namespace cdist::CDIST_TARGET
