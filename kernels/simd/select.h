// Selection by bisection and counting, which vectorises and has no bad input order.
#pragma once

#include <array>

#include "kernels/simd/vector.h"

namespace cdist::CDIST_TARGET {

// A *key* is an integer that sorts as its float does, with NaN last. A non-negative float's key is its bits.
template <typename T>
using KeyOf = Lane<Mask<Vector<T>>>;

// Maps the bits of a float, or of a vector, to the key, and also back. Both zeros get the key 0.
template <typename Key, typename Bits>
CDIST_INLINE Bits FlipNegative(Bits bits) {
  return bits < 0 ? std::numeric_limits<Key>::min() - (bits | std::numeric_limits<Key>::min()) : bits;
}

template <typename T>
CDIST_INLINE KeyOf<T> ToKey(T value) {
  return FlipNegative<KeyOf<T>>(BitCast<KeyOf<T>>(value));
}

template <typename T>
CDIST_INLINE T FromKey(KeyOf<T> key) {
  return BitCast<T>(FlipNegative<KeyOf<T>>(key));
}

template <typename Key>
inline constexpr Key kNoKey = std::numeric_limits<Key>::max();

// A bit for each of the first `count` values (at most 64) that is <= `limit`. Reads whole vectors.
template <typename T>
CDIST_INLINE uint64_t LanesAtOrBelow(const T* values, int64_t count, T limit) {
  uint64_t lanes = 0;
  for (int64_t i = 0; i < count; i += kLanes<T>)
    lanes |= uint64_t(LanesAtOrBelow(Load(values + i), Splat(limit))) << i;
  return lanes & UINT64_MAX >> (64 - count);
}

// Compress: moves the lanes whose bits are set to the front, in order. The other lanes are unspecified.
CDIST_INLINE Vector<int32_t> Compress(Vector<int32_t> x, unsigned chosen) {
#if defined(__AVX512F__)
  return Vector<int32_t>(_mm512_mask_compress_epi32(__m512i(x), chosen, __m512i(x)));
#elif defined(__AVX2__)
  static constexpr auto kSources = [] {  // Three bits for each lane.
    std::array<int32_t, 256> sources = {};
    for (int bits = 1; bits < 256; ++bits)
      sources[bits] = sources[bits & (bits - 1)] << 3 | __builtin_ctz(bits);
    return sources;
  }();
  const Vector<int32_t> sources = Splat(kSources[chosen]) >> 3 * LaneNumbers<float>();
  return Vector<int32_t>(_mm256_permutevar8x32_epi32(__m256i(x), __m256i(sources)));
#else
  int32_t lanes[kLanes<float>] = {};
  for (int lane = 0, next = 0; lane < kLanes<float>; next += chosen >> lane++ & 1) lanes[next] = x[lane];
  return Load(lanes);
#endif
}

template <typename Key>
struct Rank {
  Key key;
  int64_t count;  // How many keys are <= `key`.
};

// Finds a threshold with `fewest` to `most` keys at or below it. If ties rule that out, the count is the
// smallest possible above `most`. Overwrites one vector after the last key.
template <typename Key>
Rank<Key> FindRank(Key* keys, int64_t count, int64_t fewest, int64_t most) {
  using V = Vector<Key>;
  Store(keys + count, Splat(keys[0]));
  V lowest = Load(keys), highest = lowest;
  for (int64_t i = kLanes<Key>; i < count; i += kLanes<Key>) {
    lowest = Min(Load(keys + i), lowest), highest = Max(Load(keys + i), highest);
  }
  Store(keys + count, Splat(kNoKey<Key>));
  Key low = Lowest(lowest);
  Rank<Key> high{Key(~Lowest(~highest)), count};
  if (most == 1) high.key = low + (low < high.key);  // The minimum then takes only one count.
  while (low < high.key && high.count > most) {
    const Key middle = (low & high.key) + ((low ^ high.key) >> 1);
    int64_t rank = 0;
    for (int64_t i = 0; i < count; i += kLanes<Key>) {
      rank += __builtin_popcount(LanesAtOrBelow(Load(keys + i), Splat(middle)));
    }
    const bool is_enough = rank >= fewest;
    low = is_enough ? low : middle + 1;
    high = is_enough ? Rank<Key>{middle, rank} : high;
  }
  return high;
}

}  // namespace cdist::CDIST_TARGET
