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
  uint64_t count = 1;  // Unsigned: an empty tensor's sizes may overflow before the zero.
  for (int64_t size : shape) count *= size;
  return count;
}

// Pads a shape with 1s up to `rank`. `mapped` counts the leading dimensions that vmap has added to every
// input. Those must stay lined up whatever the ranks, so the 1s go after them.
inline Shape Align(Shape shape, size_t rank, int64_t mapped = 0) {
  shape.insert(shape.begin() + mapped, rank - shape.size(), 1);
  return shape;
}

}  // namespace cdist
