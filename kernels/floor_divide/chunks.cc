#include "kernels/floor_divide/chunks.h"

#include <algorithm>

namespace cdist {

// At least one axis, innermost first. Adjacent axes merge where both operands step evenly across them.
std::vector<Chunks::Axis> Chunks::MergedAxes(const std::array<Shape, 2>& operands, const Shape& output) {
  std::vector<Axis> axes{{1, {0, 0}}};
  std::array<int64_t, 2> strides{1, 1};
  for (size_t axis = output.size(); axis-- > 0;) {
    if (output[axis] == 1) continue;
    Axis next{output[axis], {}};
    bool continues = true;
    for (int i : {0, 1}) {
      next.steps[i] = operands[i][axis] == 1 ? 0 : strides[i];
      strides[i] *= operands[i][axis];
      continues &= next.steps[i] == axes.back().steps[i] * axes.back().size;
    }
    if (continues) {
      axes.back().size *= next.size;
    } else {
      axes.push_back(next);
    }
  }
  return axes;
}

Chunks::Chunks(const Shape& first, const Shape& second, const Shape& output, int64_t mapped) {
  const std::vector<Axis> axes =
      MergedAxes({Align(first, output.size(), mapped), Align(second, output.size(), mapped)}, output);
  for (auto axis = axes.begin();; ++axis) {
    cut_size_ = std::min(axis->size, kMaxChunk / inner_count_);
    for (int i : {0, 1}) {
      for (int64_t place = inner_count_; place < inner_count_ * cut_size_; ++place) {
        patterns_[i][place] = patterns_[i][place - inner_count_] + axis->steps[i];
      }
    }
    if (cut_size_ < axis->size || axis + 1 == axes.end()) {
      cut_ = *axis;
      outer_.assign(axis + 1, axes.end());
      break;
    }
    inner_count_ *= cut_size_;
  }
  cut_count_ = CeilDiv(cut_.size, cut_size_);
  count_ = ElementCount(output) / (cut_.size * inner_count_) * cut_count_;
}

Chunk Chunks::At(int64_t index) const {
  const int64_t first = index % cut_count_ * cut_size_;
  index /= cut_count_;
  Chunk chunk{(index * cut_.size + first) * inner_count_,
              std::min(cut_size_, cut_.size - first) * inner_count_,
              {first * cut_.steps[0], first * cut_.steps[1]}};
  for (const Axis& axis : outer_) {
    for (int i : {0, 1}) chunk.starts[i] += index % axis.size * axis.steps[i];
    index /= axis.size;
  }
  return chunk;
}

}  // namespace cdist
