// Cuts the output of an elementwise operator into chunks, and finds their elements in two broadcast operands.
//
// A chunk is a range of one axis, with all of the axes inside it. So it reads a consecutive span of each
// operand, and every chunk spreads that span in the same pattern, however short the inner axes are.
#pragma once

#include <array>
#include <vector>

#include "base/tensor.h"
#include "kernels/runtime/tuning.h"

namespace cdist {

struct Chunk {
  int64_t offset, count;          // In the output.
  std::array<int64_t, 2> starts;  // Of the operands' spans.
};

class Chunks {
 public:
  // The output is not empty. `mapped` is as in base/shape.h.
  Chunks(const Shape& first, const Shape& second, const Shape& output, int64_t mapped);

  int64_t Count() const { return count_; }
  Chunk At(int64_t index) const;

  // For each element of a chunk, its place in that operand's span. The last element ends the span.
  const uint16_t* Pattern(int operand) const { return patterns_[operand].data(); }

 private:
  struct Axis {
    int64_t size;
    std::array<int64_t, 2> steps;  // Zero for an operand that is broadcast along the axis.
  };

  static std::vector<Axis> MergedAxes(const std::array<Shape, 2>& operands, const Shape& output);

  Axis cut_;
  std::vector<Axis> outer_;  // Innermost first.
  int64_t inner_count_ = 1, part_, parts_, count_;
  std::array<std::array<uint16_t, kMaxChunk>, 2> patterns_{};
};

}  // namespace cdist
