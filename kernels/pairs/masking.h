// Applies one query's row of a pair mask.
#pragma once

#include "kernels/simd/vector.h"

namespace cdist::CDIST_TARGET {

// Replaces the values whose flag is 0 with `left_out`. Reads and writes whole vectors.
template <typename T>
CDIST_INLINE void ReplaceWhereZero(const uint8_t* flags, int64_t count, T left_out, T* values) {
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    Store(values + i, LoadBytes<T>(flags + i) != 0 ? Load(values + i) : Splat(left_out));
  }
}

// Replaces values[i] with `left_out` where flags[indices[i]] is 0, for at most kMaxBlock values. The rest of
// the last vector may be replaced too.
template <typename T, typename Index>
void ApplyFlags(const uint8_t* flags, const Index* indices, int64_t count, bool are_consecutive, T left_out,
                T* values) {
  const int64_t in_place = are_consecutive ? count / kLanes<T> * kLanes<T> : 0;
  ReplaceWhereZero(flags + indices[0], in_place, left_out, values);
  uint8_t gathered[kMaxBlock + kLanes<T>];
  for (int64_t i = in_place; i < count; ++i) gathered[i] = flags[indices[i]];
  std::memset(gathered + count, 0, kLanes<T>);
  ReplaceWhereZero(gathered + in_place, count - in_place, left_out, values + in_place);
}

// Successive queries' flags lie too far apart for the hardware prefetcher.
CDIST_INLINE void PrefetchFlags(const uint8_t* first, int64_t count) {
  for (int64_t i = 0; i < count; i += 64) __builtin_prefetch(first + i, 0, 2);
  __builtin_prefetch(first + count - 1, 0, 2);
}

}  // namespace cdist::CDIST_TARGET
