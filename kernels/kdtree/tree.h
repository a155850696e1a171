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

  // What brings the squares of a typical leaf's gaps into range. Usually 1.
  T gap_scale() const { return gap_scale_; }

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
  T ChooseGapScale() const;

  const int64_t stride_;
  const std::unique_ptr<T[]> columns_, boxes_;
  std::vector<uint32_t> lowest_indices_;
  T gap_scale_;
};

// Calls use(the BoxDistance for that metric in that tree). Requires HasBoxNorm(metric).
template <typename T, typename Use>
void WithBoxDistance(Metric metric, const KdTree<T>& tree, Use use) {
  const BoxNorm gap = BoxNormOf(metric);
  const int64_t features = tree.rows.features;
  if (gap == BoxNorm::kSum) return use(BoxDistance<T, BoxNorm::kSum, 0>(metric, features));
  if (gap == BoxNorm::kLargest) return use(BoxDistance<T, BoxNorm::kLargest, 0>(metric, features));
  if (tree.gap_scale() != 1 && !metric.squared)
    return use(BoxDistance<T, BoxNorm::kSquares, 0, /*kIsScaled=*/true>(metric, features, tree.gap_scale()));
  if (features == 3) return use(BoxDistance<T, BoxNorm::kSquares, 3>(metric, features));
  use(BoxDistance<T, BoxNorm::kSquares, 0>(metric, features));
}

}  // namespace cdist::CDIST_TARGET
