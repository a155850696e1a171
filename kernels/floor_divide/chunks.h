// Cuts the output of an elementwise operator into chunks, and finds their elements in two broadcast operands.
//
// A chunk is a range of one axis, with all the axes inside it. So a chunk reads one contiguous *source* range
// of each operand, and all chunks broadcast their sources by one pattern, however short the inner axes.
#pragma once

#include <array>
#include <vector>

#include "base/tensor.h"
#include "kernels/runtime/tuning.h"

namespace cdist {

struct Chunk {
  int64_t offset, count;          // In the output.
  std::array<int64_t, 2> starts;  // Of the sources.
};

class Chunks {
 public:
  // The output must not be empty. `mapped` is as in base/shape.h.
  Chunks(const Shape& first, const Shape& second, const Shape& output, int64_t mapped);

  int64_t Count() const { return count_; }
  Chunk At(int64_t index) const;

  // Each element's offset in the operand's source. A chunk's last element has the highest offset.
  const uint16_t* Pattern(int operand) const { return patterns_[operand].data(); }

 private:
  struct Axis {
    int64_t size;
    std::array<int64_t, 2> steps;  // Zero for an operand that is broadcast along the axis.
  };

  static std::vector<Axis> MergedAxes(const std::array<Shape, 2>& operands, const Shape& output);

  Axis cut_;
  std::vector<Axis> outer_;  // Innermost first.
  int64_t inner_count_ = 1, cut_size_, cut_count_, count_;
  std::array<std::array<uint16_t, kMaxChunk>, 2> patterns_{};
};

}  // namespace cdist
