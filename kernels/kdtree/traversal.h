// Packet traversal: searches a k-d tree for a vector of queries at a time, one in each lane.
#pragma once

#include "kernels/kdtree/tree.h"

namespace cdist {
inline namespace CDIST_TARGET {

// A vector of queries, with their distances to a tree's nodes and leaves. Nearby queries prune best.
template <typename T, typename Gauge>
class Probe {
  using V = Vector<T>;

 public:
  Probe(const Tree<T>& tree, const Gauge& gauge) : tree(tree), gauge(gauge) {}

  // The last query fills the spare lanes.
  void Start(const Rows& queries) {
    queries_ = queries;
    PackPanels(queries, {0, queries.features}, panel_);
  }

  InLanes<T> queries() const { return {panel_, kLanes<T>}; }

  CDIST_INLINE V ToCell(int64_t cell) const { return gauge.ToBox(queries(), tree.Box(cell)); }

  // Calls take(place, sums, distances) for each of the leaf's rows that is in reach of some lane.
  template <typename Take>
  CDIST_INLINE void MeasureLeaf(SpatialOrder::Cell leaf, const V& reach, Take take) const {
    V sums[kLeafRows], distances[kLeafRows];
    Extremes<T> range;
    uint64_t reached = 0;
    for (int64_t i = leaf.size() - 1; i >= 0; --i) {
      const V sum = sums[i] = gauge.Between(queries(), tree.Row(leaf.begin + i));
      range.Include(sum);
      reached += reached + (LanesAtOrBelow(sum, reach) != 0);
    }
    bool is_in_doubt = false;
    for (uint64_t left = gauge.MayBeInDoubt(range.low, range.high) ? reached : 0; left != 0;
         left &= left - 1) {
      const int i = __builtin_ctzll(left);
      is_in_doubt |= gauge.IsInDoubt(sums[i], queries(), tree.Row(leaf.begin + i));
    }
    if (is_in_doubt) MeasureAsCdist(leaf, reached, distances);
    for (const V* measured = distances; reached != 0; reached &= reached - 1) {
      const int i = __builtin_ctzll(reached);
      take(leaf.begin + i, sums[i], is_in_doubt ? *measured++ : gauge.Distance(sums[i]));
    }
  }

  const Tree<T>& tree;
  const Gauge gauge;

 private:
  [[gnu::noinline]] void MeasureAsCdist(SpatialOrder::Cell leaf, uint64_t reached, V* distances) const {
    const FloatMode mode(Denormals::kKeep);
    int64_t picks[kLeafRows], count = 0;
    for (; reached != 0; reached &= reached - 1)
      picks[count++] = tree.IndexAt(leaf.begin + __builtin_ctzll(reached));
    const Rows rows{tree.rows.x, tree.rows.features, tree.rows.first, count, picks};
    MeasureBlock<T>(gauge.metric, rows, queries_, {reinterpret_cast<T*>(distances), kLanes<T>});
  }

  Rows queries_;
  alignas(kVectorBytes) T panel_[kMostTreeFeatures * kLanes<T>];
};

// Takes a visitor through a tree, depth first and the more promising child first. A visitor has:
// - Cost(node): for each lane, a value that is lower for a more promising node;
// - Wants(node, cost): a bit for each lane that the node could still serve;
// - Visit(leaf).
template <typename T, typename Seeker>
class Walk {
  using V = Vector<T>;

 public:
  Walk(const Tree<T>& tree, Seeker& seeker) : tree_(tree), seeker_(seeker) {}

  void Run(unsigned lanes) {
    GoHome({seeker_.Cost(0), 0}, lanes);
    for (; !passed_.empty(); passed_.pop_back()) Explore(passed_.back());
  }

 private:
  struct Visit {
    V cost;
    int64_t cell;
  };

  // A node's children, and the lanes that prefer the second. A tie goes to the child with the lowest index.
  struct Fork {
    Visit first, second;
    unsigned to_second;
  };

  CDIST_INLINE Fork ForkAt(int64_t cell) const {
    const int64_t first = cell + 1, second = cell + tree_.cells[cell].to_second;
    const V one = seeker_.Cost(first), other = seeker_.Cost(second);
    const unsigned takes_ties = -unsigned(tree_.LowestIndex(second) < tree_.LowestIndex(first));
    return {{one, first},
            {other, second},
            LanesAtOrBelow(other, one) & (~LanesAtOrBelow(one, other) | takes_ties)};
  }

  // Takes every lane to its own best leaf first, since one loose bound would stop the whole packet pruning.
  void GoHome(const Visit& visit, unsigned lanes) {
    if (tree_.cells[visit.cell].is_leaf()) return Explore(visit);
    const Fork fork = ForkAt(visit.cell);
    const unsigned to_first = lanes & ~fork.to_second, to_second = lanes & fork.to_second;
    if (to_first == 0 || to_second == 0) passed_.push_back(to_first == 0 ? fork.first : fork.second);
    if (to_first != 0) GoHome(fork.first, to_first);
    if (to_second != 0) GoHome(fork.second, to_second);
  }

  void Explore(const Visit& visit) {
    const unsigned lanes = seeker_.Wants(visit.cell, visit.cost);
    if (lanes == 0) return;
    if (tree_.cells[visit.cell].is_leaf()) return seeker_.Visit(tree_.cells[visit.cell]);
    const Fork fork = ForkAt(visit.cell);
    const bool starts_second = 2 * __builtin_popcount(lanes & fork.to_second) > __builtin_popcount(lanes);
    Explore(starts_second ? fork.second : fork.first);
    Explore(starts_second ? fork.first : fork.second);
  }

  const Tree<T>& tree_;
  Seeker& seeker_;
  std::vector<Visit> passed_;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
