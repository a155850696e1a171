#include "kernels/ball_query/ball_search.h"
#include "kernels/kdtree/traversal.h"
#include "kernels/runtime/cost_model.h"
#include "kernels/simd/radix_sort.h"
#include "kernels/simd/select.h"

namespace cdist {
namespace CDIST_TARGET {
namespace {

// The brute-force ball query, as a row reduction.
template <typename T>
struct BruteForceBalls : ReductionDefaults {
  struct State {
    std::vector<Ball<T>> balls;
    T radii[kMaxBlock];
  };

  const BallSearch<T>& search;
  int64_t x2_rows;

  int64_t ValuesPerRow() const { return std::clamp<int64_t>(x2_rows, 1, search.most + 1); }

  void Start(const Band& band, State& state) const {
    state.balls.resize(band.queries.count);
    for (int64_t row = 0; row < band.queries.count; ++row) {
      state.balls[row].first.clear(), state.balls[row].count = 0;
      state.radii[row] = search.radii.template Of<T>(band.origin, band.RowInEntry(row));
    }
  }

  void Push(int64_t row, const Incoming<T>& incoming, State& state) const {
    Ball<T>& ball = state.balls[row];
    uint64_t lanes[kMaxBlock / 64];
    const int64_t kept = ball.first.size();
    for (int64_t first = 0; first < incoming.count; first += 64) {
      lanes[first / 64] = LanesAtOrBelow(incoming.values + first,
                                         std::min<int64_t>(64, incoming.count - first), state.radii[row]);
      ball.count += __builtin_popcountll(lanes[first / 64]);
    }
    ball.first.resize(std::min(ball.count, search.most));
    auto *next = ball.first.data() + kept, *const end = ball.first.data() + ball.first.size();
    for (int64_t first = 0; next < end; first += 64) {
      for (uint64_t left = lanes[first / 64]; left != 0 && next < end; left &= left - 1) {
        const int64_t place = first + __builtin_ctzll(left);
        *next++ = {incoming.indices[place], incoming.values[place]};
      }
    }
  }

  void Merge(const State& later, State& state) const {
    for (size_t row = 0; row < state.balls.size(); ++row) {
      Ball<T>& ball = state.balls[row];
      ball.count += later.balls[row].count;
      ball.first.insert(ball.first.end(), later.balls[row].first.begin(), later.balls[row].first.end());
      ball.first.resize(std::min(ball.count, search.most));
    }
  }

  void Write(const Band& band, State& state) const {
    for (int64_t row = 0; row < band.queries.count; ++row) {
      search.take(band.origin, band.RowInEntry(row), state.balls[row]);
    }
  }
};

// The k-d tree's ball query: gathers the rows in any ball of a packet, sorts them once, and scatters them.
template <typename T, typename BoxDistance>
class BallPacket {
  using V = Vector<T>;

 public:
  BallPacket(const BallSearch<T>& search, const KdTree<T>& tree, const BoxDistance& box_distance)
      : search_(search), tree_(tree), packet_(tree, box_distance) {}

  void Answer(const Band& band) {
    band_ = &band;
    if (search_.prefetch) search_.prefetch(band);
    packet_.Start(band.queries);
    radii_ = unlisted_ = Splat(-kInfinity<T>), own_ = Indices{} - 1, counts_ = Indices{};
    for (int lane = 0; lane < band.queries.count; ++lane) {
      radii_[lane] = search_.radii.template Of<T>(band.origin, band.RowInEntry(lane));
      if (search_.unlisted)
        unlisted_[lane] = search_.unlisted->template Of<T>(band.origin, band.RowInEntry(lane));
      if (search_.filter.excludes_self) own_[lane] = band.RowInEntry(lane);
      balls_[lane].first.clear();
    }
    // Compared as keys, since denormals may be flushed during the traversal.
    highest_keys_ = FirstLanes<T>(band.queries.count) ? Indices(Abs(radii_)) : Indices{} - 1;
    {
      const FloatMode mode(BoxDistance::kDenormals);
      reach_ = highest_keys_ >= 0 ? packet_.box_distance.Reach(radii_) : Splat<T>(-1);
      Gather(0);
    }
    Scatter();
    for (int lane = 0; lane < band.queries.count; ++lane) {
      balls_[lane].count = counts_[lane];
      search_.take(band.origin, band.RowInEntry(lane), balls_[lane]);
    }
  }

 private:
  using Indices = Mask<V>;

  struct Gathered {
    V distances[kMaxGathered];
    uint32_t lanes[kMaxGathered];     // A bit for each ball that holds the row.
    uint64_t order[2][kMaxGathered];  // The row's index in the high half, and its place here in the low.
  };

  void Gather(int64_t node) {
    for (; LanesAtOrBelow(packet_.ToNode(node), reach_) != 0; node += tree_.nodes[node].to_second) {
      if (tree_.nodes[node].is_leaf()) return Visit(tree_.nodes[node]);
      Gather(node + 1);
    }
  }

  void Visit(KdOrder::Node leaf) {
    if (size_ + kLeafRows > kMaxGathered) Scatter();
    const bool is_per_pair = search_.filter.IsPerPair(), lists = search_.most > 0;
    int64_t size = size_;
    Indices counts = counts_;
    packet_.MeasureLeaf(leaf, reach_, [&](int64_t place, V, V distances) __attribute__((always_inline)) {
      const KeyOf<T> row = tree_.IndexAt(place);
      Indices keys = own_ == row ? Splat(kNoKey<KeyOf<T>>) : Indices(distances);
      if (is_per_pair) keys = ApplyPairMask(keys, row);
      counts = keys <= highest_keys_ ? counts + 1 : counts;
      if (!lists) return;
      const unsigned lanes = LanesAtOrBelow(keys, highest_keys_) & ~LanesAtOrBelow(keys, Indices(unlisted_));
      if (lanes == 0) return;
      gathered_.distances[size] = distances, gathered_.lanes[size] = lanes;
      gathered_.order[0][size] = uint64_t(row) << 32 | size;
      ++size;
    });
    size_ = size, counts_ = counts;
  }

  Indices ApplyPairMask(Indices keys, int64_t row) const {
    for (unsigned lanes = LanesAtOrBelow(keys, highest_keys_); lanes != 0; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      if (!search_.filter.PairsOf(band_->origin, band_->RowInEntry(lane))[row]) keys[lane] = kNoKey<KeyOf<T>>;
    }
    return keys;
  }

  void Scatter() {
    using Member = typename Ball<T>::Member;
    if (size_ == 0) return;
    const int64_t size = std::exchange(size_, 0);
    const uint64_t* order = gathered_.order[0];
    if (search_.sorts) order = RadixSort(gathered_.order[0], size, 32, tree_.rows.count, gathered_.order[1]);
    int32_t lanes[kMaxGathered + 64];
    for (int64_t i = 0; i < size; ++i) lanes[i] = gathered_.lanes[uint32_t(order[i])];
    std::fill_n(lanes + size, 64, 0);
    for (int lane = 0; lane < band_->queries.count; ++lane) {
      Member found[kMaxGathered], *next = found;
      for (int64_t first = 0; first < size && next - found < search_.most; first += 64) {
        uint64_t held = 0;
        CDIST_UNROLL
        for (int i = 0; i < 64; i += kLanes<float>)
          held |= uint64_t(LaneBits(Load(lanes + first + i) << (31 - lane))) << i;
        for (; held != 0; held &= held - 1) {
          const uint64_t entry = order[first + __builtin_ctzll(held)];
          *next++ = {int64_t(entry >> 32), gathered_.distances[uint32_t(entry)][lane]};
        }
      }
      std::vector<Member>& members = balls_[lane].first;
      const auto middle = members.insert(members.end(), found, next);
      if (search_.sorts) std::inplace_merge(members.begin(), middle, members.end());
      if (int64_t(members.size()) > search_.most) members.resize(search_.most);
    }
  }

  const BallSearch<T>& search_;
  const KdTree<T>& tree_;
  Packet<T, BoxDistance> packet_;
  const Band* band_;
  V radii_, unlisted_, reach_;
  Indices highest_keys_, own_, counts_;
  Ball<T> balls_[kLanes<T>];
  Gathered& gathered_ = Scratch<Gathered>();
  int64_t size_ = 0;
};

template <typename T>
void SearchTree(const BruteForceBalls<T>& reduction, Origin origin, int64_t query_count) {
  const BallSearch<T>& search = reduction.search;
  const DistanceJob& job = search.job;
  const Rows x1{job.x1, job.pairs.features, origin.x1, query_count};
  const KdTree<T> tree({job.x2, x1.features, origin.x2, reduction.x2_rows}, search.filter.X2Rows(origin),
                       kLeafRows);
  // The tree lacks rows that are not finite, so queries with an infinite radius use brute force.
  const RowMask kept = search.filter.Queries(origin);
  std::vector<uint8_t> is_bounded(query_count);
  for (int64_t row = 0; row < query_count; ++row) {
    // In double, which saves rounding the radius.
    is_bounded[row] = kept.Keeps(row) && search.radii.template Of<double>(origin, row) < INFINITY;
  }
  std::optional<KdOrder> own_order;
  const KdOrder& queries = OrderOfQueries(x1, {{is_bounded.data(), 1}}, tree, own_order);
  std::vector<int64_t> infinite, masked;
  for (int64_t row : queries.masked) (kept.Keeps(row) ? infinite : masked).push_back(row);

  ReduceChosen<T>(job, search.filter, reduction, origin, infinite, reduction.x2_rows);
  ReduceChosen<T>(job, search.filter, reduction, origin, masked, 0);
  ReduceChosen<T>(job, search.filter, reduction, origin, queries.not_finite, 0);
  WithBoxDistance<T>(job.metric, tree, [&](auto box_distance) {
    ParallelFor(CeilDiv(queries.size(), kLanes<T>), kLanes<T> * 1000, [&](int64_t begin, int64_t end) {
      BallPacket<T, decltype(box_distance)> balls(search, tree, box_distance);
      int64_t picks[kLanes<T>];
      for (int64_t place = begin * kLanes<T>; place < end * kLanes<T>; place += kLanes<T>) {
        balls.Answer({origin, queries.RowsAt(place, kLanes<T>, picks)});
      }
    });
  });
  shortcut_counts[kKdTree] += queries.size();
}

}  // namespace

template <typename T>
void BallSearch<T>::Run(Origin origin, int64_t queries, int64_t x2_rows) const {
  const BruteForceBalls<T> reduction{{}, *this, x2_rows};
  if (HasBoxNorm(job.metric) && TreePaysForBalls({queries, x2_rows, job.pairs.features, 1})) {
    return SearchTree(reduction, origin, queries);
  }
  ReduceRows<T>(job, filter, reduction, {{}, origin, queries, x2_rows}, {});
}

template struct BallSearch<float>;
template struct BallSearch<double>;

}  // namespace CDIST_TARGET

namespace {

template <typename T>
void FindIn(const DistanceJob& job, const BallOptions& balls, int64_t* picks, int64_t* counts) {
  const Pairs& pairs = job.pairs;
  const int64_t k = pairs.columns;
  const auto write = [&](const Origin& origin, int64_t query, Ball<T>& ball) {
    using Member = typename Ball<T>::Member;
    const int64_t offset = origin.y + query * k, found = ball.first.size();
    const Member padding = balls.pads_with_first && found > 0 ? ball.first[0] : Member{-1, kInfinity<T>};
    T distances[kMaxBlock];
    for (int64_t first = 0; first < k; first += kMaxBlock) {
      const int64_t count = std::min(kMaxBlock, k - first);
      int64_t* const indices = picks + offset + first;
      const Member* members = ball.first.data();
      int64_t i = 0;
      for (const int64_t used = std::min(count, found - first); i < used; ++i) {
        indices[i] = members[first + i].index, distances[i] = members[first + i].distance;
      }
      for (; i < count; ++i) indices[i] = padding.index, distances[i] = padding.distance;
      WriteFloats(distances, count, job.y, offset + first);
    }
    counts[offset / k] = ball.count;
  };
  const auto prefetch = [&](const Band& band) {
    for (int64_t query = 0; query < band.queries.count; ++query) {
      const int64_t offset = band.origin.y + band.RowInEntry(query) * k;
      PrefetchToWrite({picks, DType::kInt64}, offset, k), PrefetchToWrite(job.y, offset, k);
    }
  };
  const BallSearch<T> search{job, balls.filter, balls.radii, k, write, prefetch};
  pairs.ForEachEntry(
      [&](int64_t entry) { search.Run(pairs.batch.Locate(entry), pairs.rows, pairs.x2_rows); });
}

}  // namespace

template <>
void FindInBalls<kTarget>(const DistanceJob& job, const BallOptions& balls, int64_t* picks, int64_t* counts) {
  (job.InDouble() ? FindIn<double> : FindIn<float>)(job, balls, picks, counts);
}

}  // namespace cdist
