// Orders rows so that those which lie together follow each other, by halving them again and again.
#pragma once

#include <vector>

#include "kernels/distance.h"

namespace cdist {

// A complete binary tree: cell 1 is all the rows, and cell i divides into 2 i and 2 i + 1.
class SpatialOrder {
 public:
  struct Cell {
    uint32_t *begin, *end;

    int64_t size() const { return end - begin; }
  };

  // It leaves out the rows that the mask does, and those that hold inf or NaN. `rows` has no picks.
  SpatialOrder(const Rows& rows, RowMask mask, int64_t leaf_rows);

  // Which is also the number of the first one.
  int64_t leaves() const { return int64_t(1) << depth_; }

  Cell operator[](int64_t cell) {
    const int below = depth_ - (63 - __builtin_clzll(cell));
    const int64_t first = (cell << below) - leaves();
    return {rows_.data() + edges_[first], rows_.data() + edges_[first + (int64_t(1) << below)]};
  }

 private:
  template <typename Points>
  void Build(const Points& points, int64_t count, RowMask mask, int64_t leaf_rows);
  template <typename Points>
  void Divide(const Points& points, int64_t cell, int level, int last_level);
  void ForEachCell(int level, int levels_below, const std::function<void(int64_t)>& visit);

  int depth_ = 0;
  std::vector<uint32_t> rows_, edges_;
};

}  // namespace cdist
