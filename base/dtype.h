// MindSpore's element types.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace cdist {

// The values are those of MindSpore's TypeId.
enum class DType : int {
  kBool = 30,
  kInt8 = 32,
  kInt16 = 33,
  kInt32 = 34,
  kInt64 = 35,
  kUInt8 = 37,
  kUInt16 = 38,
  kUInt32 = 39,
  kUInt64 = 40,
  kFloat16 = 42,
  kFloat32 = 43,
  kFloat64 = 44,
  kBFloat16 = 45,
  kComplex64 = 51,
  kComplex128 = 52,
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;         // As Python prints it.
  std::string_view launch_name;  // As a kernel receives it.
  int64_t size;
};

inline constexpr DTypeInfo kDTypes[] = {
    {DType::kFloat32, "Float32", "float32", 4},
    {DType::kFloat64, "Float64", "float64", 8},
    {DType::kFloat16, "Float16", "float16", 2},
    {DType::kBFloat16, "BFloat16", "bfloat16", 2},
    {DType::kBool, "Bool", "bool", 1},
    {DType::kInt8, "Int8", "int8", 1},
    {DType::kInt16, "Int16", "int16", 2},
    {DType::kInt32, "Int32", "int32", 4},
    {DType::kInt64, "Int64", "int64", 8},
    {DType::kUInt8, "UInt8", "uint8", 1},
    {DType::kUInt16, "UInt16", "uint16", 2},
    {DType::kUInt32, "UInt32", "uint32", 4},
    {DType::kUInt64, "UInt64", "uint64", 8},
    {DType::kComplex64, "Complex64", "complex64", 8},
    {DType::kComplex128, "Complex128", "complex128", 16},
};

inline const DTypeInfo& Info(DType dtype) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.dtype == dtype) return info;
  }
  throw std::invalid_argument("Unsupported dtype, with TypeId " + std::to_string(int(dtype)) + ".");
}

// Accepts both `name` and `launch_name`.
inline DType ParseDType(std::string_view name) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.launch_name == name || info.name == name) return info.dtype;
  }
  throw std::invalid_argument("Unsupported dtype " + std::string(name) + ".");
}

inline bool IsFloat(DType dtype) { return DType::kFloat16 <= dtype && dtype <= DType::kBFloat16; }

}  // namespace cdist
