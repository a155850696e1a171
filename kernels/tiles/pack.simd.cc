#include "kernels/tiles/pack.h"

#include "kernels/simd/power.h"

namespace cdist::CDIST_TARGET {
namespace {

#ifdef __AVX2__
// Packs the features from `feature` to `end`, four at a time, and returns `end`.
CDIST_INLINE int64_t PackQuads(const float* const* sources, int64_t feature, int64_t end, float* panel) {
  for (; feature < end; feature += 4) {
    const Vector<int32_t, 4> is_used = Vector<int32_t, 4>{0, 1, 2, 3} < int32_t(end - feature);
    const auto quad = [&](int row) { return _mm_maskload_ps(sources[row] + feature, __m128i(is_used)); };
    const auto octet = [&](int row) { return _mm256_set_m128(quad(row + 4), quad(row)); };
    Vector<float> rows[4];
    CDIST_UNROLL
    for (int row = 0; row < 4; ++row) {
#ifdef __AVX512F__
      rows[row] = _mm512_insertf32x8(_mm512_castps256_ps512(octet(row)), octet(row + 8), 1);
#else
      rows[row] = octet(row);
#endif
    }
    Transpose(rows);
    CDIST_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (feature + i < end) Store(panel + (feature + i) * kLanes<float>, rows[i]);
    }
  }
  return end;
}
#endif

}  // namespace

template <typename T>
void Scale(T* values, int64_t count, int shift) {
  // Adds to the exponent, because multiplying a denormal is slow.
  using V = Vector<T>;
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const V x = Load(values + i), magnitude = Abs(x);
    const Decomposed<V> decomposed = Decompose(magnitude);
    const V exponent = Min(Max(decomposed.exponent + T(shift), Splat<T>(-kBias<T>)), Splat<T>(kBias<T>));
    const V scaled = TimesSign(decomposed.mantissa * PowerOfTwo(exponent), x);
    Store(values + i, IsPositiveFinite(magnitude) ? scaled : x);
  }
}

template <typename T>
Matrix<const T> Stage(const Rows& rows, Slab slab, T* buffer) {
  if ((rows.picks == nullptr || rows.count == 1) && rows.x.dtype == kDTypeOf<T> && rows.shift == 0) {
    return {rows.x.As<T>() + rows.Offset(0) + slab.first, rows.features};
  }
  if (rows.picks == nullptr && slab.count == rows.features) {
    ReadFloats(rows.x, rows.Offset(0), rows.count * slab.count, buffer);
  } else {
    for (int64_t row = 0; row < rows.count; ++row) {
      ReadFloats(rows.x, rows.Offset(row) + slab.first, slab.count, buffer + row * slab.count);
    }
  }
  if (rows.shift != 0) Scale(buffer, rows.count * slab.count, rows.shift);
  return {buffer, slab.count};
}

template <typename T>
void PackPanels(const Rows& rows, Slab slab, T* panels) {
  constexpr int kWidth = kLanes<T>;
  alignas(kVectorBytes) T buffer[kWidth * kMaxSlab];
  for (int64_t row = 0; row < rows.count; row += kWidth) {
    const T* sources[kWidth];
    StageLanes(rows.Slice(row, kWidth), slab, buffer, sources);
    if (slab.count < kWidth && (rows.picks == nullptr || rows.is_paired)) {
      // Thin batches read each short row once, so without a prefetch every row waits for memory.
      PrefetchAhead(sources[0]), PrefetchAhead(sources[kWidth / 2]);
    }
    T* panel = panels + row * slab.count;
    int64_t feature = 0;
    for (; feature + kWidth <= slab.count; feature += kWidth) {
      Vector<T> square[kWidth];
      CDIST_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) square[lane] = Load(sources[lane] + feature);
      Transpose(square);
      CDIST_UNROLL
      for (int i = 0; i < kWidth; ++i) Store(panel + (feature + i) * kWidth, square[i]);
    }
#ifdef __AVX2__
    if constexpr (std::is_same_v<T, float>) feature = PackQuads(sources, feature, slab.count, panel);
#endif
    for (; feature < slab.count; ++feature) {
      CDIST_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) {
        panel[feature * kWidth + lane] = sources[lane][feature];
      }
    }
  }
}

template <typename T>
bool AreFinite(const Rows& rows) {
  alignas(kVectorBytes) T values[kMaxChunk + kLanes<T>];
  Vector<T> zeros = {};  // x - x is 0, or NaN if x is not finite.
  for (int64_t first = 0, size = rows.count * rows.features; first < size; first += kMaxChunk) {
    const int64_t count = std::min(kMaxChunk, size - first);
    ReadFloats(rows.x, rows.Offset(0) + first, count, values);
    Store(values + count, Vector<T>{});
    for (int64_t i = 0; i < count; i += kLanes<T>) zeros += Load(values + i) - Load(values + i);
  }
  return LaneBits(zeros != zeros) == 0;
}

template bool AreFinite<float>(const Rows&);
template bool AreFinite<double>(const Rows&);
template void Scale(float*, int64_t, int);
template void Scale(double*, int64_t, int);
template Matrix<const float> Stage(const Rows&, Slab, float*);
template Matrix<const double> Stage(const Rows&, Slab, double*);
template void PackPanels(const Rows&, Slab, float*);
template void PackPanels(const Rows&, Slab, double*);

}  // namespace cdist::CDIST_TARGET
