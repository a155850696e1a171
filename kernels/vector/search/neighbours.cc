#include "kernels/vector/search/neighbours.h"

namespace cdist {
inline namespace CDIST_TARGET {

template <typename T>
void Neighbours<T>::ToKeys(int64_t query, const Offered<T>& offered) const {
  const T radius = reaches_[query].radius;
  const bool is_largest = search_->is_largest, has_radius = !std::isnan(radius);
  for (int64_t i = 0; i < offered.count; i += kLanes<T>) {
    const Vector<T> distances = Load(offered.values + i);
    auto keys = FlipNegative<KeyOf<T>>(Load(KeysOf(offered) + i));
    if (is_largest) keys = distances == distances ? -keys : keys;  // NaN stays last.
    if (has_radius) keys = distances <= radius ? keys : Splat(kNoKey<KeyOf<T>>);
    Store(KeysOf(offered) + i, keys);
  }
}

template <typename T>
void Neighbours<T>::Start(const Search& search, const Band& band) {
  const int64_t queries = band.queries.count;
  search_ = &search;
  best_key_ = search.KeysAreBits() ? 0 : ToKey(-kInfinity<T>);
  reaches_.resize(queries);
  for (int64_t query = 0; query < queries; ++query) {
    const T radius = search.radii.Of<T>(band.origin, band.RowInEntry(query));
    reaches_[query] = {radius, {kNoKey<KeyOf<T>>, kNoKey<KeyOf<T>>}};
    if (std::isnan(radius) || !search.KeysAreBits()) continue;
    reaches_[query] = {radius, {ToKey(radius) + 1, ToKey(AboveSquare(radius * radius)) + 1}};
  }
  if (search.UsesLists()) return lists_.assign(queries * search.k(), kVacant<T>);
  reservoirs_.resize(queries);
  for (Reservoir<T>& reservoir : reservoirs_) reservoir.Start(search.k(), search.job.pairs.x2_rows);
}

template <typename T>
void Neighbours<T>::OfferRows(const Band& band, const int64_t* queries, int64_t query_count,
                              const int64_t* indices, int64_t count, const KnownLengths<T>& known) {
  const Distances& job = search_->job;
  int64_t picks[kMaxBlock];
  const Rows first =
      query_count == 1 ? band.queries.Part(*queries, 1) : band.queries.Select(queries, query_count, picks);
  const Rows second{job.x2, first.features, band.origin.x2, count, indices};
  const Matrix<T> values = Scratch<BlockBuffer<T>>().matrix();
  const bool are_squares =
      MeasureToOffer<T>(job.metric, first, second, known, search_->TakesSquares(), values);
  for (int64_t row = 0; row < query_count; ++row) {
    const Offered<T> offered{values[row], indices, count, are_squares, /*are_in_order=*/false};
    if (search_->filter.IsPerPair()) {
      OfferAdmitted(queries[row], offered,
                    search_->filter.PairsOf(band.origin, band.RowInEntry(queries[row])));
    } else {
      Offer(queries[row], offered);
    }
  }
}

// Scattered rows' flags each miss the cache. So it reads those of the nearest few, which set a limit, and
// then only those that are within it.
template <typename T>
void Neighbours<T>::OfferAdmitted(int64_t query, const Offered<T>& offered, const uint8_t* flags) {
  using Key = KeyOf<T>;
  if (!search_->KeysAreBits()) ToKeys(query, offered);
  Key* keys = KeysOf(offered);
  const auto offer_between = [&](Key above, Key highest) {
    T values[kMaxBlock + kLanes<T>];
    int64_t indices[kMaxBlock], count = 0;
    for (int64_t first = 0; first < offered.count; first += 64) {
      const int64_t size = std::min<int64_t>(64, offered.count - first);
      uint64_t lanes =
          LanesAtOrBelow(keys + first, size, highest) & ~LanesAtOrBelow(keys + first, size, above);
      for (; lanes != 0; lanes &= lanes - 1, ++count) {
        const int64_t place = first + __builtin_ctzll(lanes);
        values[count] = offered.values[place], indices[count] = offered.indices[place];
        __builtin_prefetch(flags + indices[count]);
      }
    }
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      values[kept] = values[i], indices[kept] = indices[i];
      kept += flags[indices[i]] != 0;
    }
    Store(values + kept, Splat(LeftOut<T>()));
    if (kept > 0) OfferKeys(query, {values, indices, kept, offered.are_squares, /*are_in_order=*/false});
  };
  constexpr Key kBelowAll = std::numeric_limits<Key>::min();
  Key done = kBelowAll;
  const int64_t few = 2 * search_->k() + 2;
  if (std::isnan(Kth(query)) && offered.count > 2 * few) {
    done = FindRank(keys, offered.count, few, few + few / 2).key;
    offer_between(kBelowAll, done);
  }
  const T limit = Limit(query);
  const Key highest =
      std::isnan(limit) ? kNoKey<Key> : ToKey(offered.are_squares ? AboveSquare(limit * limit) : limit);
  if (highest > done) offer_between(done, highest);
}

template <typename T>
void Neighbours<T>::Merge(const Neighbours& other) {
  for (size_t i = 0; i < lists_.size(); ++i) ListOf(i / search_->k()).Offer(other.lists_[i]);
  for (size_t i = 0; i < reservoirs_.size(); ++i) reservoirs_[i].Merge(other.reservoirs_[i]);
}

template <typename T>
void Neighbours<T>::Write(const Band& band, int64_t query) {
  if (!search_->UsesLists()) reservoirs_[query].Sort(sorted_);
  const Candidate<T>* found = search_->UsesLists() ? &lists_[query * search_->k()] : sorted_.data();
  search_->Write<T>(band, query, [=](int64_t i) { return found[i]; });
}

template class Neighbours<float>;
template class Neighbours<double>;

}  // namespace CDIST_TARGET
}  // namespace cdist
