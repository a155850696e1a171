// The rows of x2 that one query's scores have not ruled out.
#pragma once

#include "kernels/vector/search/rounding.h"
#include "kernels/vector/search/shortcuts.h"

namespace cdist {
inline namespace CDIST_TARGET {

// What is the same for every query of a screen.
struct ListSettings {
  const ScreenRule& rule;
  int64_t k;
  int64_t most_in_doubt;  // Measuring more rows than this one by one would not pay.

  int64_t Capacity() const { return most_in_doubt + k + 8 + kPanelRows; }
};

class Shortlist {
 public:
  // `square` and `radius` are the query's, and `storage` has twice the capacity.
  Shortlist(const ListSettings& settings, float square, double radius, int32_t* storage)
      : settings_(settings),
        square_(square),
        keys_(storage),
        rows_(storage + settings.Capacity()),
        next_cut_(2 * settings.k + 8) {
    Tighten(settings.rule.FirstBound(square, radius));
  }

  // No row that scores above it can be among the k nearest.
  float bound() const { return bound_; }
  bool has_failed() const { return has_failed_; }
  int64_t size() const { return count_; }
  const int32_t* rows() const { return rows_; }

  void Offer(const float* scores, const int32_t* rows, int64_t count) {
    for (int64_t first = 0; first < count; first += 64) {
      const int64_t size = std::min<int64_t>(64, count - first);
      for (uint64_t passed = LanesAtOrBelow(scores + first, size, bound_); passed != 0;) {
        const int64_t place = first + __builtin_ctzll(passed);
        keys_[count_] = ToKey(scores[place]), rows_[count_] = rows[place];
        passed &= passed - 1;
        if (++count_ < next_cut_) continue;
        Cut(settings_.k + std::min(settings_.k, settings_.most_in_doubt - settings_.k) / 4);
        if (has_failed_) return;
        passed &= LanesAtOrBelow(scores + first, size, bound_);
      }
    }
  }

  // After the last offer.
  void Close(bool has_unrounded_rows) {
    if (!has_failed_ && count_ >= settings_.k) Cut(settings_.k);
    has_failed_ |= has_unrounded_rows && !settings_.rule.RulesOutLonger(square_, bound_, kLongest);
  }

 private:
  void Tighten(double bound) { bound_ = bound < bound_ ? float(bound) : bound_; }

  // The highest score, with its slack, of the rows up to that key.
  double Highest(int32_t key) const {
    const float* slacks = settings_.rule.Slacks();
    double highest = FromKey<float>(key);
    for (int64_t i = 0; slacks != nullptr && i < count_; ++i) {
      if (keys_[i] <= key) highest = std::max(highest, double(FromKey<float>(keys_[i])) + slacks[rows_[i]]);
    }
    return highest;
  }

  void Cut(int64_t most) {
    Tighten(settings_.rule.BoundFor(square_, Highest(FindRank(keys_, count_, settings_.k, most).key)));
    const int32_t limit = ToKey(bound_);
    int64_t kept = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const int32_t key = keys_[kept] = keys_[i];
      rows_[kept] = rows_[i];
      kept += key <= limit;
    }
    count_ = kept, next_cut_ = kept + settings_.k + 8;
    has_failed_ = kept > settings_.most_in_doubt;
  }

  const ListSettings& settings_;
  const float square_;
  float bound_ = std::numeric_limits<float>::max();
  int32_t *const keys_, *const rows_;
  int64_t count_ = 0, next_cut_;
  bool has_failed_ = false;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
