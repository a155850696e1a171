// A k-d tree over x2. Queries that lie together walk it as a group, one in each lane, nearest box first.
#include <atomic>

#include "kernels/spatial_order.h"
#include "kernels/vector/search/shortcuts.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

template <typename T>
class Tree {
 public:
  Tree(const Search& search, Origin origin)
      : rows_{search.job.x2, search.job.pairs.features, origin.x2, search.job.pairs.x2_rows},
        order_(rows_, search.filter.X2Rows(origin), LeafRows(rows_)),
        boxes_(4 * order_.leaves() * rows_.features),
        copies_(2 * order_.leaves()) {
    const int64_t leaves = order_.leaves();
    ParallelFor(leaves, 10.0 * kLeafRows * rows_.features, [&](int64_t begin, int64_t end) {
      for (int64_t leaf = leaves + begin; leaf < leaves + end; ++leaf) Enclose(leaf);
    });
    for (int64_t cell = leaves - 1; cell > 0; --cell) {
      for (int64_t i = 0; i < 2 * rows_.features; ++i) {
        Box(cell)[i] = std::max(Box(2 * cell)[i], Box(2 * cell + 1)[i]);
      }
    }
    if (!search.filter.IsPerPair()) FindCopies(1, search.k());
  }

  int64_t size() { return order_[1].size(); }
  bool IsLeaf(int64_t cell) const { return cell >= order_.leaves() || copies_[cell]; }

  // For each feature, its lowest value negated, and its highest.
  T* Box(int64_t cell) { return &boxes_[2 * cell * rows_.features]; }

  void Prefetch(int64_t row) const {
    __builtin_prefetch(rows_.x.As<char>() + (rows_.first + row) * row_bytes_);
  }

  // Of copies of one row, only the first k can be found.
  SpatialOrder::Cell RowsOf(int64_t leaf, int64_t k) {
    const SpatialOrder::Cell rows = order_[leaf];
    return {rows.begin, copies_[leaf] ? rows.begin + std::min(k, rows.size()) : rows.end};
  }

 private:
  // The boxes take at most a quarter of x2's own bytes, or a few megabytes.
  static int64_t LeafRows(const Rows& rows) {
    return rows.count * rows.features < 1 << 22 ? kLeafRows
                                                : kLeafRows * 4 * sizeof(T) / Info(rows.x.dtype).size;
  }

  void Enclose(int64_t leaf) {
    T* box = Box(leaf);
    std::fill_n(box, 2 * rows_.features, -kInfinity<T>);
    const SpatialOrder::Cell rows = order_[leaf];
    for (const uint32_t* first = rows.begin; first < rows.end; first += kLanes<T>) {
      int64_t picks[kLanes<T>];
      const int64_t count =
          std::copy(first, std::min<const uint32_t*>(first + kLanes<T>, rows.end), picks) - picks;
      alignas(kVectorBytes) T panel[kMostTreeFeatures][kLanes<T>];
      PackPanels({rows_.x, rows_.features, rows_.first, count, picks}, {0, rows_.features}, panel[0]);
      for (int64_t feature = 0; feature < rows_.features; ++feature) {
        const Vector<T> values = Load(panel[feature]);
        box[2 * feature] = std::max(box[2 * feature], -Lowest(values));
        box[2 * feature + 1] = std::max(box[2 * feature + 1], -Lowest(-values));
      }
    }
  }

  // Marks the largest cells whose box is a point, and puts their k lowest indices first.
  void FindCopies(int64_t cell, int64_t k) {
    bool is_point = true;
    for (int64_t i = 0; i < 2 * rows_.features; i += 2) is_point &= -Box(cell)[i] == Box(cell)[i + 1];
    if (is_point) {
      const SpatialOrder::Cell rows = order_[cell];
      std::nth_element(rows.begin, rows.begin + std::min(k, rows.size()), rows.end);
      copies_[cell] = true;
    } else if (cell < order_.leaves()) {
      FindCopies(2 * cell, k), FindCopies(2 * cell + 1, k);
    }
  }

  const Rows rows_;
  const int64_t row_bytes_ = rows_.features * Info(rows_.x.dtype).size;
  SpatialOrder order_;
  std::vector<T> boxes_;
  std::vector<uint8_t> copies_;
};

template <typename T>
class Walk {
  using V = Vector<T>;
  static constexpr int kWidth = kLanes<T>;

 public:
  Walk(const Search& search, Tree<T>& tree) : search_(search), tree_(tree) {}

  // Returns false if it gave up, because measuring every row would be quicker.
  bool Answer(const Band& group, uint8_t* is_answered) {
    Start(group);
    // In rows gathered, each of which costs about three times what it does in a full search.
    constexpr int64_t kRowsPerDescent = 4;
    int64_t budget = tree_.size() / 3;
    while (!queue_.empty() || count_ > 0) {
      if (queue_.empty() || IsTimeToMeasure()) {
        Measure(group);
        continue;
      }
      if (round_ == 0) std::pop_heap(queue_.begin(), queue_.end());
      Visit visit = queue_.back();
      queue_.pop_back();
      if (visit.gap > widest_bound_) continue;
      if (visit.round != round_) visit = Test(visit.cell);
      while (visit.lanes != 0 && !tree_.IsLeaf(visit.cell)) visit = Descend(visit), budget -= kRowsPerDescent;
      if (visit.lanes != 0) budget -= Gather(group, visit);
      if (budget < 0) return false;
    }
    for (int64_t query = 0; query < group.queries.count; ++query) {
      // The rows that the tree leaves out could tie with an infinite distance.
      if (!(found_.Limit(query) < kInfinity<T>)) continue;
      found_.Write(group, query);
      is_answered[group.RowInEntry(query)] = true;
    }
    return true;
  }

 private:
  struct Visit {
    T gap;           // The least, among
    uint32_t lanes;  // the queries that the cell could serve,
    uint32_t round;  // by their bounds after this many measurements.
    uint32_t cell;

    bool operator<(const Visit& other) const { return gap > other.gap; }
  };

  void Start(const Band& group) {
    panels_ = CeilDiv(group.queries.count, kWidth);
    PackPanels(group.queries, {0, features_}, queries_);
    found_.Start(search_, group);
    found_.PrefetchResults(group);
    std::fill_n(bounds_, kGroupRows, T(-1));
    widest_bound_ = Bound(0);
    std::fill_n(bounds_, group.queries.count, widest_bound_);
    count_ = 0, lanes_ = 0, round_ = 0;
    queue_.assign(1, Test(1));
  }

  template <typename Add>
  CDIST_INLINE Visit Test(uint32_t cell, int64_t features, Add add) const {
    const T* box = tree_.Box(cell);
    V least = Splat(kInfinity<T>);
    uint32_t lanes = 0;
    for (int64_t panel = 0; panel < panels_; ++panel) {
      V sum = {};
      _Pragma("GCC unroll 3") for (int64_t feature = 0; feature < features; ++feature) {
        const V x = Load(queries_ + (panel * features + feature) * kWidth);
        sum = add(sum, x - Min(Max(x, Splat(-box[2 * feature])), Splat(box[2 * feature + 1])));
      }
      const Mask<V> is_served = sum <= Load(bounds_ + panel * kWidth);
      least = is_served ? Min(sum, least) : least;
      lanes |= LaneBits(is_served) << panel * kWidth;
    }
    return {Lowest(least), lanes, round_, cell};
  }

  CDIST_INLINE Visit Test(uint32_t cell) const {
    if (gap_ == Gap::kSum) return Test(cell, features_, [](V sum, V gap) { return sum + Abs(gap); });
    if (gap_ == Gap::kLargest) return Test(cell, features_, [](V sum, V gap) { return Max(sum, Abs(gap)); });
    const auto add_square = [](V sum, V gap) { return MulAdd(gap, gap, sum); };
    return features_ == 3 ? Test(cell, 3, add_square) : Test(cell, features_, add_square);
  }

  // Queues the farther part of a cell, and returns the nearer, unless that can wait too.
  Visit Descend(const Visit& visit) {
    const Visit first = Test(2 * visit.cell), second = Test(2 * visit.cell + 1);
    const bool is_second_nearer = second.gap < first.gap;
    Queue(is_second_nearer ? first : second);
    const Visit nearer = is_second_nearer ? second : first;
    if (round_ > 0 || queue_.empty() || nearer.gap <= queue_[0].gap) return nearer;
    Queue(nearer);
    return {};
  }

  void Queue(const Visit& visit) {
    if (visit.lanes == 0) return;
    queue_.push_back(visit);
    if (round_ == 0) std::push_heap(queue_.begin(), queue_.end());
  }

  int64_t Gather(const Band& group, const Visit& leaf) {
    const SpatialOrder::Cell rows = tree_.RowsOf(leaf.cell, search_.k());
    for (const uint32_t* next = rows.begin; next < rows.end;) {
      if (count_ == kMaxBlock) Measure(group);
      const int64_t count = std::min<int64_t>(rows.end - next, kMaxBlock - count_);
      for (int64_t i = 0; i < count; ++i) indices_[count_ + i] = next[i], tree_.Prefetch(next[i]);
      next += count, count_ += count, lanes_ |= leaf.lanes;
    }
    return rows.size();
  }

  // The first measurement gives the bounds. It comes once the boxes that hold the queries are in.
  bool IsTimeToMeasure() const { return round_ == 0 && count_ >= 4 * search_.k() && queue_[0].gap > 0; }

  void Measure(const Band& group) {
    int64_t queries[kGroupRows] = {}, query_count = 0;
    for (; lanes_ != 0; lanes_ &= lanes_ - 1) queries[query_count++] = __builtin_ctz(lanes_);
    found_.OfferRows(group, queries, query_count, indices_, count_);
    count_ = 0, ++round_;
    for (int64_t i = 0; i < query_count; ++i) bounds_[queries[i]] = Bound(queries[i]);
    widest_bound_ = *std::max_element(bounds_, bounds_ + kGroupRows);
  }

  // The largest gap of a box that could serve this query.
  T Bound(int64_t query) {
    const T limit = found_.Limit(query) * T(1 + 2 * kDistanceMargin);
    const T gap = gap_ != Gap::kSquares ? limit : limit * (metric_.squared ? square_per_unit_ : limit);
    return gap < kInfinity<T> ? gap + std::numeric_limits<T>::min() : kInfinity<T>;
  }

  const Search& search_;
  Tree<T>& tree_;
  const int64_t features_ = search_.job.pairs.features;
  const Metric metric_ = search_.job.metric;
  const Gap gap_ = WithNorm(metric_, [](auto norm) { return norm.GapToBox(); });
  const T square_per_unit_ = WithNorm(metric_, [](auto norm) { return norm.kSquarePerUnit; });

  alignas(kVectorBytes) T queries_[kGroupRows * kMostTreeFeatures], bounds_[kGroupRows];
  int64_t panels_;
  T widest_bound_;
  uint32_t round_;
  std::vector<Visit> queue_;
  Neighbours<T> found_;

  // Rows that wait to be measured, and the queries that they could serve.
  int64_t indices_[kMaxBlock], count_;
  uint32_t lanes_;
};

}  // namespace

template <typename T>
void SearchByTree(const Search& search, Origin origin, uint8_t* is_answered) {
  const Distances& job = search.job;
  Tree<T> tree(search, origin);
  const Rows x1{job.x1, job.pairs.features, origin.x1, job.pairs.rows};
  SpatialOrder queries(x1, search.filter.Queries(origin), kGroupRows * 3 / 2);
  // Where the tree keeps failing, it is only tried now and then.
  constexpr int64_t kTurnsPerTry = 32;
  std::atomic<int64_t> credit = 0;
  ParallelFor(queries.leaves(), kGroupRows * (500.0 + 100 * search.k()), [&](int64_t begin, int64_t end) {
    Walk<T> walk(search, tree);
    for (int64_t leaf = begin; leaf < end; ++leaf) {
      const SpatialOrder::Cell rows = queries[queries.leaves() + leaf];
      for (const uint32_t* next = rows.begin; next < rows.end;) {
        const int64_t count = CeilDiv(rows.end - next, CeilDiv(rows.end - next, kGroupRows));
        int64_t picks[kGroupRows];
        std::copy_n(next, count, picks);
        next += count;
        const Band group{origin, {x1.x, x1.features, x1.first, count, picks}};
        if (credit < 0) {
          ++credit;
        } else {
          credit += walk.Answer(group, is_answered) ? kTurnsPerTry : -kTurnsPerTry;
        }
      }
    }
  });
}

template void SearchByTree<float>(const Search&, Origin, uint8_t*);
template void SearchByTree<double>(const Search&, Origin, uint8_t*);

}  // namespace CDIST_TARGET
}  // namespace cdist
