// Element types, and their conversion to and from one type that holds every real value of them all.
#pragma once

#include <cstddef>

namespace mock {

// The values are those of aclDataType.
enum class Dtype : int {
  kFloat32 = 0,
  kFloat16 = 1,
  kInt8 = 2,
  kInt32 = 3,
  kUint8 = 4,
  kInt16 = 6,
  kUint16 = 7,
  kUint32 = 8,
  kInt64 = 9,
  kUint64 = 10,
  kFloat64 = 11,
  kBool = 12,
  kComplex64 = 16,
  kComplex128 = 17,
  kBfloat16 = 27,
};

// In the order of promotion.
enum class Kind { kBool, kInteger, kFloat, kComplex };

// Its significand has at least 64 bits on x86-64 and aarch64, so int64 stays exact.
using Number = long double;

struct DtypeInfo {
  Dtype dtype;
  const char* name;
  Kind kind;
  size_t bytes;
  Number (*load)(const void* element);  // Of a complex element, the real part.
  void (*store)(void* element, Number value);
};

const DtypeInfo& Info(Dtype dtype);

// The value after a trip through `dtype`: floats round to nearest even, integers truncate and wrap.
Number RoundTo(Dtype dtype, Number value);

}  // namespace mock
