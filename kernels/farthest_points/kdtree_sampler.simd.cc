// Farthest-point sampling with a k-d tree. Each node stores its farthest row, and a new pick visits only the
// nodes whose box is nearer to it than that row's distance.
#include "kernels/farthest_points/samplers.h"
#include "kernels/kdtree/tree.h"
#include "kernels/simd/select.h"

namespace cdist::CDIST_TARGET {
namespace {

template <typename T, typename BoxDistance>
class KdTreeSampler {
  using V = Vector<T>;
  using Indices = Mask<V>;

 public:
  KdTreeSampler(const KdTree<T>& tree, const BoxDistance& box_distance)
      : tree_(tree),
        box_distance_(box_distance),
        least_(tree.size() + kLanes<T>, ToKey(kInfinity<T>)),
        indices_(tree.size() + kLanes<T>),
        farthest_(tree.nodes.size(), {{0, 0}, kInfinity<T>}) {
    std::copy_n(tree.indices(), tree.size(), indices_.begin());
  }

  // Takes in a pick, and returns the farthest row that is left.
  FarRow<KeyOf<T>> Pick(int64_t index) {
    pick_ = index;
    ReadFloats(tree_.rows.x, tree_.rows.Offset(index), box_distance_.features(), values_);
    const FloatMode mode(BoxDistance::kDenormals);
    Update(0);
    return farthest_[0].row;
  }

 private:
  struct Farthest {
    FarRow<KeyOf<T>> row;
    T reach;  // A pick whose sum to the box is larger changes nothing in the node.
  };

  InEveryLane<T> pick() const { return {values_, 1}; }

  void Update(int64_t node) {
    const KdOrder::Node own = tree_.nodes[node];
    if (own.is_leaf()) return UpdateLeaf(node, own);
    const int64_t first = node + 1, second = node + own.to_second;
    const T to_first = box_distance_.ToBox(pick(), tree_.Box(first))[0],
            to_second = box_distance_.ToBox(pick(), tree_.Box(second))[0];
    if (to_first <= farthest_[first].reach) Update(first);
    if (to_second <= farthest_[second].reach) Update(second);
    farthest_[node] =
        farthest_[first + farthest_[second].row.IsBefore(farthest_[first].row) * (second - first)];
  }

  void UpdateLeaf(int64_t node, KdOrder::Node leaf) {
    Indices highest = {};
    KeyOf<T>* const least = least_.data();
    // Places whose distance may fall, but needs cdist's bits.
    int64_t doubtful[kSampledLeafRows], doubts = 0;
    for (int64_t place = leaf.begin; place < leaf.end; place += kLanes<T>) {
      const V sum = box_distance_.Between(pick(), tree_.RowsFrom(place));
      const Indices before = Load(least + place), is_own = FirstLanes<T>(leaf.end - place);
      Indices distances = Indices(box_distance_.Distance(sum));
      if (box_distance_.NeedsRemeasuring(sum, pick(), tree_.RowsFrom(place))) {
        distances = before;
        for (unsigned lanes = LaneBits(is_own & (sum <= box_distance_.Reach(V(before)))); lanes != 0;
             lanes &= lanes - 1)
          doubtful[doubts++] = place + __builtin_ctz(lanes);
      }
      const Indices after = Load(&indices_[place]) == KeyOf<T>(pick_) ? Indices{} : Min(distances, before);
      Store(least + place, is_own ? after : before);
      highest = is_own ? Max(after, highest) : highest;
    }
    if (doubts > 0) highest = Remeasure(leaf, doubtful, doubts);
    const KeyOf<T> key = Highest(highest);
    Indices first = Splat(kNoKey<KeyOf<T>>);
    for (int64_t place = leaf.begin; place < leaf.end; place += kLanes<T>) {
      const Indices ties = (Load(least + place) == key) & FirstLanes<T>(leaf.end - place);
      first = ties ? Min(Load(&indices_[place]), first) : first;
    }
    farthest_[node] = {{key, Lowest(first)},
                       key > 0 ? box_distance_.Reach(Splat(BitCast<T>(key)))[0] : T(-1)};
  }

  // Returns the leaf's highest key.
  [[gnu::noinline]] Indices Remeasure(KdOrder::Node leaf, const int64_t* places, int64_t count) {
    const FloatMode mode(Denormals::kKeep);
    int64_t picks[kSampledLeafRows];
    T distances[kSampledLeafRows];
    for (int64_t i = 0; i < count; ++i) picks[i] = tree_.IndexAt(places[i]);
    const Rows& rows = tree_.rows;
    MeasureBlock<T>(box_distance_.metric, rows.Slice(pick_, 1),
                    {rows.x, rows.features, rows.first, count, picks}, {distances, 0});
    for (int64_t i = 0; i < count; ++i)
      least_[places[i]] = std::min(least_[places[i]], BitCast<KeyOf<T>>(distances[i]));
    return Splat(*std::max_element(&least_[leaf.begin], &least_[leaf.end]));
  }

  const KdTree<T>& tree_;
  const BoxDistance box_distance_;
  std::vector<KeyOf<T>> least_;     // Distances to the picks, as keys, since denormals may be flushed here.
  std::vector<KeyOf<T>> indices_;   // The tree's indices, widened to a lane.
  std::vector<Farthest> farthest_;  // By node.
  int64_t pick_;
  T values_[kMaxTreeFeatures];
};

}  // namespace

template <typename T>
void SampleByKdTree(Metric metric, const Rows& rows, RowMask mask, Picks& picks) {
  const KdTree<T> tree(rows, mask, kSampledLeafRows);
  WithBoxDistance<T>(metric, tree, [&](auto box_distance) {
    KdTreeSampler<T, decltype(box_distance)> sampler(tree, box_distance);
    while (!picks.is_full()) {
      const FarRow<KeyOf<T>> next = sampler.Pick(picks.last());
      if (next.distance == 0) return;
      picks.Add(next.index);
    }
  });
}

template void SampleByKdTree<float>(Metric, const Rows&, RowMask, Picks&);
template void SampleByKdTree<double>(Metric, const Rows&, RowMask, Picks&);

}  // namespace cdist::CDIST_TARGET
