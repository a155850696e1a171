// Moves runs of floats between their stored type and the type they are computed in.
#pragma once

#include "base/tensor.h"
#include "kernels/simd/vector.h"

namespace cdist::CDIST_TARGET {

template <typename T>
inline constexpr DType kDTypeOf = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;

// T is float or double, and the array has any float dtype. Narrowing rounds once, to nearest even.

template <typename T>
void ReadFloats(Array from, int64_t offset, int64_t count, T* to);

template <typename T>
void WriteFloats(const T* from, int64_t count, Array to, int64_t offset);

}  // namespace cdist::CDIST_TARGET
