// Moves a chunk between any stored dtype and one of the five types that floor_divide computes in.
#pragma once

#include <cmath>
#include <complex>

#include "kernels/floor_divide/chunks.h"
#include "kernels/simd/convert.h"

namespace cdist::CDIST_TARGET {

template <typename T>
inline constexpr bool kIsComplex = std::is_class_v<T>;

// A stored bool. NumPy allows any byte value in one, which would be undefined behaviour for a C++ bool.
enum class Bool : uint8_t {};

// A C++ cast that is defined for every value. Floats here are whole numbers, and wrap as integers do.
template <typename To, typename From>
CDIST_INLINE To CastTo(From x) {
  if constexpr (std::is_same_v<From, Bool>) {
    return CastTo<To>(uint8_t(x != Bool{}));
  } else if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return CastTo<To>(x.real());  // Only a quotient gets here, and its imaginary part is 0.
  } else if constexpr (std::is_same_v<To, Bool>) {
    return Bool(x != 0);
  } else if constexpr (!std::is_floating_point_v<From> || !std::is_integral_v<To>) {
    return To(x);
  } else if constexpr (sizeof(To) < 8) {
    return To(BitCast<uint64_t>(x + 0x1.8p52));  // The low bits of this sum are the integer.
  } else {
    const uint64_t size = std::abs(x) < 0x1p64 ? uint64_t(std::abs(x)) : 0;
    return To(x < 0 ? -size : size);
  }
}

template <typename From, typename To>
void CastRun(const From* __restrict from, int64_t count, To* __restrict to) {
  // At -O2, GCC vectorises only a loop that leaves no remainder.
  constexpr int64_t kGroup = kVectorBytes / std::min(sizeof(From), sizeof(To));
  const int64_t whole = count & -kGroup;
  for (int64_t i = 0; i < whole; ++i) to[i] = CastTo<To>(from[i]);
  for (int64_t i = whole; i < count; ++i) to[i] = CastTo<To>(from[i]);
}

// Calls `visit` with a typed pointer to the elements. The dtype must not be a real float.
template <typename Visit>
CDIST_INLINE void WithElements(Array array, Visit visit) {
  // clang-format off
  switch (array.dtype) {
    case DType::kBool:      return visit(array.As<Bool>());
    case DType::kInt8:      return visit(array.As<int8_t>());
    case DType::kInt16:     return visit(array.As<int16_t>());
    case DType::kInt32:     return visit(array.As<int32_t>());
    case DType::kInt64:     return visit(array.As<int64_t>());
    case DType::kUInt8:     return visit(array.As<uint8_t>());
    case DType::kUInt16:    return visit(array.As<uint16_t>());
    case DType::kUInt32:    return visit(array.As<uint32_t>());
    case DType::kUInt64:    return visit(array.As<uint64_t>());
    case DType::kComplex64: return visit(array.As<std::complex<float>>());
    default:                return visit(array.As<std::complex<double>>());
  }
  // clang-format on
}

template <typename T>
void ReadChunk(Array from, int64_t offset, int64_t count, T* to) {
  if (!IsFloat(from.dtype)) {
    WithElements(from, [&](auto* elements) { CastRun(elements + offset, count, to); });
  } else if constexpr (std::is_floating_point_v<T>) {
    ReadFloats(from, offset, count, to);
  } else {
    double floats[kMaxChunk];
    ReadFloats(from, offset, count, floats);
    CastRun(floats, count, to);
  }
}

template <typename T>
void WriteChunk(const T* from, int64_t count, Array to, int64_t offset) {
  if (!IsFloat(to.dtype)) {
    WithElements(to, [&](auto* elements) { CastRun(from, count, elements + offset); });
  } else if constexpr (std::is_floating_point_v<T>) {
    WriteFloats(from, count, to, offset);
  } else if (to.dtype == DType::kFloat32) {
    CastRun(from, count, to.As<float>() + offset);
  } else {
    double floats[kMaxChunk];
    CastRun(from, count, floats);
    WriteFloats(floats, count, to, offset);
  }
}

}  // namespace cdist::CDIST_TARGET
