// AVX-512's bfloat16 dot product, which takes two features in each lane.
#pragma once

#include "kernels/tiles/pack.h"

namespace cdist::CDIST_TARGET {

#ifdef __AVX512F__
// The instruction was measured to be faster only on AMD's processors.
inline bool UsesBFloat16Products() { return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"); }

// Equals two MulAdds that flush denormals, with the high halves first.
CDIST_INLINE Vector<float> AddBFloat16Products(Vector<float> sum, Vector<float> a, Vector<float> b) {
  // Assembly, so that one instruction does not need a target of its own.
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

// Packs a slab of bfloat16 rows two to a 32-bit word, typed as float. The earlier feature is the high half.
inline std::pair<Rows, Slab> TwoInEachWord(const Rows& rows, Slab slab, float* buffer) {
  const int64_t words = CeilDiv(slab.count, 2);
  for (int64_t row = 0; row < rows.count; ++row) {
    const uint16_t* from = rows.x.As<uint16_t>() + rows.Offset(row) + slab.first;
    for (int64_t word = 0; word < words; word += kLanes<float>) {
      const __mmask32 used = (uint64_t(1) << std::min<int64_t>(slab.count - 2 * word, 32)) - 1;
      const auto bits = Vector<uint32_t>(_mm512_maskz_loadu_epi16(used, from + 2 * word));
      Store(buffer + row * words + word, Vector<float>(bits << 16 | bits >> 16));
    }
  }
  return {{{buffer, DType::kFloat32}, words, 0, rows.count}, {0, words}};
}
#endif

}  // namespace cdist::CDIST_TARGET
