// One query's k best candidates, for a large k: an unsorted buffer, cut back to about k whenever it triples.
#pragma once

#include "kernels/nearest/sorted_list.h"

namespace cdist::CDIST_TARGET {

template <typename T>
class Reservoir {
  using Key = KeyOf<T>;
  static constexpr int64_t kGrowth = 3;

 public:
  // At most `most` candidates will be pushed.
  void Start(int64_t k, int64_t most) {
    k_ = k, count_ = 0, limit_ = kNoKey<Key>;
    keys_.resize(std::min(kGrowth * k + kMaxBlock, most) + kLanes<T>);
    indices_.resize(keys_.size());
  }

  // Takes the keys below `ceiling`. The distances must not be squares.
  void Push(const Incoming<T>& incoming, Key ceiling) {
    // A tie matters only if its index could be the lower.
    const Key limit = std::min<Key>(limit_ - incoming.are_in_order, ceiling - 1);
    const Key* values = KeysOf(incoming);
    Key* keys = keys_.data();
    int64_t *indices = indices_.data(), count = count_;
    for (int64_t first = 0; first < incoming.count; first += 64) {
      const int64_t size = std::min<int64_t>(64, incoming.count - first);
      uint64_t passed = LanesAtOrBelow(values + first, size, limit);
      if (passed == UINT64_MAX) {
        std::copy_n(values + first, 64, keys + count);
        std::copy_n(incoming.indices + first, 64, indices + count);
        count += 64;
        continue;
      }
      for (; passed != 0; passed &= passed - 1, ++count) {
        const int64_t place = first + __builtin_ctzll(passed);
        keys[count] = values[place], indices[count] = incoming.indices[place];
      }
    }
    count_ = count;
    if (count >= kGrowth * k_) Cut();
  }

  void Add(Key key, int64_t index) {
    keys_[count_] = key, indices_[count_] = index;
    if (++count_ >= kGrowth * k_) Cut();
  }

  void Merge(const Reservoir& other) {
    for (int64_t i = 0; i < other.count_; ++i) Add(other.keys_[i], other.indices_[i]);
  }

  // An upper bound on the k-th key, or kNoKey until there are k candidates.
  Key Limit() {
    if (count_ >= (limit_ == kNoKey<Key> ? k_ : k_ + k_ / 4)) Cut();
    return limit_;
  }

  // Writes the k best in order, padded with kVacant.
  void Sort(std::vector<Candidate<T>>& sorted) {
    if (count_ > k_ + k_ / 8) Cut();
    sorted.resize(count_);
    if (count_ > 0) SortByBuckets(sorted.data());
    sorted.resize(k_, kVacant<T>);
  }

 private:
  // A bucket sort with about one key in each bucket, so that insertion sort has little left to do.
  void SortByBuckets(Candidate<T>* sorted) const {
    constexpr int64_t kMaxInserted = 32, kMaxBuckets = 1 << 16;
    const Key* keys = keys_.data();
    const int64_t count = count_;
    Key low = keys[0], high = low;
    for (int64_t i = 0; i < count; ++i) low = std::min(low, keys[i]), high = std::max(high, keys[i]);
    int shift = 0;
    const auto bucket = [&](Key key) { return (uint64_t(key) - uint64_t(low)) >> shift; };
    while (bucket(high) > uint64_t(std::min(2 * count, kMaxBuckets))) ++shift;
    std::vector<int64_t> ends(bucket(high) + 1);
    for (int64_t i = 0; i < count; ++i) ++ends[bucket(keys[i])];
    int64_t total = 0, fullest = 0;
    for (int64_t& end : ends) fullest = std::max(fullest, end), total += std::exchange(end, total);
    for (int64_t i = 0; i < count; ++i) sorted[ends[bucket(keys[i])]++] = {keys[i], indices_[i]};
    for (size_t i = 0; fullest > kMaxInserted && i < ends.size(); ++i) {
      const int64_t begin = i > 0 ? ends[i - 1] : 0;
      if (ends[i] - begin > kMaxInserted) std::sort(sorted + begin, sorted + ends[i]);
    }
    for (int64_t i = 1; i < count; ++i) {
      if (sorted[i] < sorted[i - 1]) SortedList<T>(sorted, i + 1).Insert(sorted[i]);
    }
  }

  // Keeps the best k, and perhaps a few more.
  void Cut() {
    const int64_t most = k_ + k_ / 8;
    const Rank<Key> rank = FindRank(keys_.data(), count_, k_, most);
    const int64_t last = rank.count > most ? LastTie(rank) : INT64_MAX;
    Key* keys = keys_.data();
    int64_t *indices = indices_.data(), kept = 0;
    for (int64_t i = 0, count = count_; i < count; ++i) {
      const Key key = keys[kept] = keys[i];
      const int64_t index = indices[kept] = indices[i];
      kept += key <= rank.key - (index > last);
    }
    count_ = kept, limit_ = rank.key;
  }

  // The highest index among the best k candidates that have exactly this key.
  int64_t LastTie(Rank<Key> rank) const {
    std::vector<int64_t> ties;
    for (int64_t i = 0; i < count_; ++i) {
      if (keys_[i] == rank.key) ties.push_back(indices_[i]);
    }
    const auto last = ties.end() - (rank.count - k_ + 1);
    std::nth_element(ties.begin(), last, ties.end());
    return *last;
  }

  std::vector<Key> keys_;
  std::vector<int64_t> indices_;
  int64_t k_, count_;
  Key limit_;  // At least k keys are <= this.
};

}  // namespace cdist::CDIST_TARGET
