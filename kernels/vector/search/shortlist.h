// The rows of x2 that one query's scores have not ruled out.
#pragma once

#include "kernels/vector/search/rounding.h"
#include "kernels/vector/search/shortcuts.h"

namespace cdist {
inline namespace CDIST_TARGET {

// What is the same for every query of a screen. Lengths are in the frame's units.
struct Tolerance {
  // Rounding moves a row x by at most relative |x| + absolute. That also covers what cdist loses to
  // underflow.
  double relative, absolute;
  double radius;  // No farther row is wanted.
  int64_t k;
  int64_t most_in_doubt;  // Measuring more rows than this one by one would not pay.

  int64_t Capacity() const { return most_in_doubt + k + 8 + kPanelRows; }
};

class Shortlist {
 public:
  // `square` is the query's, and `storage` has twice the capacity.
  Shortlist(const Tolerance& tolerance, float square, int32_t* storage)
      : tolerance_(tolerance),
        square_(square),
        bound_(BoundWithin(tolerance.radius)),
        keys_(storage),
        rows_(storage + tolerance.Capacity()),
        next_cut_(2 * tolerance.k + 8) {}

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
        keys_[count_] = Flip(BitCast<int32_t>(scores[place])), rows_[count_] = rows[place];
        passed &= passed - 1;
        if (++count_ < next_cut_) continue;
        Cut(tolerance_.k + std::min(tolerance_.k, tolerance_.most_in_doubt - tolerance_.k) / 4);
        if (has_failed_) return;
        passed &= LanesAtOrBelow(scores + first, size, bound_);
      }
    }
  }

  // After the last offer.
  void Close(bool has_unrounded_rows) {
    if (!has_failed_ && count_ >= tolerance_.k) Cut(tolerance_.k);
    // A row that was too long to round is beyond this.
    const bool is_short = std::sqrt(square_) + std::sqrt(double(square_) + bound_) < kLongest / 2;
    has_failed_ |= has_unrounded_rows && !is_short;
  }

 private:
  // Between a float's bits and an integer that sorts as it does, either way.
  static int32_t Flip(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }

  void Cut(int64_t most) {
    bound_ =
        std::min(bound_, BoundFor(BitCast<float>(Flip(FindRank(keys_, count_, tolerance_.k, most).key))));
    const int32_t limit = Flip(BitCast<int32_t>(bound_));
    int64_t kept = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const int32_t key = keys_[kept] = keys_[i];
      rows_[kept] = rows_[i];
      kept += key <= limit;
    }
    count_ = kept, next_cut_ = kept + tolerance_.k + 8;
    has_failed_ = kept > tolerance_.most_in_doubt;
  }

  // Given that k rows score at most `score`, the highest score of a row that cdist could put as near.
  //
  // For the query a and a row b at distance d, |b| is at most |a| + d. So rounding both rows moves d by at
  // most relative d + Shift, and a score in float is off by under 32 * 2^-24 (|a'|^2 + |a' - b'|^2), whose
  // first part is Noise. Growth covers all that is relative to d: 1 / (1 - relative), the second part, and
  // cdist's own error. They apply twice: from the k-th score to its distance, and from there to another
  // score.
  float BoundFor(float score) const {
    return BoundWithin((std::sqrt(std::max(double(score) + square_ + Noise(), 0.0)) + Shift()) * Growth());
  }

  float BoundWithin(double distance) const {
    const double reach = distance * Growth() + Shift();
    return float(std::min<double>(kAnyScore, reach * reach + Noise() - square_));
  }

  double Noise() const { return 0x1p-19 * square_; }
  double Growth() const { return 1 + 1.1 * tolerance_.relative + kDistanceMargin; }
  double Shift() const {
    return 2 * (tolerance_.relative * std::sqrt(double(square_)) + tolerance_.absolute);
  }

  static constexpr float kAnyScore = std::numeric_limits<float>::max();

  const Tolerance& tolerance_;
  const float square_;
  float bound_;
  int32_t *const keys_, *const rows_;
  int64_t count_ = 0, next_cut_;
  bool has_failed_ = false;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
