// nearest: runs the chosen algorithm, and then brute force for the queries that remain unanswered.
#include <optional>

#include "kernels/nearest/lower_bound_scan.h"

namespace cdist {
namespace {

// Brute force, as a row reduction, with the lower-bound scan as its Prune.
template <typename T>
struct Nearest : ReductionDefaults {
  struct State {
    TopK<T> found;
    std::optional<LowerBoundScan<T>> scan;
    int64_t blocks_to_skip;  // Before the next lower-bound scan.
  };

  const Search& search;

  int64_t ValuesPerRow() const { return search.k(); }
  bool TakesSquares() const { return search.TakesSquares(); }

  void Start(const Band& band, State& state) const {
    state.found.Start(search, band), state.scan.reset();
    // Until then, most rows would be among some query's best so far.
    state.blocks_to_skip = CeilDiv(search.k() * (band.queries.count + 1), kMaxBlock);
  }

  int64_t Prune(const Band& band, int64_t* indices, int64_t count, State& state) const {
    constexpr int64_t kBackOff = 15;  // Blocks to skip after a scan that pruned too little.
    if (AreSettled(band, state.found)) return 0;
    if (--state.blocks_to_skip >= 0 || search.AlgorithmFor(band.queries.count) != kScan) return count;
    if (!state.scan) state.scan.emplace(search, band);
    if (!state.scan->Push(indices, count, state.found)) return state.blocks_to_skip = kBackOff, count;
    shortcut_counts[kScan] += count;
    return 0;
  }

  static bool AreSettled(const Band& band, TopK<T>& found) {
    int64_t row = 0;
    while (row < band.queries.count && found.IsSettled(row)) ++row;
    return row == band.queries.count;
  }

  void Push(int64_t row, const Incoming<T>& incoming, State& state) const { state.found.Push(row, incoming); }
  void Merge(const State& later, State& state) const { state.found.Merge(later.found); }

  void Write(const Band& band, State& state) const {
    for (int64_t row = 0; row < band.queries.count; ++row) state.found.Write(band, row);
  }
};

// A query that ties with all finite rows needs only the first k of them. Returns how many rows hold those.
template <typename T>
int64_t RowsToKthFinite(const Search& search, Origin origin) {
  const Rows x2 = search.job.X2Rows(origin);
  if (search.filter.IsPerPair()) return x2.count;
  const RowMask mask = search.filter.X2Rows(origin);
  int64_t row = 0;
  for (int64_t found = 0; row < x2.count && found < search.k(); ++row) {
    found += mask.Keeps(row) && AreFinite<T>(x2.Slice(row, 1));
  }
  return row;
}

template <typename T>
bool TiesWithEveryRow(Metric metric, const Rows& query) {
  return WithNorm(metric, [&](auto norm) {
    return AreFinite<T>(query) ? norm.template TiesWithEveryRow<T>(query) : norm.kTiesWithoutFiniteQuery;
  });
}

template <typename T>
void SearchEntry(const Search& search, Origin origin, Algorithm algorithm) {
  constexpr size_t kListed = 1 << 16;
  const DistanceJob& job = search.job;
  const Rows x1 = job.X1Rows(origin);
  std::vector<Outcome> outcomes(x1.count);
  (algorithm == kKdTree ? SearchKdTree<T> : SearchQuantised<T>)(search, origin, outcomes.data());
  shortcut_counts[algorithm] += std::count(outcomes.begin(), outcomes.end(), Outcome::kAnswered);
  const RowMask query_mask = search.filter.Queries(origin);
  const Nearest<T> nearest{{}, search};
  for (int64_t row = 0; row < x1.count;) {
    std::vector<int64_t> open, tied, masked;
    for (size_t listed = 0; row < x1.count && listed < kListed; ++row) {
      if (outcomes[row] == Outcome::kAnswered) continue;
      const bool ties =
          outcomes[row] == Outcome::kTiesWithEveryRow || TiesWithEveryRow<T>(job.metric, x1.Slice(row, 1));
      (!query_mask.Keeps(row) ? masked : ties ? tied : open).push_back(row), ++listed;
    }
    ReduceChosen<T>(job, search.filter, nearest, origin, open, job.pairs.x2_rows);
    ReduceChosen<T>(job, search.filter, nearest, origin, masked, 0);
    if (!tied.empty())
      ReduceChosen<T>(job, search.filter, nearest, origin, tied, RowsToKthFinite<T>(search, origin));
  }
}

template <typename T>
void Find(const Search& search) {
  const Pairs& pairs = search.job.pairs;
  const Algorithm algorithm = search.AlgorithmFor(pairs.rows);
  if (algorithm != kKdTree && algorithm != kQuantised)
    return ReduceRows<T>(search.job, search.filter, Nearest<T>{{}, search});
  pairs.ForEachEntry([&](int64_t entry) { SearchEntry<T>(search, pairs.batch.Locate(entry), algorithm); });
}

}  // namespace

template <>
void FindNearest<kTarget>(const DistanceJob& job, const NearestOptions& options, int64_t* picks) {
  const Search search{options, job, picks};
  job.InDouble() ? Find<double>(search) : Find<float>(search);
}

}  // namespace cdist
