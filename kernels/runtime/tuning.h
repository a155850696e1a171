// Every block and tile size. Those marked "bits" change the rounding of results, and the rest only speed.
#pragma once

#include <cstdint>

namespace cdist {

// Forward blocks.
inline constexpr int64_t kMaxBlock = 256;           // The most rows, and the most columns.
inline constexpr int64_t kRowUnit = 8;              // Block heights are multiples, to fill whole tiles.
inline constexpr int64_t kColumnUnit = 32;          // Likewise for widths.
inline constexpr int64_t kFewFeatures = 32;         // With fewer, writing the output dominates.
inline constexpr int64_t kStreamedBytes = 4 << 20;  // A larger output does not stay in cache.
inline constexpr int64_t kMaxListed = 128;          // Pairs in a list (bits of the derivatives).

// Sums over features (bits).
inline constexpr int64_t kMaxSlab = 128;            // Features packed at a time, and the longest plain sum.
inline constexpr int64_t kProductChunk = 32;        // The longest plain sum of products, which may cancel.
inline constexpr int64_t kPlainProductSlabs = 8;    // A sum over more slabs of products is compensated.
inline constexpr int64_t kNearSlab = 256;           // Features of a near pair that are summed at a time.
inline constexpr int64_t kPowerChunk = 16;          // The longest plain sum of general powers.
inline constexpr int64_t kTabledChunk = 32;         // Likewise of tabled powers.
inline constexpr int64_t kMinProductFeatures = 32;  // With fewer, the matrix product saves too little.

// Backward blocks (bits of the derivatives).
inline constexpr int64_t kMaxTaskColumns = 128;     // A vector for each column fits in the L1 cache.
inline constexpr int64_t kGradientChunk = 32;       // The longest plain sum over columns.
inline constexpr int64_t kFeatureUnit = 32;         // Threads split the features at multiples of this.
inline constexpr int64_t kMaxPlainAdditions = 16;   // More blocks' sums than this are compensated.
inline constexpr int64_t kMaxPartitions = 64;       // Enough tasks for any number of threads.
inline constexpr int64_t kSpareElements = 2 << 20;  // Private copies of a gradient may always be this large.
inline constexpr int64_t kMinDeferredPairs = 8192;  // Fewer picks are not worth sharing between threads.
inline constexpr int kJvpThreads = 8;               // A JVP's blocks are sized for this many on any machine.

// Row reductions.
inline constexpr int64_t kBandValues = 1 << 16;  // The most state of one band, to stay in cache.
inline constexpr int64_t kFixedTasks = 32;       // Tasks for few queries, on any machine (bits of softmin).
inline constexpr int64_t kSkippingBand = 64;     // Queries that skip the same rows (bits of softmin).

// Searches.
inline constexpr int64_t kMaxInList = 33;  // A larger k takes a reservoir instead of a sorted list.
inline constexpr int64_t kMaxIndexedRows = INT32_MAX;  // The quantised filter and the tree index in 32 bits.
inline constexpr int64_t kMaxKnownLengths = 1 << 18;
inline constexpr int64_t kSmallEntryValues = 1 << 18;  // Smaller batch entries are searched side by side.
inline constexpr int64_t kMaxTreeFeatures = 12;
inline constexpr int kMaxCodeBits = 12;   // Levels of a tree that one counting sort orders.
inline constexpr int64_t kLeafRows = 32;  // The most rows in a leaf, for searches.
inline constexpr int64_t kSampledLeafRows = 128;
inline constexpr int64_t kMaxInLanes = 100;              // In a k-d tree, a larger k takes reservoirs.
inline constexpr int64_t kMaxGathered = 2048;            // Rows that a packet of ball queries buffers.
inline constexpr int64_t kMaxScoredRows = 1024;          // The most rows of x2 that are scored as one block.
inline constexpr int64_t kScoredBlockBytes = 320 << 10;  // Such a block fits in the L2 cache.
inline constexpr int64_t kMaxScoredBand = 192;           // The most queries in a task.
inline constexpr int64_t kSegmentBytes = 8 << 20;        // Quantised rows of x2 that are held at a time.
inline constexpr int64_t kQueryStateBytes = 8 << 20;     // Queries' state that is kept between segments.
inline constexpr int64_t kMaxScanQueries = 48;           // The most queries of a lower-bound scan.
inline constexpr int64_t kMaxCopiedBank = 1 << 19;  // Values of x2 that a cosine search normalises at once.
inline constexpr int64_t kMaxBoundedFeatures = 16384;

// Elementwise operators.
inline constexpr int64_t kMaxChunk = 512;

// A forward tile keeps `rows` x `panels` vectors of sums in registers.
struct Tile {
  int rows, panels;
};
inline constexpr int kMaxTileRows = 8;
inline constexpr int kPanelsOfOneRow = 4;

struct TileSizes {
  Tile difference, product, simple_power, general_power, jvp, general_jvp, score;
  // A backward tile keeps one vector of features, and one of sums, for this many rows.
  int gradient_rows, hvp_rows, general_rows;
};

// One row for each Target, in its order.
// clang-format off
inline constexpr TileSizes kTileSizes[] = {
    // difference  product  simple  general  jvp      general  score     gradient  hvp        general
#ifdef __x86_64__
    {{4, 2},       {6, 2},  {4, 1}, {2, 1},  {2, 2},  {2, 1},  {4, 2},   5,        3,         2},  // baseline, 16 registers
    {{4, 2},       {6, 2},  {4, 1}, {2, 1},  {2, 2},  {2, 1},  {6, 2},   5,        3,         2},  // avx2, 16
    {{6, 4},       {6, 4},  {8, 1}, {4, 1},  {4, 4},  {4, 1},  {6, 4},   12,       8,         2},  // avx512, 32
#else
    {{6, 4},       {6, 4},  {8, 1}, {4, 1},  {4, 4},  {4, 1},  {6, 2},   12,       8,         2},  // neon, 32
#endif
};
// clang-format on

}  // namespace cdist
