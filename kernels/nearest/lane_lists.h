// The k best rows so far, for each lane of a vector of queries.
#pragma once

#include "kernels/nearest/reservoir.h"

namespace cdist::CDIST_TARGET {

// Both classes hold keys of distances that are neither negative nor NaN. Pushing kNoKey skips a lane.

// A sorted list in each lane. A row is inserted into all lists at once, without a branch.
template <typename T>
class LaneLists {
  using Keys = Vector<KeyOf<T>>;

 public:
  void Start(int64_t k, int64_t /*most*/) {
    k_ = k, used_ = 0;
    std::fill_n(keys_, k, Splat(kNoKey<KeyOf<T>>)), std::fill_n(indices_, k, Splat(kNoKey<KeyOf<T>>));
  }

  CDIST_INLINE void Push(Keys key, KeyOf<T> row) {
    const Keys index = Splat(row), just_below = key - 1;
    Keys next_key = key, next_index = index;  // What moves into place i, if that changes.
    used_ = std::min(used_ + 1, k_);
    for (int64_t i = 0, used = used_; i < used; ++i) {
      const Keys held = keys_[i], held_index = indices_[i];
      const Keys rank = index < held_index ? just_below : key;
      keys_[i] = Min(next_key, held), indices_[i] = rank < held ? next_index : held_index;
      next_key = Max(held, key), next_index = rank < held ? held_index : index;
    }
  }

  Keys LastKeys() const { return keys_[k_ - 1]; }
  Keys LastIndices() const { return indices_[k_ - 1]; }

  auto Sorted(int lane) const {
    return [this, lane](int64_t i) { return Candidate<T>{keys_[i][lane], indices_[i][lane]}; };
  }

 private:
  Keys keys_[kMaxInLanes], indices_[kMaxInLanes];
  int64_t k_, used_;
};

// The same interface for a large k, with a Reservoir for each lane.
template <typename T>
class LaneReservoirs {
  using Keys = Vector<KeyOf<T>>;

 public:
  void Start(int64_t k, int64_t most) {
    for (Reservoir<T>& reservoir : reservoirs_) reservoir.Start(k, most);
  }

  void Push(Keys key, KeyOf<T> row) {
    for (unsigned lanes = LaneBits(key != kNoKey<KeyOf<T>>); lanes != 0; lanes &= lanes - 1) {
      reservoirs_[__builtin_ctz(lanes)].Add(key[__builtin_ctz(lanes)], row);
    }
  }

  Keys LastKeys() {
    Keys keys = {};
    for (int lane = 0; lane < kLanes<T>; ++lane) keys[lane] = reservoirs_[lane].Limit();
    return keys;
  }
  Keys LastIndices() const { return Splat(kNoKey<KeyOf<T>>); }

  auto Sorted(int lane) {
    reservoirs_[lane].Sort(sorted_);
    return [this](int64_t i) { return sorted_[i]; };
  }

 private:
  Reservoir<T> reservoirs_[kLanes<T>];
  std::vector<Candidate<T>> sorted_;
};

}  // namespace cdist::CDIST_TARGET
