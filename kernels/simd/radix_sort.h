// An LSD radix sort, which puts rows that a tree has found back in index order without branching on them.
#pragma once

#include <algorithm>
#include <numeric>

#include "base/tensor.h"

namespace cdist::CDIST_TARGET {

// Sorts by the index below `limit` that each word holds from `first_bit` up. Returns `words` or `spare`.
template <typename Word>
const Word* RadixSort(Word* words, int64_t count, int first_bit, int64_t limit, Word* spare) {
  const int most_digit_bits = count < 1024 ? 8 : 11,
            bits = 64 - __builtin_clzll(std::max<int64_t>(limit - 1, 1));
  const int width = CeilDiv(bits, CeilDiv(bits, most_digit_bits));
  const uint32_t digits = 1 << width;
  for (int shift = first_bit; shift < first_bit + bits; shift += width, std::swap(words, spare)) {
    uint32_t next[1 << 11];
    std::fill_n(next, digits, 0);
    for (int64_t i = 0; i < count; ++i) ++next[words[i] >> shift & (digits - 1)];
    std::exclusive_scan(next, next + digits, next, 0u);
    for (int64_t i = 0; i < count; ++i) spare[next[words[i] >> shift & (digits - 1)]++] = words[i];
  }
  return words;
}

}  // namespace cdist::CDIST_TARGET
