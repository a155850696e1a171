#include "kernels/vector/search/neighbours.h"

namespace cdist {
inline namespace CDIST_TARGET {

template <typename T>
void Neighbours<T>::Start(const Search& search, int64_t queries) {
  search_ = &search;
  if (search.UsesLists()) return lists_.assign(queries * search.k(), kVacant<T>);
  reservoirs_.resize(queries);
  for (Reservoir<T>& reservoir : reservoirs_) reservoir.Start(search.k(), search.job.pairs.x2_rows);
}

template <typename T>
void Neighbours<T>::OfferRows(const Band& band, const int64_t* queries, int64_t query_count,
                              const int64_t* indices, int64_t count) {
  const Distances& job = search_->job;
  int64_t picks[kMaxBlock];
  const Rows first =
      query_count == 1 ? band.queries.Part(*queries, 1) : band.queries.Select(queries, query_count, picks);
  const Rows second{job.x2, first.features, band.origin.x2, count, indices};
  const Matrix<T> values = Scratch<BlockBuffer<T>>().matrix();
  const bool are_squares = MeasureToOffer<T>(job.metric, first, second, {}, search_->UsesLists(), values);
  for (int64_t row = 0; row < query_count; ++row) {
    Offer(queries[row], {values[row], indices, count, are_squares, /*are_in_order=*/false});
  }
}

template <typename T>
void Neighbours<T>::Merge(const Neighbours& other) {
  for (size_t i = 0; i < lists_.size(); ++i) ListOf(i / search_->k()).Offer(other.lists_[i]);
  for (size_t i = 0; i < reservoirs_.size(); ++i) reservoirs_[i].Merge(other.reservoirs_[i]);
}

template <typename T>
void Neighbours<T>::PrefetchResults(const Band& band) const {
  const int64_t k = search_->k(), size = Info(search_->job.y.dtype).size;
  for (int64_t query = 0; query < band.queries.count; ++query) {
    const int64_t offset = band.origin.y + band.RowInEntry(query) * k;
    __builtin_prefetch(search_->job.y.As<char>() + offset * size, 1);
    __builtin_prefetch(search_->picks + offset, 1);
  }
}

template <typename T>
void Neighbours<T>::Write(const Band& band, int64_t query) {
  const int64_t k = search_->k(), offset = band.origin.y + band.RowInEntry(query) * k;
  if (!search_->UsesLists()) reservoirs_[query].Sort(sorted_);
  const Candidate<T>* sorted = search_->UsesLists() ? &lists_[query * k] : sorted_.data();
  const Array y = search_->job.y;
  T buffer[kMaxBlock];
  for (int64_t first = 0; first < k; first += kMaxBlock) {
    const int64_t count = std::min(kMaxBlock, k - first);
    T* distances = y.dtype == kDTypeOf<T> ? y.As<T>() + offset + first : buffer;
    for (int64_t i = 0; i < count; ++i) {
      const Candidate<T> found = sorted[first + i];
      const bool is_vacant = found.index == kVacant<T>.index;
      distances[i] = is_vacant ? kInfinity<T> : found.distance;
      search_->picks[offset + first + i] = is_vacant ? -1 : found.index;
    }
    if (distances == buffer) WriteFloats(buffer, count, y, offset + first);
  }
}

template class Neighbours<float>;
template class Neighbours<double>;

}  // namespace CDIST_TARGET
}  // namespace cdist
