#include "infer/diagflat.h"

#include <algorithm>
#include <cstdlib>

#include "base/boundary.h"

namespace cdist {

Shape DiagFlatShape(const Shape& input, int64_t offset, int64_t mapped) {
  constexpr int64_t kMaxSide = 3'037'000'499;  // The largest side whose square fits in int64.
  CheckRank("DiagFlat", "input", input, 0, mapped);
  if (!HasRank(input)) return Shape(mapped + 2, kUnknownSize);
  Shape output(input.begin(), input.begin() + mapped);
  const Shape sizes(input.begin() + mapped, input.end());
  int64_t side = kUnknownSize;
  if (std::count(sizes.begin(), sizes.end(), kUnknownSize) == 0) {
    const int64_t count = ElementCount(sizes);
    if (std::abs(offset) > kMaxSide - count) {
      Refuse("DiagFlat", "the size of the output must fit in int64, but got ", count, " values and offset ",
             offset, ".");
    }
    side = count + std::abs(offset);
  }
  output.insert(output.end(), 2, side);
  return output;
}

namespace {

Shape MatrixShape(const Shapes& inputs, const Settings& settings) {
  const Shape matrix = DiagFlatShape(inputs[0], settings.Int("offset"), settings.Int("mapped"));
  return CheckFitsMemory("DiagFlat", matrix, settings.Int("item_size"));
}

// The inputs are (dy, x). dy is checked because it may be a user's `sens`.
Shape GradShape(const Shapes& inputs, const Settings& settings) {
  const Shape &dy = inputs[0], y = DiagFlatShape(inputs[1], settings.Int("offset"), settings.Int("mapped"));
  if (HasRank(dy) && !std::equal(dy.begin(), dy.end(), y.begin(), y.end(), MayEqual)) {
    Refuse("DiagFlatGrad", "a gradient must have the shape of its value, ", Text(y), ", but got ", Text(dy),
           ".");
  }
  return inputs[1];
}

}  // namespace

CDIST_EXPORT_INFERENCE(DiagFlat, 1, MatrixShape, FirstType)
CDIST_EXPORT_INFERENCE(DiagFlatGrad, 2, GradShape, FirstType)

}  // namespace cdist
