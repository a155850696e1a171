// Which way of doing a job pays at its sizes. None changes a result. docs/design.md describes the searches.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>

#include "kernels/runtime/tuning.h"

namespace cdist {

// A list packs both rows of every pair. A block has a fixed cost, and packs a whole vector of rows.
inline bool ListPays(int64_t pairs, int64_t features) {
  return pairs * (features + 8) <= 300 + 10 * features;
}

struct SearchSizes {
  int64_t queries, rows, features, k;
};

// It needs enough queries to repay ordering x2. What a query meets more than doubles with each feature.
inline bool TreePays(const SearchSizes& sizes) {
  if (sizes.features == 0 || sizes.features > kMostTreeFeatures || sizes.rows > kMostIndexedRows)
    return false;
  if (sizes.queries < 128 || sizes.queries > kMostIndexedRows) return false;
  if (sizes.rows < sizes.k * (sizes.k > kMostInLanes ? 32 : 4)) return false;
  // With more features the screen is a rival, and queries share a walk only if they lie densely too.
  const double growth = std::pow(3, std::max<int64_t>(sizes.features - 3, 0));
  return sizes.rows >= 32 * growth && sizes.queries >= 100 * growth;
}

// Without one, a ball has no list to keep sorted, so it takes more rows to repay a tree.
inline bool TreePaysForBalls(const SearchSizes& sizes) {
  return TreePays({sizes.queries, sizes.rows / 4, sizes.features, 1}) && sizes.rows <= kMostIndexedRows;
}

// It also takes a temperature at which no more than this share of the pairs adds anything.
inline constexpr double kMostWeightyShare = 0.2;
inline bool TreeMayPayForSoftmin(const SearchSizes& sizes) {
  return sizes.queries * sizes.rows >= 1 << 22 &&
         TreePays({sizes.queries / 4, sizes.rows / 16, sizes.features, 1}) &&
         std::max(sizes.queries, sizes.rows) <= kMostIndexedRows;
}

inline bool TreePaysForSampling(int64_t rows, int64_t features) {
  return features > 0 && rows <= kMostIndexedRows && rows >= 64 * std::pow(5, features - 2) &&
         features <= kMostTreeFeatures;
}

// Of x2's rows beforehand: if each will be on several shortlists, and they take only a few megabytes.
inline bool FindingLengthsPays(const SearchSizes& sizes) {
  return sizes.queries * sizes.k >= 2 * sizes.rows && sizes.rows <= kMostKnownLengths;
}

// It needs enough queries to repay rounding x2, and enough of x2 to repay each query's shortlist.
inline bool ScreenPays(const SearchSizes& sizes, bool in_bytes) {
  if (sizes.features < (in_bytes ? 16 : 4) || sizes.features > kMostScreenedFeatures) return false;
  const double queries = in_bytes ? 24 + 2048 / sizes.features : 80;
  const double cold = FindingLengthsPays(sizes) ? 0 : sizes.features / 10;  // A long row comes from memory.
  const double rows = (40 + cold) * (sizes.k + 5) * (sizes.features + 64) / (sizes.features + 8);
  return queries * sizes.rows + rows * sizes.queries < double(sizes.queries) * sizes.rows;
}

// Past this many rows, the next way is quicker than measuring them one by one. Many queries get less room.
inline int64_t MostInDoubt(const SearchSizes& sizes, bool in_bytes) {
  const int64_t room = in_bytes ? std::clamp<int64_t>((1 << 19) / sizes.queries, 256, 1024) : 128;
  return sizes.k + std::min(sizes.k + room, 16 + sizes.rows / (in_bytes ? 16 : 64));
}

// With so few queries, nothing would repay packing a row.
inline bool GlancePays(const SearchSizes& sizes) {
  return sizes.queries <= kMostGlancing && sizes.features >= 16 * sizes.queries &&
         sizes.features <= kMostScreenedFeatures;
}

enum Way { kTree, kScreen, kGlance, kEveryPair };

// The ways that a search has the bounds for.
struct Bounds {
  bool of_boxes, of_screen;  // A norm that has a screen has a glance too.
  bool has_byte_products;
};

inline Way ChooseWay(const SearchSizes& sizes, Bounds bounds) {
  if (bounds.of_boxes && TreePays(sizes)) return kTree;
  const bool screen_pays = ScreenPays(sizes, false) || (bounds.has_byte_products && ScreenPays(sizes, true));
  if (bounds.of_screen && sizes.rows <= kMostIndexedRows && screen_pays) return kScreen;
  return bounds.of_screen && GlancePays(sizes) ? kGlance : kEveryPair;
}

// What each way has achieved in this process: the queries that the tree and the screen answered, and the rows
// that a glance ruled out. Nothing else could show a test that one was really taken.
extern "C" [[gnu::visibility("default")]] std::atomic<int64_t> shortcut_counts[kEveryPair];

}  // namespace cdist
