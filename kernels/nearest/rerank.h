// Re-ranking: cdist's own distances for the candidates that the quantised filter or the scan leaves.
#pragma once

#include "kernels/nearest/search.h"

namespace cdist::CDIST_TARGET {

// Measures (query, row) pairs a list at a time, so that a few candidates of each query still fill the lanes.
template <typename T>
class Reranker {
 public:
  Reranker(const Search& search, const Band& band, const KnownLengths<T>& known, TopK<T>& found)
      : search_(search), band_(band), known_(known), found_(found) {}

  // Each query's candidates must be added consecutively.
  void Add(int64_t query, int64_t row) {
    const bool is_new = count_ > 0 && queries_[count_ - 1] != query;
    if (count_ == kMaxBlock || (is_new && count_ > kMaxBlock - 2 * kLanes<T>)) Flush();
    queries_[count_] = query, rows_[count_++] = row;
  }

  void Flush() {
    const DistanceJob& job = search_.job;
    const Rows second{job.x2, job.pairs.features, band_.origin.x2, count_, rows_};
    int64_t picks[kMaxBlock];
    const Rows first = band_.queries.Select(queries_, count_, picks);
    alignas(kVectorBytes) T values[kMaxBlock + kLanes<T>], own[kMaxBlock + kLanes<T>];
    for (int64_t begin = 0, end = EndOfBlock(0), next; begin < count_; begin = end, end = next) {
      next = EndOfBlock(end);
      Prefetch(second.Slice(end, next - end));
      const bool is_paired = queries_[begin] != queries_[end - 1];
      Rows queries = first.Slice(begin, is_paired ? end - begin : 1);
      queries.is_paired = is_paired;
      MeasureBlock<T>(job.metric, queries, UnitsOfX2(job, second.Slice(begin, end - begin), units_), {own, 0},
                      known_);
      std::copy(own, own + end - begin, values + begin);
    }
    for (int64_t begin = 0, end = 0; begin < count_; begin = end) {
      for (; end < count_ && queries_[end] == queries_[begin]; ++end) own[end - begin] = values[end];
      Store(own + end - begin, Splat(LeftOut<T>()));
      found_.Push(queries_[begin],
                  {own, rows_ + begin, end - begin, /*are_squares=*/false, /*are_in_order=*/false});
    }
    count_ = 0;
  }

 private:
  // A query with over half a vector of candidates gets its own block, which saves packing the query.
  int64_t EndOfBlock(int64_t begin) const {
    const auto fills_vector = [&](int64_t i) {
      return i + kLanes<T> / 2 < count_ && queries_[i + kLanes<T> / 2] == queries_[i];
    };
    const bool is_alone = fills_vector(begin);
    const int64_t last = std::min(count_, begin + (is_alone ? kLanes<T> : search_.job.pairs.ListLength()));
    int64_t end = begin;
    while (end < last && (is_alone ? queries_[end] == queries_[begin] : !fills_vector(end))) ++end;
    return end;
  }

  const Search& search_;
  const Band& band_;
  const KnownLengths<T>& known_;
  TopK<T>& found_;
  int64_t queries_[kMaxBlock], rows_[kMaxBlock], count_ = 0;
  std::vector<T> units_;
};

}  // namespace cdist::CDIST_TARGET
