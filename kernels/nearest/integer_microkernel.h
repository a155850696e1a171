// The quantised filter's microkernel: scores of pairs, from exact integer products of quantised rows.
#pragma once

#include "kernels/nearest/quantise.h"

namespace cdist::CDIST_TARGET {

using Integers = Vector<int32_t>;

// Each lane of `a` and `b` holds two 16-bit integers. Adds both products to that lane of the sum.
template <bool kHasVnni>
CDIST_INLINE Integers AddShortProducts(Integers sum, Integers a, Integers b) {
#if defined(__AVX512F__)
  if constexpr (kHasVnni) {
    // Assembly, so that one instruction does not need a target of its own.
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
  sum += Integers(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
  sum += Integers(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__x86_64__)
  sum += Integers(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  sum = vmlal_s16(vmlal_s16(sum, vmovn_s32(a), vmovn_s32(b)), vshrn_n_s32(a, 16), vshrn_n_s32(b, 16));
#endif
  return sum;
}

// x86 multiplies signed bytes by unsigned ones, so x2's bytes are stored with an offset.
#ifdef __x86_64__
inline constexpr uint32_t kByteOffset = 128;
#else
inline constexpr uint32_t kByteOffset = 0;
#endif

// Older assemblers lack AVX-VNNI.
#if defined(__AVX2__) && !defined(__AVX512F__) && (__GNUC__ >= 11 || __clang_major__ >= 12)
#define CDIST_AVX_VNNI
#endif

bool HasByteProducts();

// Likewise for four 8-bit integers, with kByteOffset added to those of `b`. Requires HasByteProducts().
CDIST_INLINE Integers AddByteProducts(Integers sum, [[maybe_unused]] Integers a,
                                      [[maybe_unused]] Integers b) {
#if defined(__AVX512F__)
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
#elif defined(CDIST_AVX_VNNI)
  asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(b), "x"(a));
#elif defined(__aarch64__)
  asm volatile(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#endif
  return sum;
}

inline constexpr int kScoredQueries = kTiles.score.rows, kTileColumns = kTiles.score.panels * kPanelRows;

// One row of tiles: a few queries, and their scores against a block of x2. ScoreRule defines a score.
struct TileRow {
  const int32_t* words[kScoredQueries];
  int32_t corrections[kScoredQueries];
  float factors[kScoredQueries];
  alignas(64) float scores[kScoredQueries][kMaxScoredRows + 16], lowest[kScoredQueries][kPanelRows];
};

// `first` and `count` are multiples of kTileColumns.
void Score(const QuantisedRows& x2, int64_t first, int64_t count, TileRow& tile_row);

}  // namespace cdist::CDIST_TARGET
