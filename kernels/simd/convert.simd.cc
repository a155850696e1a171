#include "kernels/simd/convert.h"

#include <cmath>

#include "kernels/simd/scalars.h"

namespace cdist {
namespace CDIST_TARGET {
namespace {

constexpr int kCount = kLanes<float>;
using Floats = Vector<float>;
using Words = Vector<uint32_t>;
using Halves = Vector<uint16_t, kCount>;

CDIST_INLINE Floats FromBFloat16(Halves x) { return Floats(__builtin_convertvector(x, Words) << 16); }

CDIST_INLINE Halves ToBFloat16(Floats x) {
  const Words bits = Words(x), rounded = bits + 0x7fff + (bits >> 16 & 1);
  return __builtin_convertvector((x == x ? rounded : bits | 0x400000) >> 16, Halves);
}

#if defined(__AVX512F__)
CDIST_INLINE Floats FromFloat16(Halves x) { return _mm512_cvtph_ps(__m256i(x)); }
CDIST_INLINE Halves ToFloat16(Floats x) { return Halves(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
#elif defined(__F16C__)
CDIST_INLINE Floats FromFloat16(Halves x) { return _mm256_cvtph_ps(__m128i(x)); }
CDIST_INLINE Halves ToFloat16(Floats x) { return Halves(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
#elif defined(__aarch64__)
CDIST_INLINE Floats FromFloat16(Halves x) { return vcvt_f32_f16(float16x4_t(x)); }
CDIST_INLINE Halves ToFloat16(Floats x) { return Halves(vcvt_f16_f32(x)); }
#else
constexpr uint32_t kRebias = (127 - 15) << 23;

// In [0.5, 1) a float's last place is that of a denormal float16, so adding 0.5 lines the two up.
CDIST_INLINE Floats FromFloat16(Halves x) {
  const Words bits = __builtin_convertvector(x, Words), magnitude = bits & 0x7fff;
  const Words denormal = Words(Floats(magnitude | Words(Splat(0.5f))) - 0.5f);
  const Words normal = (magnitude << 13) + kRebias;
  return Floats((magnitude < 0x400    ? denormal
                 : magnitude < 0x7c00 ? normal
                                      : normal + kRebias) |
                (bits ^ magnitude) << 16);
}

CDIST_INLINE Halves ToFloat16(Floats x) {
  const Floats magnitude = Abs(x);
  const Words bits = Words(magnitude), denormal = Words(magnitude + 0.5f) & 0x7ff;
  const Words normal = (bits - kRebias + 0xfff + (bits >> 13 & 1)) >> 13;
  const Words special = x == x ? Splat(0x7c00u) : Splat(0x7e00u);
  return __builtin_convertvector((magnitude < 0x1p-14f  ? denormal
                                  : magnitude < 0x1p16f ? normal
                                                        : special) |
                                     SignBit(x) >> 16,
                                 Halves);
}
#endif

// Rounding to odd: truncates, and sets the last bit if inexact. Rounding the result again to a half type then
// equals rounding x once.
float RoundToOdd(double x) {
  const float nearest = float(x);
  return BitCast<float>((BitCast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(x))) | (nearest != x));
}

// Runs convert(from, to), which takes exactly kCount elements, over any count.
template <typename From, typename To, typename Convert>
CDIST_INLINE void Map(const From* from, int64_t count, To* to, Convert convert) {
  if (count >= kCount) {
    for (int64_t i = 0; i < count - kCount; i += kCount) convert(from + i, to + i);
    return convert(from + count - kCount, to + count - kCount);
  }
  From padded[kCount] = {};
  To converted[kCount];
  std::memcpy(padded, from, count * sizeof(From));
  convert(padded, converted);
  std::memcpy(to, converted, count * sizeof(To));
}

template <typename From, typename To>
void Cast(const From* from, int64_t count, To* to) {
  if constexpr (std::is_same_v<From, To>) {
    std::memcpy(to, from, count * sizeof(To));
  } else {
    Map(from, count, to, [](const From* __restrict in, To* __restrict out) {
      for (int i = 0; i < kCount; ++i) out[i] = To(in[i]);
    });
  }
}

template <Floats kWiden(Halves), typename T>
void ReadHalves(const uint16_t* from, int64_t count, T* to) {
  Map(from, count, to, [](const uint16_t* in, T* out) {
    Halves halves;
    std::memcpy(&halves, in, sizeof halves);
    const auto wide = __builtin_convertvector(kWiden(halves), Vector<T, kCount>);
    std::memcpy(out, &wide, sizeof wide);
  });
}

template <Halves kNarrow(Floats), typename T>
void WriteHalves(const T* from, int64_t count, uint16_t* to) {
  Map(from, count, to, [](const T* in, uint16_t* out) {
    if constexpr (std::is_same_v<T, float>) {
      Store(out, kNarrow(Load(in)));
    } else {
      float odd[kCount];
      for (int i = 0; i < kCount; ++i) odd[i] = RoundToOdd(in[i]);
      Store(out, kNarrow(Load(odd)));
    }
  });
}

}  // namespace

template <typename T>
void ReadFloats(Array from, int64_t offset, int64_t count, T* to) {
  switch (from.dtype) {
    case DType::kBFloat16:
      return ReadHalves<FromBFloat16>(from.As<uint16_t>() + offset, count, to);
    case DType::kFloat16:
      return ReadHalves<FromFloat16>(from.As<uint16_t>() + offset, count, to);
    case DType::kFloat32:
      return Cast(from.As<float>() + offset, count, to);
    default:
      return Cast(from.As<double>() + offset, count, to);
  }
}

template <typename T>
void WriteFloats(const T* from, int64_t count, Array to, int64_t offset) {
  switch (to.dtype) {
    case DType::kBFloat16:
      return WriteHalves<ToBFloat16>(from, count, to.As<uint16_t>() + offset);
    case DType::kFloat16:
      return WriteHalves<ToFloat16>(from, count, to.As<uint16_t>() + offset);
    case DType::kFloat32:
      return Cast(from, count, to.As<float>() + offset);
    default:
      return Cast(from, count, to.As<double>() + offset);
  }
}

template void ReadFloats(Array, int64_t, int64_t, float*);
template void ReadFloats(Array, int64_t, int64_t, double*);
template void WriteFloats(const float*, int64_t, Array, int64_t);
template void WriteFloats(const double*, int64_t, Array, int64_t);

}  // namespace CDIST_TARGET

template <>
void ReadDoubles<kTarget>(Array floats, int64_t offset, int64_t count, double* to) {
  ReadFloats(floats, offset, count, to);
}

template <>
void WriteDoubles<kTarget>(const double* from, int64_t count, Array floats, int64_t offset) {
  WriteFloats(from, count, floats, offset);
}

}  // namespace cdist
