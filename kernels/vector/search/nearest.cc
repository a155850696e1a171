// nearest: chooses a shortcut, and measures every pair for the queries that it leaves.
#include "kernels/vector/search/shortcuts.h"

namespace cdist {
namespace {

template <typename T>
struct Nearest : ReductionDefaults {
  struct State {
    Neighbours<T> found;
    int64_t blocks_to_skip;  // Before the next glance.
  };

  const Search& search;

  int64_t ValuesPerRow() const { return search.k(); }
  bool TakesSquares() const { return search.TakesSquares(); }

  void Start(const Band& band, State& state) const {
    state.found.Start(search, band);
    state.blocks_to_skip = CeilDiv(search.k(), kMaxBlock / 2);
  }

  int64_t Narrow(const Band& band, int64_t* indices, int64_t count, State& state) const {
    constexpr int64_t kRest = 15;  // After a glance that did not pay.
    if (AreSettled(band, state.found)) return 0;
    if (--state.blocks_to_skip >= 0 || search.WayFor(band.queries.count) != kGlance) return count;
    const int64_t left = Glance(search.job, band, state.found, indices, count);
    shortcut_counts[kGlance] += count - left;
    if (left > count / 2) state.blocks_to_skip = kRest;
    return left;
  }

  static bool AreSettled(const Band& band, Neighbours<T>& found) {
    int64_t row = 0;
    while (row < band.queries.count && found.IsSettled(row)) ++row;
    return row == band.queries.count;
  }

  void Offer(int64_t row, const Offered<T>& offered, State& state) const { state.found.Offer(row, offered); }
  void Merge(const State& later, State& state) const { state.found.Merge(later.found); }

  void Write(const Band& band, State& state) const {
    for (int64_t row = 0; row < band.queries.count; ++row) state.found.Write(band, row);
  }
};

template <typename T>
bool IsFinite(Array x, int64_t features, int64_t row) {
  alignas(kVectorBytes) T buffer[kMaxSlab];
  for (int64_t feature = 0; feature < features; feature += kMaxSlab) {
    const int64_t count = std::min(kMaxSlab, features - feature);
    const T* values = Stage({x, features, row, 1}, {feature, count}, buffer).data;
    if (!std::all_of(values, values + count, [](T value) { return std::isfinite(value); })) return false;
  }
  return true;
}

// How far a query that holds inf or NaN must look. If all finite rows tie for it, that is to the k-th of
// those.
template <typename T>
int64_t RowsToKthFinite(const Search& search, Origin origin) {
  const Pairs& pairs = search.job.pairs;
  const bool do_tie = WithNorm(search.job.metric, [](auto norm) { return norm.kTiesWithoutFiniteQuery; });
  if (!do_tie || search.filter.IsPerPair()) return pairs.x2_rows;
  const RowMask mask = search.filter.X2Rows(origin);
  int64_t row = 0;
  for (int64_t found = 0; row < pairs.x2_rows && found < search.k(); ++row) {
    found += mask.Admits(row) && IsFinite<T>(search.job.x2, pairs.features, origin.x2 + row);
  }
  return row;
}

template <typename T>
void SearchEntry(const Search& search, Origin origin, Way way) {
  constexpr size_t kListed = 1 << 16;
  const Distances& job = search.job;
  std::vector<uint8_t> is_answered(job.pairs.rows);
  (way == kTree ? SearchByTree<T> : SearchByScreen<T>)(search, origin, is_answered.data());
  shortcut_counts[way] += std::count(is_answered.begin(), is_answered.end(), true);
  const RowMask query_mask = search.filter.Queries(origin);
  for (int64_t row = 0; row < job.pairs.rows;) {
    std::vector<int64_t> finite, not_finite, masked;
    for (; row < job.pairs.rows && finite.size() + not_finite.size() + masked.size() < kListed; ++row) {
      if (is_answered[row]) continue;
      const bool is_finite = IsFinite<T>(job.x1, job.pairs.features, origin.x1 + row);
      (!query_mask.Admits(row) ? masked : is_finite ? finite : not_finite).push_back(row);
    }
    const auto scan = [&](const std::vector<int64_t>& queries, int64_t x2_rows) {
      const Scope scope{{}, origin, int64_t(queries.size()), x2_rows, queries.data()};
      ReduceRows<T>(job, search.filter, Nearest<T>{{}, search}, scope, {});
    };
    if (!finite.empty()) scan(finite, job.pairs.x2_rows);
    if (!not_finite.empty()) scan(not_finite, RowsToKthFinite<T>(search, origin));
    if (!masked.empty()) scan(masked, 0);
  }
}

template <typename T>
void Find(const Search& search) {
  const Pairs& pairs = search.job.pairs;
  const Way way = search.WayFor(pairs.rows);
  if (way != kTree && way != kScreen) return ReduceRows<T>(search.job, search.filter, Nearest<T>{{}, search});
  const auto search_entries = [&](int64_t begin, int64_t end) {
    for (int64_t entry = begin; entry < end; ++entry) {
      SearchEntry<T>(search, pairs.batch.Locate(entry), way);
    }
  };
  // Threads share a large entry, so that only one is indexed at a time.
  const int64_t entries = pairs.batch.Count();
  const bool are_small = (pairs.rows + pairs.x2_rows) * pairs.features < kSmallEntryValues;
  if (!are_small || entries < 2 * ThreadCount()) return search_entries(0, entries);
  ParallelFor(entries, INFINITY, search_entries);
}

}  // namespace

template <>
void FindNearest<kTarget>(const Distances& job, const Wanted& wanted, int64_t* picks) {
  const Search search{wanted, job, picks};
  job.InDouble() ? Find<double>(search) : Find<float>(search);
}

}  // namespace cdist
