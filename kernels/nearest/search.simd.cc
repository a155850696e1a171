#include "kernels/nearest/search.h"

namespace cdist::CDIST_TARGET {

template <typename T>
void TopK<T>::ToKeys(int64_t query, const Incoming<T>& incoming) const {
  const T radius = reaches_[query].radius;
  const bool is_largest = search_->is_largest, has_radius = !std::isnan(radius);
  for (int64_t i = 0; i < incoming.count; i += kLanes<T>) {
    const Vector<T> distances = Load(incoming.values + i);
    auto keys = FlipNegative<KeyOf<T>>(Load(KeysOf(incoming) + i));
    if (is_largest) keys = distances == distances ? -keys : keys;  // NaN stays last.
    if (has_radius) keys = distances <= radius ? keys : Splat(kNoKey<KeyOf<T>>);
    Store(KeysOf(incoming) + i, keys);
  }
}

template <typename T>
void TopK<T>::Start(const Search& search, const Band& band) {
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
void TopK<T>::Merge(const TopK& other) {
  for (size_t i = 0; i < lists_.size(); ++i) ListOf(i / search_->k()).Push(other.lists_[i]);
  for (size_t i = 0; i < reservoirs_.size(); ++i) reservoirs_[i].Merge(other.reservoirs_[i]);
}

template <typename T>
void TopK<T>::Write(const Band& band, int64_t query) {
  if (!search_->UsesLists()) reservoirs_[query].Sort(sorted_);
  const Candidate<T>* found = search_->UsesLists() ? &lists_[query * search_->k()] : sorted_.data();
  search_->Write<T>(band, query, [=](int64_t i) { return found[i]; });
}

template class TopK<float>;
template class TopK<double>;

}  // namespace cdist::CDIST_TARGET
