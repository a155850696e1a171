// What every way of searching fills: the k nearest rows so far, for each of some queries.
#pragma once

#include "kernels/vector/search/reservoir.h"
#include "kernels/ways.h"

namespace cdist {
inline namespace CDIST_TARGET {

struct Search : Wanted {
  const Distances& job;
  int64_t* picks;

  // To leave a query's own row out, one more is found, and that row is dropped at the end.
  int64_t k() const { return job.pairs.columns + excludes_self; }
  bool UsesLists() const { return k() <= kMostInList; }
  bool KeysAreBits() const { return !is_largest && !job.metric.kind->is_signed; }
  bool TakesSquares() const { return UsesLists() && KeysAreBits(); }

  Way WayFor(int64_t queries) const {
    const auto bounds = [](auto norm) { return Bounds{norm.GapToBox() != Gap::kNone, norm.kHasScreen}; };
    return ChooseWay({queries, job.pairs.x2_rows, job.pairs.features, k()},
                     is_largest ? Bounds{} : WithNorm(job.metric, bounds));
  }

  // The largest distance that counts, or NaN if any does.
  template <typename T>
  T Radius(const Origin& origin) const {
    const double radius = radii[origin.sides[kScalar]];
    return T(radius) > radius ? std::nextafter(T(radius), -kInfinity<T>) : T(radius);
  }
};

// It holds keys. For the farthest rows those are negated, and then it has no limits.
template <typename T>
class Neighbours {
 public:
  void Start(const Search& search, const Band& band);

  // Squares will do only if the search TakesSquares.
  void Offer(int64_t query, const Offered<T>& offered) {
    if (!search_->KeysAreBits()) ToKeys(offered);
    OfferKeys(query, offered);
  }

  // Measures at most kMaxBlock rows of x2, in any order, and offers them to these queries of the band.
  // It is not for the farthest rows.
  void OfferRows(const Band& band, const int64_t* queries, int64_t query_count, const int64_t* indices,
                 int64_t count, const KnownLengths<T>& known = {});

  // No farther row is wanted. Without a radius it is NaN until k have been offered.
  T Limit(int64_t query) {
    const T kth = Kth(query);
    return kth < radius_ || std::isnan(radius_) ? kth : radius_;
  }

  // At least k rows are as near, or it is NaN.
  T Kth(int64_t query) { return FromKey<T>(KthKey(query)); }

  // Whether its list is full of the best value that there is, so that no later row can enter.
  bool IsSettled(int64_t query) { return search_->UsesLists() && KthKey(query) == best_key_; }

  void Merge(const Neighbours& other);

  // Asks for the places of these queries' results, which lie scattered.
  void PrefetchResults(const Band& band) const;

  // It ends that query's search.
  void Write(const Band& band, int64_t query);

 private:
  SortedList<T> ListOf(int64_t query) { return {&lists_[query * search_->k()], search_->k()}; }

  KeyOf<T> KthKey(int64_t query) {
    return search_->UsesLists() ? lists_[(query + 1) * search_->k() - 1].key : reservoirs_[query].Limit();
  }

  void OfferKeys(int64_t query, const Offered<T>& offered) {
    search_->UsesLists() ? ListOf(query).Offer(offered, ceilings_[offered.are_squares])
                         : reservoirs_[query].Offer(offered, ceilings_[0]);
  }

  void OfferAdmitted(int64_t query, const Offered<T>& offered, const uint8_t* flags);
  void ToKeys(const Offered<T>& offered) const;

  const Search* search_;
  T radius_;
  KeyOf<T> best_key_;
  KeyOf<T> ceilings_[2];  // What the key of a distance, and of its square, must be below to count.
  std::vector<Candidate<T>> lists_, sorted_;
  std::vector<Reservoir<T>> reservoirs_;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
