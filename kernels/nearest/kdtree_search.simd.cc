// k-nearest-neighbour search in a k-d tree over x2, for a packet of nearby queries at a time.
#include "kernels/kdtree/traversal.h"
#include "kernels/nearest/lane_lists.h"
#include "kernels/nearest/search.h"

namespace cdist::CDIST_TARGET {
namespace {

template <typename T, typename BoxDistance, typename Lists>
class NearestPacket {
  using V = Vector<T>;
  using Keys = Vector<KeyOf<T>>;

 public:
  NearestPacket(const Search& search, const KdTree<T>& tree, const BoxDistance& box_distance)
      : search_(search), tree_(tree), packet_(tree, box_distance), traversal_(tree, *this) {}

  void Answer(const Band& band, Outcome* outcomes) {
    packet_.Start(band.queries);
    const unsigned ties = search_.filter.IsPerPair() ? 0 : TiesWithEveryRow();
    const unsigned lanes = ((1u << band.queries.count) - 1) & ~ties;
    is_searching_ = InLanesOf(lanes);
    radii_ = V{};
    for (int lane = 0; lane < band.queries.count; ++lane) {
      const int64_t row = band.RowInEntry(lane);
      radii_[lane] = search_.radii.Of<T>(band.origin, row);
      flags_[lane] = search_.filter.PairsOf(band.origin, row);
      search_.PrefetchResults(band.origin, row);
    }
    lists_.Start(search_.k(), tree_.size());
    if (lanes != 0) {
      const FloatMode mode(BoxDistance::kDenormals);
      Tighten();
      traversal_.Run(lanes);
    }
    // Rows that are not finite are not in the tree, and could tie with an infinite k-th distance.
    const auto has_limit = (V(lists_.LastKeys()) < kInfinity<T>) | (radii_ < kInfinity<T>);
    const unsigned answered = tree_.not_finite.empty() ? lanes : lanes & LaneBits(has_limit);
    for (int lane = 0; lane < band.queries.count; ++lane) {
      if (ties >> lane & 1) outcomes[band.RowInEntry(lane)] = Outcome::kTiesWithEveryRow;
      if (!(answered >> lane & 1)) continue;
      search_.Write<T>(band, lane, lists_.Sorted(lane));
      outcomes[band.RowInEntry(lane)] = Outcome::kAnswered;
    }
  }

  CDIST_INLINE V Cost(int64_t node) const { return packet_.ToNode(node); }

  CDIST_INLINE unsigned Wants(int64_t node, V sum) {
    const unsigned lanes = LanesAtOrBelow(sum, reach_);
    if (lanes == 0 || LanesAtOrBelow(sum, well_within_) != 0) return lanes;
    // The node's best row could at most roughly tie with the k-th, so its lowest index decides.
    const Keys least = Keys(packet_.box_distance.Least(sum));
    const auto comes_first = KeyOf<T>(tree_.LowestIndex(node)) < lists_.LastIndices();
    return lanes & LaneBits((comes_first ? least - 1 : least) < last_keys_);
  }

  void Visit(KdOrder::Node leaf) {
    if (search_.filter.IsPerPair()) return VisitMasked(leaf);
    packet_.MeasureLeaf(leaf, reach_, [&](int64_t place, V sums, V distances) __attribute__((always_inline)) {
      lists_.Push(sums <= reach_ ? Keys(distances) : Splat(kNoKey<KeyOf<T>>), tree_.IndexAt(place));
    });
    Tighten();
  }

 private:
  // Lanes whose query is so distant that all its differences round alike, or is a cosine's zero row.
  unsigned TiesWithEveryRow() const {
    unsigned lanes = packet_.box_distance.metric.p < 1 ? 0 : UINT32_MAX;  // A smaller p subtracts in double.
    for (int64_t i = 0; i < packet_.box_distance.features(); ++i) {
      const V x = packet_.queries()(i);
      lanes &= LaneBits(x - tree_.Box(0)[2 * i] == x - tree_.Box(0)[2 * i + 1]);
    }
    return packet_.box_distance.ZeroRows(packet_.queries()) | lanes;
  }

  // Each scattered flag misses the cache, so the needed ones are listed first and then read without branches.
  void VisitMasked(KdOrder::Node leaf) {
    V found[kLeafRows];
    KeyOf<T> rows[kLeafRows], kept[kLeafRows] = {};
    uint16_t pairs[(kLeafRows + 1) * kLanes<T>];
    int64_t count = 0, pair_count = 0;
    packet_.MeasureLeaf(leaf, reach_, [&](int64_t place, V sums, V distances) {
      const unsigned lanes = LanesAtOrBelow(sums, reach_);
      CDIST_UNROLL
      for (int lane = 0; lane < kLanes<T>; ++lane)
        pairs[pair_count] = count * kLanes<T> + lane, pair_count += lanes >> lane & 1;
      found[count] = distances, rows[count++] = tree_.IndexAt(place);
    });
    const auto flag = [&](int64_t i) { return flags_[pairs[i] % kLanes<T>] + rows[pairs[i] / kLanes<T>]; };
    for (int64_t i = 0; i < pair_count; ++i) __builtin_prefetch(flag(i));
    for (int64_t i = 0; i < pair_count; ++i)
      kept[pairs[i] / kLanes<T>] |= (*flag(i) != 0) << pairs[i] % kLanes<T>;
    for (int64_t i = 0; i < count; ++i) {
      if (kept[i] != 0) lists_.Push(InLanesOf(kept[i]) ? Keys(found[i]) : Splat(kNoKey<KeyOf<T>>), rows[i]);
    }
    Tighten();
  }

  CDIST_INLINE static Keys InLanesOf(KeyOf<T> bits) { return (Splat(bits) >> LaneNumbers<T>() & 1) != 0; }

  CDIST_INLINE void Tighten() {
    last_keys_ = lists_.LastKeys();
    const V last = V(last_keys_), limit = ((radii_ < last) | (last != last)) ? radii_ : last;
    reach_ = is_searching_ ? packet_.box_distance.Reach(limit) : Splat<T>(-1);
    well_within_ =
        Min(reach_, Splat(std::numeric_limits<T>::max())) * T(0.999) - 2 * std::numeric_limits<T>::min();
  }

  const Search& search_;
  const KdTree<T>& tree_;
  Packet<T, BoxDistance> packet_;
  Traversal<T, NearestPacket> traversal_;
  Lists lists_;
  Keys last_keys_, is_searching_;
  V radii_, reach_, well_within_;
  const uint8_t* flags_[kLanes<T>];
};

template <typename Lists, typename T, typename BoxDistance>
void AnswerAll(const Search& search, Origin origin, const KdTree<T>& tree, const KdOrder& queries,
               const BoxDistance& box_distance, Outcome* outcomes) {
  const double cycles = kLanes<T> * (100.0 + 20 * search.k());
  ParallelFor(CeilDiv(queries.size(), kLanes<T>), cycles, [&](int64_t begin, int64_t end) {
    NearestPacket<T, BoxDistance, Lists> visitor(search, tree, box_distance);
    int64_t picks[kLanes<T>];
    for (int64_t place = begin * kLanes<T>; place < end * kLanes<T>; place += kLanes<T>) {
      visitor.Answer({origin, queries.RowsAt(place, kLanes<T>, picks)}, outcomes);
    }
  });
}

}  // namespace

template <typename T>
void SearchKdTree(const Search& search, Origin origin, Outcome* outcomes) {
  const DistanceJob& job = search.job;
  // Of copies of one row, only the first k can be found.
  const KdTree<T> tree(job.X2Rows(origin), search.filter.X2Rows(origin), kLeafRows,
                       search.filter.IsPerPair() ? INT64_MAX : search.k());
  if (tree.size() == 0) return;
  std::optional<KdOrder> own_order;
  const KdOrder& queries = OrderOfQueries(job.X1Rows(origin), search.filter.Queries(origin), tree, own_order);
  WithBoxDistance<T>(job.metric, tree, [&](auto box_distance) {
    search.k() <= kMaxInLanes
        ? AnswerAll<LaneLists<T>>(search, origin, tree, queries, box_distance, outcomes)
        : AnswerAll<LaneReservoirs<T>>(search, origin, tree, queries, box_distance, outcomes);
  });
}

template void SearchKdTree<float>(const Search&, Origin, Outcome*);
template void SearchKdTree<double>(const Search&, Origin, Outcome*);

}  // namespace cdist::CDIST_TARGET
