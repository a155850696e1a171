// Rows in 8-bit or 16-bit integers, for the screen, with how far that moves each.
//
// A row is centred and scaled to x, and then rounded to x' = step q, where q is integers. In 8 bits the
// largest is 127. In 16, |q| is about kRoundedLength, so that no product of two rows overflows 32 bits.
#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "kernels/metrics/block.h"

namespace cdist {
inline namespace CDIST_TARGET {

inline constexpr int kPanelRows = kLanes<float>;
inline constexpr float kRoundedLength = 32000;
// A shorter row is rounded to 0. A longer one, or one that is not finite, gets a square of inf.
inline constexpr float kShortest = 0x1p-40, kLongest = 0x1p60;

// The centre and the scale, from the medians of a sample. A poor choice costs only speed.
template <typename T>
struct Frame {
  Frame(const Rows& sample, bool is_centred);

  std::vector<T> centre;
  T scale;  // A power of two.
};

enum class Digits { kBytes = 1, kShorts = 2 };  // In bytes.

// In panels of kPanelRows rows. A panel has one vector for each word of a row's integers.
class RoundedRows {
 public:
  RoundedRows(int64_t rows, int64_t features, Digits digits)
      : digits(digits),
        words_per_row(CeilDiv(features * int(digits), 4)),
        panels_(CeilDiv(rows, kPanelRows)),
        vectors_(new Vector<int32_t>[panels_ * (words_per_row + 4)]) {}

  // Rounds at most kPanelRows rows, or none, into the panel that starts at `row`. Spare lanes get a square of
  // inf. Unless they `are_queries`, bytes are stored kByteOffset too high. The `next` rows are prefetched.
  template <typename T>
  void Fill(int64_t row, const Rows& rows, const Rows& next, const Frame<T>& frame, bool are_queries);

  // A row's first word. The next is kPanelRows further on.
  int32_t* Words(int64_t row) const { return At(row / kPanelRows * words_per_row) + row % kPanelRows; }
  // What takes that offset out of a query's products.
  int32_t* Corrections(int64_t row) const { return At(panels_ * words_per_row) + row; }
  float* Steps(int64_t row) const {
    return reinterpret_cast<float*>(Corrections(panels_ * kPanelRows + row));
  }
  // For x2, ScreenRule::SetCosts turns these two into costs and spans.
  float* Squares(int64_t row) const { return Steps(panels_ * kPanelRows + row); }  // |x'|^2
  float* Errors(int64_t row) const {
    return Squares(panels_ * kPanelRows + row);
  }  // |x - x'| <= this + kShortest

  const Digits digits;
  const int64_t words_per_row;

 private:
  int32_t* At(int64_t vector) const { return reinterpret_cast<int32_t*>(vectors_.get() + vector); }

  const int64_t panels_;
  const std::unique_ptr<Vector<int32_t>[]> vectors_;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
