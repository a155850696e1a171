// The k-d tree: a KdOrder, with a feature-major copy of the rows and a bounding box for each node.
#pragma once

#include "kernels/kdtree/box_distance.h"
#include "kernels/kdtree/order.h"

namespace cdist {
inline namespace CDIST_TARGET {

template <typename T>
class Tree : public SpatialOrder {
 public:
  Tree(const Rows& rows, RowMask mask, int64_t leaf_rows, int64_t most_copies = INT64_MAX);

  // For each feature, the lowest value of the node's rows and then the highest.
  const T* Box(int64_t cell) const { return &boxes_[2 * cell * rows.features]; }
  uint32_t LowestIndex(int64_t cell) const { return lowest_indices_[cell]; }

  // One feature of all rows, in tree order. Padding lets a whole vector be read from any place.
  const T* Column(int64_t feature) const { return &columns_[feature * stride_]; }
  InEveryLane<T> Row(int64_t place) const { return {&columns_[place], stride_}; }
  InLanes<T> RowsFrom(int64_t place) const { return {&columns_[place], stride_}; }

  // A value for each node, bottom up: of_leaf(node), or of_children(first's value, second's value).
  template <typename Value, typename OfLeaf, typename OfParts>
  std::vector<Value> Summarise(OfLeaf of_leaf, OfParts of_parts) const {
    std::vector<Value> values(cells.size());
    for (int64_t i = cells.size() - 1; i >= 0; --i) {
      values[i] =
          cells[i].is_leaf() ? of_leaf(cells[i]) : of_parts(values[i + 1], values[i + cells[i].to_second]);
    }
    return values;
  }

 private:
  void Enclose(int64_t leaf);

  const int64_t stride_;
  const std::unique_ptr<T[]> columns_, boxes_;
  std::vector<uint32_t> lowest_indices_;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
