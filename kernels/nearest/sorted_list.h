// One query's k best candidates, for a small k.
#pragma once

#include <cmath>

#include "kernels/engine/reduce.h"
#include "kernels/simd/select.h"

namespace cdist::CDIST_TARGET {

template <typename T>
struct Candidate {
  KeyOf<T> key;  // Lower is better.
  int64_t index;

  bool operator<(const Candidate& other) const {
    const auto both = [](const Candidate& c) {
      return __int128_t(__uint128_t(c.key) << 64 | uint64_t(c.index));
    };
    return both(*this) < both(other);
  }
};

// An empty place, which is worse than any candidate. As a float its key is a NaN.
template <typename T>
inline constexpr Candidate<T> kVacant{kNoKey<KeyOf<T>>, INT64_MAX};

// TopK::Push has already turned the distances into keys, in place.
template <typename T>
KeyOf<T>* KeysOf(const Incoming<T>& incoming) {
  return reinterpret_cast<KeyOf<T>*>(incoming.values);
}

// A value above every square that rounds to the same root.
template <typename T>
T AboveSquare(T square) {
  return square * (1 + 4 * std::numeric_limits<T>::epsilon()) + std::numeric_limits<T>::min();
}

// A view of k candidates, best first, which start as kVacant.
template <typename T>
class SortedList {
  using Key = KeyOf<T>;
  using Keys = Vector<Key>;

 public:
  SortedList(Candidate<T>* list, int64_t k) : list_(list), k_(k) {}

  bool Push(Candidate<T> candidate) {
    const bool is_better = candidate < list_[k_ - 1];
    if (is_better) Insert(candidate);
    return is_better;
  }

  // Inserts the candidate, and drops the last one.
  void Insert(Candidate<T> candidate) {
    Candidate<T>* place = list_ + k_ - 1;
    for (; place > list_ && candidate < place[-1]; --place) *place = place[-1];
    *place = candidate;
  }

  // Takes the keys below `ceiling`. Usually the block's minimum shows that none can enter.
  void Push(const Incoming<T>& incoming, Key ceiling) {
    const Key* keys = KeysOf(incoming);
    const int64_t count = incoming.count;
    Keys even = Splat(kNoKey<Key>), odd = even;
    for (int64_t column = 0; column < count; column += 2 * kLanes<T>) {
      even = Min(Load(keys + column), even);
      if (column + kLanes<T> < count) odd = Min(Load(keys + column + kLanes<T>), odd);
    }
    Key bound = std::min(Bound(incoming), ceiling);
    const auto lanes_below = [&](Keys x) { return LaneBits(x < bound); };
    if (lanes_below(Min(even, odd)) == 0) return;
    if (incoming.are_squares && incoming.are_in_order && Root(Lowest(Min(even, odd))) >= list_[k_ - 1].key)
      return;
    // The lanes' minima are different columns, so the k-th lowest of them bounds the k-th best.
    if (__builtin_popcount(lanes_below(even) | lanes_below(odd) << kLanes<T>) > k_) {
      const Key kth = KthLowest(even, odd);
      bound = std::min(bound, (incoming.are_squares ? BitCast<Key>(AboveSquare(BitCast<T>(kth))) : kth) + 1);
    }
    // A list that is still filling merges candidates in batches. A full one gets few, so inserts them singly.
    const bool is_filling = !incoming.are_in_order || list_[k_ - 1].index == kVacant<T>.index;
    const int64_t batch = is_filling && k_ > 2 ? kBatch : 1;
    Candidate<T> waiting[kBatch + kMaxInList];
    int64_t size = 0;
    for (int64_t first = 0; first < count; first += 64) {
      const auto passing = [&] {
        return LanesAtOrBelow(keys + first, std::min<int64_t>(64, count - first), bound - 1);
      };
      for (uint64_t passed = passing(); passed != 0; passed &= passed - 1) {
        const int64_t place = first + __builtin_ctzll(passed);
        waiting[size++] = {incoming.are_squares ? Root(keys[place]) : keys[place], incoming.indices[place]};
        if (size < batch) continue;
        if (batch > 1) {
          PushMany(waiting, size);
        } else if (!Push(waiting[0]) && incoming.are_in_order) {
          bound = std::min(bound, keys[place]);
        }
        size = 0, bound = std::min(bound, Bound(incoming));
        passed &= passing() | (passed & -passed);
      }
    }
    PushMany(waiting, size);
  }

 private:
  static constexpr int64_t kBatch = 64 - kMaxInList;

  static Key Root(Key square) { return BitCast<Key>(std::sqrt(BitCast<T>(square))); }

  // `candidates` has room for k more.
  void PushMany(Candidate<T>* candidates, int64_t count) {
    if (count > 3 && MergeByCounting(candidates, count)) return;
    for (int64_t i = 0; i < count; ++i) Push(candidates[i]);
  }

  // A branchless rank sort: a candidate's place is the number of better ones. Returns false only if keys tie
  // and an index does not fit in a Key.
  bool MergeByCounting(Candidate<T>* all, int64_t count) {
    for (int64_t i = 0; i < k_ && list_[i].index != kVacant<T>.index; ++i) all[count++] = list_[i];
    Key keys[64 + 2 * kLanes<T>], places[64] = {};
    for (int64_t i = 0; i < count; ++i) keys[i] = all[i].key;
    Store(keys + count, Keys{}), Store(keys + count + kLanes<T>, Keys{});
    Count(places, count, [&](int64_t i, int64_t first) { return keys[i] < Load(keys + first); });
    uint64_t taken = 0;
    for (int64_t i = 0; i < count; ++i) taken |= uint64_t(1) << places[i];
    if (taken != UINT64_MAX >> (64 - count)) {
      Key indices[64] = {};
      for (int64_t i = 0; i < count; ++i) {
        if (all[i].index > std::numeric_limits<Key>::max()) return false;
        indices[i] = all[i].index;
      }
      Count(places, count, [&](int64_t i, int64_t first) {
        return (keys[i] == Load(keys + first)) & (indices[i] < Load(indices + first));
      });
    }
    Candidate<T> sorted[64];
    for (int64_t i = 0; i < count; ++i) sorted[places[i]] = all[i];
    std::copy_n(sorted, std::min(count, k_), list_);
    return true;
  }

  // Adds to each place how many candidates precede its own. precedes(i, first) compares i with a vector.
  template <typename Precedes>
  CDIST_INLINE static void Count(Key* places, int64_t count, Precedes precedes) {
    for (int64_t first = 0; first < count; first += 2 * kLanes<T>) {
      Keys low = Load(places + first), high = Load(places + first + kLanes<T>);
      _Pragma("GCC unroll 2") for (int64_t i = 0; i < count; ++i) {
        low = Tally(low, precedes(i, first)), high = Tally(high, precedes(i, first + kLanes<T>));
      }
      Store(places + first, low), Store(places + first + kLanes<T>, high);
    }
  }

  // Adds 1 in the marked lanes, in one instruction with or without mask registers.
  CDIST_INLINE static Keys Tally(Keys counts, Keys is_counted) {
    if constexpr (kVectorBytes == 64) return is_counted ? counts + 1 : counts;
    return counts - is_counted;
  }

  // The exclusive limit on an incoming key. A tie can enter only if its index could be the lower.
  Key Bound(const Incoming<T>& incoming) const {
    const Key worst = list_[k_ - 1].key;
    if (worst == kNoKey<Key>) return worst;
    const T root = BitCast<T>(worst);
    return (incoming.are_squares && root > 0 ? BitCast<Key>(AboveSquare(root * root)) : worst) +
           !incoming.are_in_order;
  }

  Key KthLowest(Keys even, Keys odd) const {
    if (k_ == 1) return Lowest(Min(even, odd));
    Key all[2 * kLanes<T>];
    Store(all, even), Store(all + kLanes<T>, odd);
    const auto with_k_at_or_below = [&](Keys x) {
      Keys count = {};
      for (Key key : all) count -= key <= x;
      return count >= Key(k_) ? x : Splat(kNoKey<Key>);
    };
    return Lowest(Min(with_k_at_or_below(even), with_k_at_or_below(odd)));
  }

  Candidate<T>* list_;
  int64_t k_;
};

}  // namespace cdist::CDIST_TARGET
