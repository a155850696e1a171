// The screen's tile: scores of pairs, from exact products of their rounded rows.
#pragma once

#include "kernels/vector/search/rounding.h"

namespace cdist {
inline namespace CDIST_TARGET {

using Integers = Vector<int32_t>;

// Each lane of `a` and `b` holds two 16-bit integers. Adds both their products to that lane of the sum.
template <bool kHasVnni>
CDIST_INLINE Integers AddProducts(Integers sum, Integers a, Integers b) {
#if defined(__AVX512F__)
  if constexpr (kHasVnni) {
    // In assembly, so that one instruction does not need a target of its own.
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

inline constexpr int kStripRows = kTiles.screen.rows, kTileColumns = kTiles.screen.panels * kPanelRows;

// A few queries against a block of x2. ScreenRule says what a score is.
struct Strip {
  const int32_t* words[kStripRows];
  float factors[kStripRows];
  alignas(64) float scores[kStripRows][kScreenColumns], lowest[kStripRows][kPanelRows];
};

// `first` and `count` are multiples of kTileColumns.
void Score(const RoundedRows& x2, int64_t first, int64_t count, Strip& strip);

}  // namespace CDIST_TARGET
}  // namespace cdist
