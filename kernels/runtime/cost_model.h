// The cost model: which algorithm is fastest at given sizes. No choice changes a distance or a neighbour.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>

#include "kernels/runtime/tuning.h"

namespace cdist {

// A PairList packs both rows of every pair. A block has a fixed cost, and packs a whole vector of rows.
inline bool ListPays(int64_t pairs, int64_t features) {
  return pairs * (features + 8) <= 300 + 10 * features;
}

struct SearchSizes {
  int64_t queries, rows, features, k;
};

// A k-d tree needs enough queries to repay building it, and prunes less than half as well with each feature.
inline bool TreePays(const SearchSizes& sizes) {
  if (sizes.features == 0 || sizes.features > kMaxTreeFeatures || sizes.rows > kMaxIndexedRows) return false;
  if (sizes.queries < 128 || sizes.queries > kMaxIndexedRows) return false;
  if (sizes.rows < sizes.k * (sizes.k > kMaxInLanes ? 32 : 4)) return false;
  // Past 3 features the quantised filter competes, and a packet prunes well only if its queries are dense.
  const double growth = std::pow(3, std::max<int64_t>(sizes.features - 3, 0));
  return sizes.rows >= 32 * growth && sizes.queries >= 100 * growth;
}

// Brute force keeps no sorted list for a ball query, so a tree needs more rows to beat it.
inline bool TreePaysForBalls(const SearchSizes& sizes) {
  return TreePays({sizes.queries, sizes.rows / 4, sizes.features, 1}) && sizes.rows <= kMaxIndexedRows;
}

// softmin's tree also needs a temperature at which at most this fraction of the pairs is significant.
inline constexpr double kMaxSignificantFraction = 0.2;
inline bool TreeMayPayForSoftmin(const SearchSizes& sizes) {
  return sizes.queries * sizes.rows >= 1 << 22 &&
         TreePays({sizes.queries / 4, sizes.rows / 16, sizes.features, 1}) &&
         std::max(sizes.queries, sizes.rows) <= kMaxIndexedRows;
}

inline bool TreePaysForSampling(int64_t rows, int64_t features) {
  return features > 0 && rows <= kMaxIndexedRows && rows >= 64 * std::pow(5, features - 2) &&
         features <= kMaxTreeFeatures;
}

// Precomputing x2's lengths pays if each row will be on several shortlists, and they take a few megabytes.
inline bool FindingLengthsPays(const SearchSizes& sizes) {
  return sizes.queries * sizes.k >= 2 * sizes.rows && sizes.rows <= kMaxKnownLengths;
}

// The quantised filter needs enough queries to repay quantising x2, and enough rows to repay re-ranking.
inline bool QuantisingPays(const SearchSizes& sizes, bool in_8_bits) {
  if (sizes.features < (in_8_bits ? 16 : 4) || sizes.features > kMaxBoundedFeatures) return false;
  const double queries =
      in_8_bits ? 24 + 2048 / sizes.features : std::min<int64_t>(40 + 640 / sizes.features, 80);
  const double cold = FindingLengthsPays(sizes) ? 0 : sizes.features / 10;  // Re-ranked rows miss the cache.
  const double rows = (40 + cold) * (sizes.k + 5) * (sizes.features + 64) / (sizes.features + 8);
  return queries * sizes.rows + rows * sizes.queries < double(sizes.queries) * sizes.rows;
}

// With more candidates, the next algorithm is quicker than re-ranking. Many queries get less room each.
inline int64_t MaxCandidates(const SearchSizes& sizes, bool in_8_bits) {
  const int64_t room = in_8_bits ? std::clamp<int64_t>((1 << 19) / sizes.queries, 256, 1024) : 128;
  return sizes.k + std::min(sizes.k + room, 16 + sizes.rows / (in_8_bits ? 16 : 64));
}

// With so few queries, packing the rows of x2 would cost more than adding up lanes for each pair.
inline bool ScanPays(const SearchSizes& sizes) {
  return sizes.queries <= kMaxScanQueries &&
         sizes.features >= std::max(16 * std::min<int64_t>(sizes.queries, 4), 3 * sizes.queries) &&
         sizes.features <= kMaxBoundedFeatures;
}

enum Algorithm { kKdTree, kQuantised, kScan, kBruteForce };

// Which bounds the search's norm has, and what the processor can multiply.
struct Bounds {
  bool of_boxes, of_scores;  // of_scores covers the quantised filter and the lower-bound scan.
  bool has_byte_products;
};

inline Algorithm ChooseAlgorithm(const SearchSizes& sizes, Bounds bounds) {
  if (bounds.of_boxes && TreePays(sizes)) return kKdTree;
  const bool quantising_pays =
      QuantisingPays(sizes, false) || (bounds.has_byte_products && QuantisingPays(sizes, true));
  if (bounds.of_scores && sizes.rows <= kMaxIndexedRows && quantising_pays) return kQuantised;
  return bounds.of_scores && ScanPays(sizes) ? kScan : kBruteForce;
}

// For tests, which cannot otherwise see that an algorithm ran: the queries that the k-d tree and the
// quantised filter have answered in this process, and the rows that the lower-bound scan has served.
extern "C" [[gnu::visibility("default")]] std::atomic<int64_t> shortcut_counts[kBruteForce];

}  // namespace cdist
