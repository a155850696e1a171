// Shapes, as inference and the kernels both see them.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace cdist {

using Shape = std::vector<int64_t>;

// Throws "For 'op', ...".
template <typename... Parts>
[[noreturn]] void Refuse(const char* op, const Parts&... parts) {
  std::ostringstream text;
  ((text << "For '" << op << "', ") << ... << parts);
  throw std::invalid_argument(text.str());
}

// As Python prints a tuple.
inline std::string Text(const Shape& shape) {
  std::string text;
  for (int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

inline int64_t ElementCount(const Shape& shape) {
  uint64_t count = 1;  // The sizes of an empty tensor may overflow before they reach its zero.
  for (int64_t size : shape) count *= size;
  return count;
}

// `mapped` counts the dimensions that vmap has put first in every input. They line up with each other
// whatever the ranks, so this inserts dimensions of size 1 after them, up to `rank`.
inline Shape Align(Shape shape, size_t rank, int64_t mapped = 0) {
  shape.insert(shape.begin() + mapped, rank - shape.size(), 1);
  return shape;
}

}  // namespace cdist
