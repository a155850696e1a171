// Packet traversal: searches a k-d tree for a vector of queries at a time, one in each lane.
#pragma once

#include "kernels/kdtree/tree.h"

namespace cdist::CDIST_TARGET {

// A vector of queries, with their distances to a tree's nodes and leaves. Nearby queries prune best.
template <typename T, typename BoxDistance>
class Packet {
  using V = Vector<T>;

 public:
  Packet(const KdTree<T>& tree, const BoxDistance& box_distance) : tree(tree), box_distance(box_distance) {}

  // The last query fills the spare lanes.
  void Start(const Rows& queries) {
    queries_ = queries;
    PackPanels(queries, {0, queries.features}, panel_);
  }

  InLanes<T> queries() const { return {panel_, kLanes<T>}; }

  CDIST_INLINE V ToNode(int64_t node) const { return box_distance.ToBox(queries(), tree.Box(node)); }

  // Calls take(place, sums, distances) for each of the leaf's rows that is in reach of some lane.
  template <typename Take>
  CDIST_INLINE void MeasureLeaf(KdOrder::Node leaf, const V& reach, Take take) const {
    V sums[kLeafRows], distances[kLeafRows];
    Extremes<T> range;
    uint64_t reached = 0;
    for (int64_t i = leaf.size() - 1; i >= 0; --i) {
      const V sum = sums[i] = box_distance.Between(queries(), tree.Row(leaf.begin + i));
      range.Include(sum);
      reached += reached + (LanesAtOrBelow(sum, reach) != 0);
    }
    bool remeasures = false;
    for (uint64_t left = box_distance.MayNeedRemeasuring(range.low, range.high) ? reached : 0; left != 0;
         left &= left - 1) {
      const int i = __builtin_ctzll(left);
      remeasures |= box_distance.NeedsRemeasuring(sums[i], queries(), tree.Row(leaf.begin + i));
    }
    if (remeasures) MeasureAsCdist(leaf, reached, distances);
    for (const V* measured = distances; reached != 0; reached &= reached - 1) {
      const int i = __builtin_ctzll(reached);
      take(leaf.begin + i, sums[i], remeasures ? *measured++ : box_distance.Distance(sums[i]));
    }
  }

  const KdTree<T>& tree;
  const BoxDistance box_distance;

 private:
  [[gnu::noinline]] void MeasureAsCdist(KdOrder::Node leaf, uint64_t reached, V* distances) const {
    const FloatMode mode(Denormals::kKeep);
    int64_t picks[kLeafRows], count = 0;
    for (; reached != 0; reached &= reached - 1)
      picks[count++] = tree.IndexAt(leaf.begin + __builtin_ctzll(reached));
    const Rows rows{tree.rows.x, tree.rows.features, tree.rows.first, count, picks};
    MeasureBlock<T>(box_distance.metric, rows, queries_, {reinterpret_cast<T*>(distances), kLanes<T>});
  }

  Rows queries_;
  alignas(kVectorBytes) T panel_[kMaxTreeFeatures * kLanes<T>];
};

// Takes a visitor through a tree, depth first and the more promising child first. A visitor has:
// - Cost(node): for each lane, a value that is lower for a more promising node;
// - Wants(node, cost): a bit for each lane that the node could still serve;
// - Visit(leaf).
template <typename T, typename Visitor>
class Traversal {
  using V = Vector<T>;

 public:
  Traversal(const KdTree<T>& tree, Visitor& visitor) : tree_(tree), visitor_(visitor) {}

  void Run(unsigned lanes) {
    DescendToBestLeaves({visitor_.Cost(0), 0}, lanes);
    for (; !passed_.empty(); passed_.pop_back()) Explore(passed_.back());
  }

 private:
  struct Visit {
    V cost;
    int64_t node;
  };

  // A node's children, and the lanes that prefer the second. A tie goes to the child with the lowest index.
  struct Fork {
    Visit first, second;
    unsigned to_second;
  };

  CDIST_INLINE Fork ForkAt(int64_t node) const {
    const int64_t first = node + 1, second = node + tree_.nodes[node].to_second;
    const V one = visitor_.Cost(first), other = visitor_.Cost(second);
    const unsigned takes_ties = -unsigned(tree_.LowestIndex(second) < tree_.LowestIndex(first));
    return {{one, first},
            {other, second},
            LanesAtOrBelow(other, one) & (~LanesAtOrBelow(one, other) | takes_ties)};
  }

  // Takes every lane to its own best leaf first, since one loose bound would stop the whole packet pruning.
  void DescendToBestLeaves(const Visit& visit, unsigned lanes) {
    if (tree_.nodes[visit.node].is_leaf()) return Explore(visit);
    const Fork fork = ForkAt(visit.node);
    const unsigned to_first = lanes & ~fork.to_second, to_second = lanes & fork.to_second;
    if (to_first == 0 || to_second == 0) passed_.push_back(to_first == 0 ? fork.first : fork.second);
    if (to_first != 0) DescendToBestLeaves(fork.first, to_first);
    if (to_second != 0) DescendToBestLeaves(fork.second, to_second);
  }

  void Explore(const Visit& visit) {
    const unsigned lanes = visitor_.Wants(visit.node, visit.cost);
    if (lanes == 0) return;
    if (tree_.nodes[visit.node].is_leaf()) return visitor_.Visit(tree_.nodes[visit.node]);
    const Fork fork = ForkAt(visit.node);
    const bool starts_second = 2 * __builtin_popcount(lanes & fork.to_second) > __builtin_popcount(lanes);
    Explore(starts_second ? fork.second : fork.first);
    Explore(starts_second ? fork.first : fork.second);
  }

  const KdTree<T>& tree_;
  Visitor& visitor_;
  std::vector<Visit> passed_;
};

}  // namespace cdist::CDIST_TARGET
