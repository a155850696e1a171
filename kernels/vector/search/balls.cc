#include "kernels/vector/search/balls.h"

#include "kernels/vector/search/rank.h"
#include "kernels/vector/space/within.h"
#include "kernels/ways.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

template <typename T>
struct InBalls : ReductionDefaults {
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

  void Offer(int64_t row, const Offered<T>& offered, State& state) const {
    Ball<T>& ball = state.balls[row];
    uint64_t lanes[kMaxBlock / 64];
    const int64_t kept = ball.first.size();
    for (int64_t first = 0; first < offered.count; first += 64) {
      lanes[first / 64] = LanesAtOrBelow(offered.values + first, std::min<int64_t>(64, offered.count - first), state.radii[row]);
      ball.count += __builtin_popcountll(lanes[first / 64]);
    }
    ball.first.resize(std::min(ball.count, search.most));
    auto *next = ball.first.data() + kept, *const end = ball.first.data() + ball.first.size();
    for (int64_t first = 0; next < end; first += 64) {
      for (uint64_t left = lanes[first / 64]; left != 0 && next < end; left &= left - 1) {
        const int64_t place = first + __builtin_ctzll(left);
        *next++ = {offered.indices[place], offered.values[place]};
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

// The rows of a tree that may lie in a ball of some query of a band.
template <typename T, typename Gauge>
class Gathering {
  static constexpr int kPanels = kGroupRows / kLanes<T>;

 public:
  Gathering(const Tree<T>& tree, const Gauge& gauge, const Band& band, Radii radii) : tree_(tree), gauge_(gauge) {
    T each[kGroupRows];
    for (int64_t i = 0; i < band.queries.count; ++i) each[i] = radii.Of<T>(band.origin, band.RowInEntry(i));
    std::fill(each + band.queries.count, each + kGroupRows, T(0));
    std::fill_n(panels_, kGroupRows * gauge.features(), T(0));
    PackPanels(band.queries, {0, gauge.features()}, panels_);
    for (int i = 0; i < kPanels; ++i) {
      const auto is_used = FirstLanes<T>(band.queries.count - i * kLanes<T>);
      reaches_[i] = is_used ? gauge.Reach(Load(each + i * kLanes<T>)) : Splat<T>(-1);
    }
  }

  void Append(int64_t cell, std::vector<uint32_t>& rows) const {
    if (!IsInReach([&](InLanes<T> queries) { return gauge_.ToBox(queries, tree_.Box(cell)); })) return;
    const SpatialOrder::Cell own = tree_.cells[cell];
    if (!own.is_leaf()) return Append(cell + 1, rows), Append(cell + own.to_second, rows);
    uint64_t reached = 0;
    for (int64_t place = own.end; place-- > own.begin;) {
      reached += reached + IsInReach([&](InLanes<T> queries) { return gauge_.Between(queries, tree_.Row(place)); });
    }
    for (; reached != 0; reached &= reached - 1) rows.push_back(tree_.IndexAt(own.begin + __builtin_ctzll(reached)));
  }

 private:
  template <typename SumFrom>
  CDIST_INLINE bool IsInReach(SumFrom sum_from) const {
    unsigned lanes = 0;
    CDIST_UNROLL
    for (int i = 0; i < kPanels; ++i) {
      lanes |= LanesAtOrBelow(sum_from({panels_ + i * kLanes<T> * gauge_.features(), kLanes<T>}), reaches_[i]);
    }
    return lanes != 0;
  }

  const Tree<T>& tree_;
  const Gauge gauge_;
  alignas(kVectorBytes) T panels_[kGroupRows * kMostTreeFeatures];
  Vector<T> reaches_[kPanels];
};

template <typename T>
void SearchTree(const InBalls<T>& reduction, Origin origin, int64_t query_count) {
  const BallSearch<T>& search = reduction.search;
  const Distances& job = search.job;
  const Rows x1{job.x1, job.pairs.features, origin.x1, query_count};
  const Tree<T> tree({job.x2, x1.features, origin.x2, reduction.x2_rows}, search.filter.X2Rows(origin), kLeafRows);
  // Only an infinite ball can hold a row that is not finite, or belong to one.
  const RowMask admitted = search.filter.Queries(origin);
  std::vector<uint8_t> is_bounded(query_count);
  for (int64_t row = 0; row < query_count; ++row) {
    is_bounded[row] = admitted.Admits(row) && search.radii.template Of<T>(origin, row) < kInfinity<T>;
  }
  std::optional<SpatialOrder> own_order;
  const SpatialOrder& queries = OrderOfQueries(x1, {{is_bounded.data(), 1}}, tree, own_order);
  std::vector<int64_t> infinite, masked;
  for (int64_t row : queries.masked) (admitted.Admits(row) ? infinite : masked).push_back(row);

  ReduceChosen<T>(job, search.filter, reduction, origin, infinite, reduction.x2_rows);
  ReduceChosen<T>(job, search.filter, reduction, origin, masked, 0);
  ReduceChosen<T>(job, search.filter, reduction, origin, queries.not_finite, 0);
  const auto gather = [&](const Band& band, std::vector<uint32_t>& rows) {
    WithGauge<T>(job.metric, x1.features, [&](auto gauge) {
      const Gathering<T, decltype(gauge)> gathering(tree, gauge, band, search.radii);
      const FloatMode mode(gauge.kDenormals);
      gathering.Append(0, rows);
    });
  };
  ReduceGathered<T>(job, search.filter, reduction, origin, queries, kGroupRows, 500, gather);
  shortcut_counts[kTree] += queries.size();
}

}  // namespace

template <typename T>
void BallSearch<T>::Run(Origin origin, int64_t queries, int64_t x2_rows) const {
  const InBalls<T> reduction{{}, *this, x2_rows};
  if (GapOf(job.metric) != Gap::kNone && TreePaysForBalls({queries, x2_rows, job.pairs.features, 1})) {
    return SearchTree(reduction, origin, queries);
  }
  ReduceRows<T>(job, filter, reduction, {{}, origin, queries, x2_rows}, {});
}

template struct BallSearch<float>;
template struct BallSearch<double>;

}  // namespace CDIST_TARGET

namespace {

template <typename T>
void FindIn(const Distances& job, const Balls& balls, int64_t* picks, int64_t* counts) {
  const Pairs& pairs = job.pairs;
  const int64_t k = pairs.columns;
  const auto write = [&](const Origin& origin, int64_t query, Ball<T>& ball) {
    using Member = typename Ball<T>::Member;
    const int64_t offset = origin.y + query * k, found = ball.first.size();
    const Member padding = balls.pads_with_first && found > 0 ? ball.first[0] : Member{-1, kInfinity<T>};
    T distances[kMaxBlock];
    for (int64_t first = 0; first < k; first += kMaxBlock) {
      const int64_t count = std::min(kMaxBlock, k - first);
      for (int64_t i = 0; i < count; ++i) {
        const Member member = first + i < found ? ball.first[first + i] : padding;
        picks[offset + first + i] = member.index, distances[i] = member.distance;
      }
      WriteFloats(distances, count, job.y, offset + first);
    }
    counts[offset / k] = ball.count;
  };
  const BallSearch<T> search{job, balls.filter, balls.radii, k, write};
  pairs.ForEachEntry([&](int64_t entry) { search.Run(pairs.batch.Locate(entry), pairs.rows, pairs.x2_rows); });
}

}  // namespace

template <>
void FindInBalls<kTarget>(const Distances& job, const Balls& balls, int64_t* picks, int64_t* counts) {
  (job.InDouble() ? FindIn<double> : FindIn<float>)(job, balls, picks, counts);
}

}  // namespace cdist
