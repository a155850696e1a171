// The k-d tree: a KdOrder, with a feature-major copy of the rows and a bounding box for each node.
#pragma once

#include "kernels/kdtree/box_distance.h"
#include "kernels/kdtree/order.h"

namespace cdist::CDIST_TARGET {

template <typename T>
class KdTree : public KdOrder {
 public:
  KdTree(const Rows& rows, RowMask mask, int64_t leaf_rows, int64_t most_copies = INT64_MAX);

  // For each feature, the lowest value of the node's rows and then the highest.
  const T* Box(int64_t node) const { return &boxes_[2 * node * rows.features]; }
  uint32_t LowestIndex(int64_t node) const { return lowest_indices_[node]; }

  // Whether so many rows lie in tiny or huge leaves that squares, which would be 0 or inf, could not prune.
  bool has_extreme_gaps() const { return has_extreme_gaps_; }

  // One feature of all rows, in tree order. Padding lets a whole vector be read from any place.
  const T* Column(int64_t feature) const { return &columns_[feature * stride_]; }
  InEveryLane<T> Row(int64_t place) const { return {&columns_[place], stride_}; }
  InLanes<T> RowsFrom(int64_t place) const { return {&columns_[place], stride_}; }

  // A value for each node, bottom up: of_leaf(node), or of_children(first's value, second's value).
  template <typename Value, typename OfLeaf, typename OfChildren>
  std::vector<Value> Summarise(OfLeaf of_leaf, OfChildren of_children) const {
    std::vector<Value> values(nodes.size());
    for (int64_t i = nodes.size() - 1; i >= 0; --i) {
      values[i] =
          nodes[i].is_leaf() ? of_leaf(nodes[i]) : of_children(values[i + 1], values[i + nodes[i].to_second]);
    }
    return values;
  }

 private:
  void Enclose(int64_t leaf);
  bool IsExtreme(int64_t leaf) const;

  const int64_t stride_;
  const std::unique_ptr<T[]> columns_, boxes_;
  std::vector<uint32_t> lowest_indices_;
  bool has_extreme_gaps_;
};

// Calls use(the BoxDistance for that metric in that tree). Requires HasBoxNorm(metric).
template <typename T, typename Use>
void WithBoxDistance(Metric metric, const KdTree<T>& tree, Use use) {
  const BoxNorm gap = BoxNormOf(metric);
  const int64_t features = tree.rows.features;
  if (gap == BoxNorm::kSum) return use(BoxDistance<T, BoxNorm::kSum, 0>(metric, features));
  // The largest gap is a weaker bound at p = 2, and its rows must be measured again, but it suits any scale.
  if (gap == BoxNorm::kLargest || (tree.has_extreme_gaps() && !metric.squared))
    return use(BoxDistance<T, BoxNorm::kLargest, 0>(metric, features));
  if (features == 3) return use(BoxDistance<T, BoxNorm::kSquares, 3>(metric, features));
  use(BoxDistance<T, BoxNorm::kSquares, 0>(metric, features));
}

}  // namespace cdist::CDIST_TARGET
