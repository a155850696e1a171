// Vectors of the target's native width, in GCC's and Clang's vector extensions.
//
// The build turns FMA contraction off, so every rounding is explicit, and no result depends on inlining.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/runtime/target.h"
#include "kernels/runtime/tuning.h"

#define CDIST_INLINE [[gnu::always_inline]] inline
// For loops over the vectors of a tile, which only stay in registers when fully unrolled.
#define CDIST_UNROLL _Pragma("GCC unroll 32")

// Each target has its own namespace, or the linker would keep one target's inline functions for all.
namespace cdist {
namespace CDIST_TARGET {}
using namespace CDIST_TARGET;
}  // namespace cdist

namespace cdist::CDIST_TARGET {

inline constexpr Target kTarget = Target::CDIST_TARGET;
inline constexpr TileSizes kTiles = kTileSizes[int(kTarget)];

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

template <typename T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

template <typename T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

template <typename T, int kCount = kLanes<T>>
using Vector = typename VectorOf<T, kCount>::Type;

template <typename V>
using Lane = std::decay_t<decltype(std::declval<V>()[0])>;

template <typename T>
using UnsignedOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// The bit patterns of a float vector, and the signed integers that comparing two of them gives.
template <typename V>
using Bits = Vector<UnsignedOf<Lane<V>>>;
template <typename V>
using Mask = decltype(std::declval<V>() < std::declval<V>());

template <typename T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <typename To, typename From>
CDIST_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <typename T>
CDIST_INLINE Vector<T> Load(const T* from) {
  Vector<T> vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <typename V>
CDIST_INLINE void Store(Lane<V>* to, V vector) {
  std::memcpy(to, &vector, sizeof vector);
}

// Subtracting zero, unlike adding it, preserves -0, so the compiler can drop the operation.
template <typename T>
CDIST_INLINE Vector<T> Splat(T value) {
  return value - Vector<T>{};
}

template <typename V>
CDIST_INLINE Bits<V> SignBit(V x) {
  return Bits<V>(x) & Bits<V>(Splat<Lane<V>>(-0.0));
}

template <typename V>
CDIST_INLINE V Abs(V x) {
  return V(Bits<V>(x) & ~Bits<V>(Splat<Lane<V>>(-0.0)));
}

// Negates `x` where `sign` is negative.
template <typename V>
CDIST_INLINE V TimesSign(V x, V sign) {
  return V(Bits<V>(x) ^ SignBit(sign));
}

// Both return `b` if either is NaN.
template <typename V>
CDIST_INLINE V Min(V a, V b) {
  return a < b ? a : b;
}
template <typename V>
CDIST_INLINE V Max(V a, V b) {
  return a > b ? a : b;
}

// MulAdd is a * b + c, fused on every target but the baseline. LaneBits (movemask) packs a mask's sign bits.
#if defined(__AVX512F__)
CDIST_INLINE Vector<float> MulAdd(Vector<float> a, Vector<float> b, Vector<float> c) {
  return _mm512_fmadd_ps(a, b, c);
}
CDIST_INLINE Vector<double> MulAdd(Vector<double> a, Vector<double> b, Vector<double> c) {
  return _mm512_fmadd_pd(a, b, c);
}
// Two Newton steps from an estimate give the same result as vsqrtps, in a quarter of the time.
CDIST_INLINE Vector<float> Sqrt(Vector<float> x) {
  constexpr int kKeepZeroAndInfinity = 0x00100100;  // A nibble for each class of x: 1 passes x through.
  const Vector<float> estimate = _mm512_rsqrt14_ps(x), rough = x * estimate, half = 0.5f * estimate;
  const Vector<float> error = MulAdd(-rough, half, Splat(0.5f)), root = MulAdd(rough, error, rough);
  const Vector<float> rounded = MulAdd(MulAdd(-root, root, x), MulAdd(half, error, half), root);
  return _mm512_fixupimm_ps(rounded, x, _mm512_set1_epi32(kKeepZeroAndInfinity), 0);
}
CDIST_INLINE Vector<double> Sqrt(Vector<double> x) { return _mm512_sqrt_pd(x); }
CDIST_INLINE unsigned LaneBits(Mask<Vector<float>> mask) { return _mm512_movepi32_mask(__m512i(mask)); }
CDIST_INLINE unsigned LaneBits(Mask<Vector<double>> mask) { return _mm512_movepi64_mask(__m512i(mask)); }
#elif defined(__AVX2__)
CDIST_INLINE Vector<float> MulAdd(Vector<float> a, Vector<float> b, Vector<float> c) {
  return _mm256_fmadd_ps(a, b, c);
}
CDIST_INLINE Vector<double> MulAdd(Vector<double> a, Vector<double> b, Vector<double> c) {
  return _mm256_fmadd_pd(a, b, c);
}
CDIST_INLINE Vector<float> Sqrt(Vector<float> x) { return _mm256_sqrt_ps(x); }
CDIST_INLINE Vector<double> Sqrt(Vector<double> x) { return _mm256_sqrt_pd(x); }
CDIST_INLINE unsigned LaneBits(Mask<Vector<float>> mask) { return _mm256_movemask_ps(__m256(mask)); }
CDIST_INLINE unsigned LaneBits(Mask<Vector<double>> mask) { return _mm256_movemask_pd(__m256d(mask)); }
#elif defined(__x86_64__)
template <typename V>
CDIST_INLINE V MulAdd(V a, V b, V c) {
  return a * b + c;
}
CDIST_INLINE Vector<float> Sqrt(Vector<float> x) { return _mm_sqrt_ps(x); }
CDIST_INLINE Vector<double> Sqrt(Vector<double> x) { return _mm_sqrt_pd(x); }
CDIST_INLINE unsigned LaneBits(Mask<Vector<float>> mask) { return _mm_movemask_ps(__m128(mask)); }
CDIST_INLINE unsigned LaneBits(Mask<Vector<double>> mask) { return _mm_movemask_pd(__m128d(mask)); }
#else
CDIST_INLINE Vector<float> MulAdd(Vector<float> a, Vector<float> b, Vector<float> c) {
  return vfmaq_f32(c, a, b);
}
CDIST_INLINE Vector<double> MulAdd(Vector<double> a, Vector<double> b, Vector<double> c) {
  return vfmaq_f64(c, a, b);
}
CDIST_INLINE Vector<float> Sqrt(Vector<float> x) { return vsqrtq_f32(x); }
CDIST_INLINE Vector<double> Sqrt(Vector<double> x) { return vsqrtq_f64(x); }
CDIST_INLINE unsigned LaneBits(Mask<Vector<float>> mask) {
  return vaddvq_u32(uint32x4_t(mask < 0) & uint32x4_t{1, 2, 4, 8});
}
CDIST_INLINE unsigned LaneBits(Mask<Vector<double>> mask) {
  return vaddvq_u64(uint64x2_t(mask < 0) & uint64x2_t{1, 2});
}
#endif

// LaneBits(a <= b), without GCC's round trip from a mask register through a vector.
template <typename V>
CDIST_INLINE unsigned LanesAtOrBelow(V a, V b) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<Lane<V>, float>) return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
  if constexpr (std::is_same_v<Lane<V>, double>) return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
  if constexpr (std::is_same_v<Lane<V>, int32_t>) return _mm512_cmple_epi32_mask(__m512i(a), __m512i(b));
#endif
  return LaneBits(a <= b);
}

// A non-temporal store to aligned memory. Other threads are only sure to see it after EndStreams.
template <typename V>
CDIST_INLINE void StoreNonTemporal(Lane<V>* to, V vector) {
#if defined(__AVX512F__)
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), __m512i(vector));
#elif defined(__AVX2__)
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to), __m256i(vector));
#elif defined(__x86_64__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), __m128i(vector));
#else
  Store(to, vector);  // Arm processors notice a stream by themselves.
#endif
}

CDIST_INLINE void EndStreams() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// Loads the first `count` elements, for any count, and zeros the other lanes. Reads no other memory.
template <typename T>
CDIST_INLINE Vector<T> LoadFirst(const T* from, int64_t count) {
  if (count >= kLanes<T>) return Load(from);
  Vector<T> vector = {};
#ifdef __AVX512F__
  if (count > 0) vector = Vector<T>(_mm512_maskz_loadu_epi32((1 << count * sizeof(T) / 4) - 1, from));
#else
  CDIST_UNROLL
  for (int lane = 0; lane < kLanes<T> - 1; ++lane) vector[lane] = lane < count ? from[lane] : 0;
#endif
  return vector;
}

// Widens one byte into each lane of a vector of T. GCC would widen them one by one.
template <typename T>
CDIST_INLINE Mask<Vector<T>> LoadBytes(const uint8_t* from) {
  using Wide = Mask<Vector<T>>;
#ifdef __AVX2__
  __m128i bytes = {};
  std::memcpy(&bytes, from, kLanes<T>);
#ifdef __AVX512F__
  return Wide(sizeof(T) == 4 ? _mm512_cvtepu8_epi32(bytes) : _mm512_cvtepu8_epi64(bytes));
#else
  return Wide(sizeof(T) == 4 ? _mm256_cvtepu8_epi32(bytes) : _mm256_cvtepu8_epi64(bytes));
#endif
#else
  Wide lanes = {};
  CDIST_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = from[lane];
  return lanes;
#endif
}

// Stores the first `count` lanes, which may be all. Writes no other memory.
template <typename V, typename T = Lane<V>>
CDIST_INLINE void StoreFirst(T* to, int64_t count, V vector) {
  if (count >= kLanes<T>) return Store(to, vector);
#ifdef __AVX512F__
  _mm512_mask_storeu_epi32(to, (1 << count * sizeof(T) / 4) - 1, __m512i(vector));
#else
  CDIST_UNROLL
  for (int lane = 0; lane < kLanes<T> - 1; ++lane) {
    if (lane < count) to[lane] = vector[lane];
  }
#endif
}

// Pairwise summation of kCount vectors, a power of two. Overwrites the terms.
template <typename V, int kCount>
CDIST_INLINE V SumPairwise(V (&terms)[kCount]) {
  CDIST_UNROLL
  for (int half = kCount / 2; half > 0; half /= 2) {
    CDIST_UNROLL
    for (int i = 0; i < half; ++i) terms[i] += terms[i + half];
  }
  return terms[0];
}

// Kahan summation, whose error does not grow with the count. `excess` is the compensation term.
template <typename V>
CDIST_INLINE void AddCompensated(V term, V& total, V& excess) {
  const V corrected = term - excess, before = total;
  total = before + corrected;
  excess = Abs(total) < kInfinity<Lane<V>> ? (total - before) - corrected : V{};
}

// Lane i of the result is lane kIndex[i] of `a` followed by `b`.
template <int... kIndex, typename V>
CDIST_INLINE V Shuffle(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kIndex...);
#else
  return __builtin_shuffle(a, b, Mask<V>{kIndex...});
#endif
}

template <int kStep, typename V, int... kLane>
CDIST_INLINE V FoldMin(V x, std::integer_sequence<int, kLane...> lanes) {
  if constexpr (kStep > 0) x = FoldMin<kStep / 2>(Min(x, Shuffle<(kLane ^ kStep)...>(x, x)), lanes);
  return x;
}

template <typename V, int kCount = kLanes<Lane<V>>>
CDIST_INLINE Lane<V> Lowest(V x) {
  return FoldMin<kCount / 2>(x, std::make_integer_sequence<int, kCount>())[0];
}

template <typename V>
CDIST_INLINE Lane<V> Highest(V x) {
  return -Lowest(-x);
}

template <typename Integers, int... kLane>
CDIST_INLINE Integers Numbered(std::integer_sequence<int, kLane...>) {
  return Integers{kLane...};
}

// 0, 1, 2 and so on, in integer lanes as wide as T.
template <typename T>
CDIST_INLINE Mask<Vector<T>> LaneNumbers() {
  return Numbered<Mask<Vector<T>>>(std::make_integer_sequence<int, kLanes<T>>());
}

// True in the first `count` lanes, which may be all.
template <typename T>
CDIST_INLINE Mask<Vector<T>> FirstLanes(int64_t count) {
  return LaneNumbers<T>() < Lane<Mask<Vector<T>>>(count);
}

template <int kStep, typename V, int... kLane>
CDIST_INLINE V FoldSum(V x, std::integer_sequence<int, kLane...> lanes) {
  if constexpr (kStep > 0) x = FoldSum<kStep / 2>(x + Shuffle<(kLane ^ kStep)...>(x, x), lanes);
  return x;
}

template <typename V, int kCount = kLanes<Lane<V>>>
CDIST_INLINE Lane<V> Total(V x) {
  return FoldSum<kCount / 2>(x, std::make_integer_sequence<int, kCount>())[0];
}

// Transposes a square of vectors, by swapping its off-diagonal blocks of side kSide, then those of half that.
template <int kSide, typename V, int kRows, int... kLane>
CDIST_INLINE void SwapBlocks(V (&rows)[kRows], std::integer_sequence<int, kLane...> lanes) {
  constexpr int kCount = sizeof...(kLane);
  CDIST_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if (row & kSide) continue;
    const V upper = rows[row], lower = rows[row + kSide];
    rows[row] = Shuffle<(kLane & kSide ? kCount + kLane - kSide : kLane)...>(upper, lower);
    rows[row + kSide] = Shuffle<(kLane & kSide ? kCount + kLane : kLane + kSide)...>(upper, lower);
  }
  if constexpr (kSide > 1) SwapBlocks<kSide / 2>(rows, lanes);
}

// With fewer rows than lanes, transposes each of the squares that lie side by side.
template <typename V, int kRows>
CDIST_INLINE void Transpose(V (&rows)[kRows]) {
  SwapBlocks<kRows / 2>(rows, std::make_integer_sequence<int, kLanes<Lane<V>>>());
}

template <int kSide, typename V, typename Join, int... kLane>
CDIST_INLINE V FoldRows(V* rows, Join join, std::integer_sequence<int, kLane...> lanes) {
  constexpr int kCount = sizeof...(kLane);
  CDIST_UNROLL
  for (int row = 0; row < kSide; ++row) {
    const V upper = rows[row], lower = rows[row + kSide];
    rows[row] = join(Shuffle<(kLane & kSide ? kCount + kLane : kLane)...>(upper, lower),
                     Shuffle<(kLane & kSide ? kCount + kLane - kSide : kLane + kSide)...>(upper, lower));
  }
  if constexpr (kSide > 1) return FoldRows<kSide / 2>(rows, join, lanes);
  return rows[0];
}

// Lane i of the result reduces the lanes of rows[i], in the same order for every i. Overwrites the rows.
template <typename V, typename Join>
CDIST_INLINE V JoinLanes(V* rows, Join join) {
  return FoldRows<kLanes<Lane<V>> / 2>(rows, join, std::make_integer_sequence<int, kLanes<Lane<V>>>());
}

template <typename V>
CDIST_INLINE V SumLanes(V* rows) {
  return JoinLanes(rows, [](V a, V b) __attribute__((always_inline)) { return a + b; });
}

}  // namespace cdist::CDIST_TARGET
