// What all of nearest's algorithms share: the search's options, and the top k rows of each query so far.
#pragma once

#include "kernels/nearest/integer_microkernel.h"
#include "kernels/nearest/nearest.h"
#include "kernels/nearest/reservoir.h"
#include "kernels/runtime/cost_model.h"

namespace cdist::CDIST_TARGET {

struct Search : NearestOptions {
  const DistanceJob& job;
  int64_t* picks;

  // For exclude_self, one extra row is found, and Write drops the query's own.
  int64_t k() const { return job.pairs.columns + excludes_self; }
  bool UsesLists() const { return k() <= kMaxInList; }
  bool KeysAreBits() const { return !is_largest && !job.metric.kind->is_signed; }
  bool TakesSquares() const { return UsesLists() && KeysAreBits(); }

  Algorithm AlgorithmFor(int64_t queries) const {
    const auto bounds = [](auto norm) {
      return Bounds{norm.NormToBox() != BoxNorm::kNone, norm.kHasSearchBounds, HasByteProducts()};
    };
    return ChooseAlgorithm({queries, job.pairs.x2_rows, job.pairs.features, k()},
                           is_largest ? Bounds{} : WithNorm(job.metric, bounds));
  }

  // A k-d tree answers queries out of order, so their outputs lie scattered.
  void PrefetchResults(const Origin& origin, int64_t row) const {
    const int64_t offset = origin.y + row * job.pairs.columns;
    PrefetchToWrite(job.y, offset, job.pairs.columns);
    PrefetchToWrite({picks, DType::kInt64}, offset, job.pairs.columns);
  }

  // Writes a query's k best, which found_at(i) gives in order.
  template <typename T, typename FoundAt>
  CDIST_INLINE void Write(const Band& band, int64_t query, FoundAt found_at) const {
    const int64_t k = job.pairs.columns, row = band.RowInEntry(query), offset = band.origin.y + row * k;
    const int64_t own = excludes_self ? row : -1;
    const T radius = radii.Of<T>(band.origin, row);
    const bool is_negated = is_largest;
    int64_t* const indices = picks + offset;
    T buffer[kMaxBlock];
    for (int64_t first = 0, next = 0; first < k; first += kMaxBlock) {
      const int64_t count = std::min(kMaxBlock, k - first);
      T* distances = job.y.dtype == kDTypeOf<T> ? job.y.As<T>() + offset + first : buffer;
      for (int64_t i = 0; i < count; ++i) {
        if (own >= 0) next += found_at(next).index == own;
        const Candidate<T> found = found_at(next++);
        const T distance =
            FromKey<T>(is_negated && found.key <= ToKey(kInfinity<T>) ? -found.key : found.key);
        // A row may have passed by its square, although its root is just beyond the radius.
        const bool is_vacant = found.key == kVacant<T>.key || distance > radius;
        distances[i] = !is_vacant ? distance : is_negated ? -kInfinity<T> : kInfinity<T>;
        indices[first + i] = is_vacant ? -1 : found.index;
      }
      if (distances == buffer) WriteFloats(buffer, count, job.y, offset + first);
    }
  }
};

// The k best rows so far of a band's queries, as keys. For `largest` keys are negated, and Limit is invalid.
template <typename T>
class TopK {
 public:
  void Start(const Search& search, const Band& band);

  // The distances may be squares only if the search TakesSquares.
  void Push(int64_t query, const Incoming<T>& incoming) {
    if (!search_->KeysAreBits()) ToKeys(query, incoming);
    PushKeys(query, incoming);
  }

  // No farther row can enter. Without a radius, NaN until k rows have been pushed.
  T Limit(int64_t query) {
    const T kth = Kth(query), radius = reaches_[query].radius;
    return kth < radius || std::isnan(radius) ? kth : radius;
  }

  // An upper bound on the k-th distance, or NaN.
  T Kth(int64_t query) { return FromKey<T>(KthKey(query)); }

  // Whether the query already has k rows at the best possible value, so that no later row can enter.
  bool IsSettled(int64_t query) { return search_->UsesLists() && KthKey(query) == best_key_; }

  void Merge(const TopK& other);

  // Writes the query's results. No more rows may be pushed for it.
  void Write(const Band& band, int64_t query);

 private:
  struct Reach {
    T radius;
    KeyOf<T> ceilings[2];  // Exclusive limits on the key of a distance, and on that of its square.
  };

  SortedList<T> ListOf(int64_t query) { return {&lists_[query * search_->k()], search_->k()}; }

  KeyOf<T> KthKey(int64_t query) {
    return search_->UsesLists() ? lists_[(query + 1) * search_->k() - 1].key : reservoirs_[query].Limit();
  }

  void PushKeys(int64_t query, const Incoming<T>& incoming) {
    const KeyOf<T> ceiling = reaches_[query].ceilings[incoming.are_squares];
    search_->UsesLists() ? ListOf(query).Push(incoming, ceiling) : reservoirs_[query].Push(incoming, ceiling);
  }

  void ToKeys(int64_t query, const Incoming<T>& incoming) const;

  const Search* search_;
  KeyOf<T> best_key_;
  std::vector<Reach> reaches_;
  std::vector<Candidate<T>> lists_, sorted_;
  std::vector<Reservoir<T>> reservoirs_;
};

enum class Outcome : uint8_t { kOpen, kAnswered, kTiesWithEveryRow };

// The quantised filter and the k-d tree search one batch entry, and mark the queries that they answer. They
// leave open any that they cannot prune for, or whose k-th distance is not finite. Neither serves `largest`.

// For many queries.
template <typename T>
void SearchQuantised(const Search& search, Origin origin, Outcome* outcomes);

// For few features.
template <typename T>
void SearchKdTree(const Search& search, Origin origin, Outcome* outcomes);

}  // namespace cdist::CDIST_TARGET
