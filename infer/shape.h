// The shape rules that all operators share: the twin of tensor.py.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace cdist {

using Shape = std::vector<int64_t>;

inline constexpr int64_t kUnknownSize = -1;
inline constexpr int64_t kUnknownRank = -2;  // As a shape's only entry.
inline constexpr int64_t kMaxRank = 8;

inline bool HasRank(const Shape& shape) { return shape.size() != 1 || shape[0] != kUnknownRank; }
inline bool MayEqual(int64_t left, int64_t right) {
  return left == right || left == kUnknownSize || right == kUnknownSize;
}

// Throws "For 'op', ...".
template <typename... Parts>
[[noreturn]] void Refuse(const char* op, const Parts&... parts) {
  std::ostringstream text;
  ((text << "For '" << op << "', ") << ... << parts);
  throw std::invalid_argument(text.str());
}

// As Python prints a tuple.
std::string Text(const Shape& shape);

int64_t ElementCount(const Shape& shape);

// In what follows, `mapped` counts the dimensions that vmap has put first in every input. They line up with
// each other whatever the ranks, and do not count towards a rank's limits.

void CheckRank(const char* op, const char* name, const Shape& shape, int64_t min_rank, int64_t mapped = 0);

// Inserts dimensions of size 1 after the mapped ones, up to `rank`.
Shape Align(Shape shape, size_t rank, int64_t mapped = 0);

// The shape that both broadcast to. `subject` names them in the error.
Shape Broadcast(const char* op, const char* subject, const Shape& left, const Shape& right,
                int64_t mapped = 0);

// Returns `output`. MindSpore would try to allocate one that does not fit, and the process would be killed.
Shape CheckFitsMemory(const char* op, Shape output, int64_t item_size);

}  // namespace cdist
