#include "dtype.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace mock {
namespace {

template <typename T>
Number Load(const void* element) {
  return *static_cast<const T*>(element);
}

template <typename T>
void Store(void* element, Number value) {
  if constexpr (std::is_integral_v<T>) {
    *static_cast<T*>(element) = std::isfinite(value) ? static_cast<T>(static_cast<__int128>(value)) : 0;
  } else {
    *static_cast<T*>(element) = static_cast<T>(value);
  }
}

void StoreBool(void* element, Number value) { *static_cast<uint8_t*>(element) = value != 0; }

template <typename T>
void StoreComplex(void* element, Number value) {
  static_cast<T*>(element)[0] = static_cast<T>(value);
  static_cast<T*>(element)[1] = 0;
}

// A 16-bit IEEE format, spelled out because older compilers have neither _Float16 nor __bf16.
template <int kFractionBits>
struct Half {
  static constexpr int kSign = 0x8000;
  static constexpr int kHiddenBit = 1 << kFractionBits;
  static constexpr int kInfinity = kSign - kHiddenBit;
  static constexpr int kBias = (kInfinity >> kFractionBits) / 2;

  static Number Load(const void* element) {
    const int bits = *static_cast<const uint16_t*>(element), magnitude = bits & ~kSign;
    const Number sign = bits & kSign ? -1 : 1;
    if (magnitude >= kInfinity) return magnitude == kInfinity ? sign * INFINITY : NAN;
    const int exponent = std::max(magnitude >> kFractionBits, 1);
    return sign * std::ldexp(magnitude - (exponent - 1) * kHiddenBit, exponent - kBias - kFractionBits);
  }

  static void Store(void* element, Number value) {
    int magnitude = std::isnan(value) ? kInfinity + kHiddenBit / 2 : std::isinf(value) ? kInfinity : 0;
    if (std::isfinite(value) && value != 0) {
      const int exponent = std::max(std::ilogb(value) + kBias, 1);
      const int significand = std::lrint(std::ldexp(std::fabs(value), kBias + kFractionBits - exponent));
      // A significand that rounded up to a power of two carries into the exponent.
      magnitude = std::min((exponent - 1) * kHiddenBit + significand, kInfinity);
    }
    *static_cast<uint16_t*>(element) = magnitude | (std::signbit(value) ? kSign : 0);
  }
};

constexpr DtypeInfo kDtypes[] = {
    {Dtype::kFloat32, "float32", Kind::kFloat, 4, Load<float>, Store<float>},
    {Dtype::kFloat64, "float64", Kind::kFloat, 8, Load<double>, Store<double>},
    {Dtype::kFloat16, "float16", Kind::kFloat, 2, Half<10>::Load, Half<10>::Store},
    {Dtype::kBfloat16, "bfloat16", Kind::kFloat, 2, Half<7>::Load, Half<7>::Store},
    {Dtype::kBool, "bool", Kind::kBool, 1, Load<uint8_t>, StoreBool},
    {Dtype::kInt8, "int8", Kind::kInteger, 1, Load<int8_t>, Store<int8_t>},
    {Dtype::kInt16, "int16", Kind::kInteger, 2, Load<int16_t>, Store<int16_t>},
    {Dtype::kInt32, "int32", Kind::kInteger, 4, Load<int32_t>, Store<int32_t>},
    {Dtype::kInt64, "int64", Kind::kInteger, 8, Load<int64_t>, Store<int64_t>},
    {Dtype::kUint8, "uint8", Kind::kInteger, 1, Load<uint8_t>, Store<uint8_t>},
    {Dtype::kUint16, "uint16", Kind::kInteger, 2, Load<uint16_t>, Store<uint16_t>},
    {Dtype::kUint32, "uint32", Kind::kInteger, 4, Load<uint32_t>, Store<uint32_t>},
    {Dtype::kUint64, "uint64", Kind::kInteger, 8, Load<uint64_t>, Store<uint64_t>},
    {Dtype::kComplex64, "complex64", Kind::kComplex, 8, Load<float>, StoreComplex<float>},
    {Dtype::kComplex128, "complex128", Kind::kComplex, 16, Load<double>, StoreComplex<double>},
};

}  // namespace

const DtypeInfo& Info(Dtype dtype) {
  for (const DtypeInfo& info : kDtypes) {
    if (info.dtype == dtype) return info;
  }
  throw std::runtime_error("unknown aclDataType " + std::to_string(static_cast<int>(dtype)));
}

Number RoundTo(Dtype dtype, Number value) {
  alignas(double) char element[16];
  Info(dtype).store(element, value);
  return Info(dtype).load(element);
}

}  // namespace mock
