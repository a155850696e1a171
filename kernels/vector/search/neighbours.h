// What every way of searching fills: the k nearest rows so far, for each of some queries.
#pragma once

#include "kernels/vector/search/reservoir.h"

namespace cdist {
inline namespace CDIST_TARGET {

struct Search {
  const Distances& job;
  RowMask mask;
  int64_t* picks;

  int64_t k() const { return job.pairs.columns; }
  bool UsesLists() const { return k() <= kMostInList; }
};

template <typename T>
class Neighbours {
 public:
  void Start(const Search& search, int64_t queries);

  // Squares will do only if the search UsesLists.
  void Offer(int64_t query, const Offered<T>& offered) {
    search_->UsesLists() ? ListOf(query).Offer(offered) : reservoirs_[query].Offer(offered);
  }

  // Measures at most kMaxBlock rows of x2, in any order, and offers them to these queries of the band.
  void OfferRows(const Band& band, const int64_t* queries, int64_t query_count, const int64_t* indices,
                 int64_t count);

  // No farther row is among the k nearest. It is NaN until k have been offered.
  T Limit(int64_t query) {
    return search_->UsesLists() ? lists_[(query + 1) * search_->k() - 1].distance
                                : reservoirs_[query].Limit();
  }

  void Merge(const Neighbours& other);

  // Asks for the places of these queries' results, which lie scattered.
  void PrefetchResults(const Band& band) const;

  // It ends that query's search.
  void Write(const Band& band, int64_t query);

 private:
  SortedList<T> ListOf(int64_t query) { return {&lists_[query * search_->k()], search_->k()}; }

  const Search* search_;
  std::vector<Candidate<T>> lists_, sorted_;
  std::vector<Reservoir<T>> reservoirs_;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
