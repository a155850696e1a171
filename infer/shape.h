// The shape rules that all operators share: the twin of tensor.py.
#pragma once

#include "base/shape.h"

namespace cdist {

inline constexpr int64_t kUnknownSize = -1;
inline constexpr int64_t kUnknownRank = -2;  // As a shape's only entry.
inline constexpr int64_t kMaxRank = 8;

inline bool HasRank(const Shape& shape) { return shape.size() != 1 || shape[0] != kUnknownRank; }
inline bool MayEqual(int64_t left, int64_t right) {
  return left == right || left == kUnknownSize || right == kUnknownSize;
}

// `mapped` is as in base/shape.h. Those dimensions do not count towards a rank's limits.

void CheckRank(const char* op, const char* name, const Shape& shape, int64_t min_rank, int64_t mapped = 0);

// The shape that both broadcast to. `subject` names the two in the error message.
Shape Broadcast(const char* op, const char* subject, const Shape& left, const Shape& right,
                int64_t mapped = 0);

// Returns `output`, or refuses it if it exceeds PhysicalMemory().
Shape CheckFitsMemory(const char* op, Shape output, int64_t item_size);

}  // namespace cdist
