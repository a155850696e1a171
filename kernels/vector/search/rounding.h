// Rows in 16-bit integers, for the screen, and what that does to their distances.
//
// A row is centred and scaled to x, and then rounded to x' = step q, where q is integers and |q| is about
// kRoundedLength. So no product of two overflows 32 bits, and a row's error is relative to its own length.
#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "kernels/vector/block.h"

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

// In panels of kPanelRows rows. A panel has one vector for every two features.
class RoundedRows {
 public:
  RoundedRows(int64_t rows, int64_t features)
      : words_per_row(CeilDiv(features, 2)),
        panels_(CeilDiv(rows, kPanelRows)),
        vectors_(new Vector<int32_t>[panels_ * (words_per_row + 2)]) {}

  // Rounds at most kPanelRows rows, or none, into the panel that starts at `row`. Spare lanes get a square of
  // inf.
  template <typename T>
  void Fill(int64_t row, const Rows& rows, const Frame<T>& frame);

  // A row's first two integers. The next two are kPanelRows further on.
  int32_t* Words(int64_t row) const { return At(row / kPanelRows * words_per_row) + row % kPanelRows; }
  float* Steps(int64_t row) const { return reinterpret_cast<float*>(At(panels_ * words_per_row)) + row; }
  float* Squares(int64_t row) const { return Steps(panels_ * kPanelRows + row); }  // |x'|^2

  const int64_t words_per_row;

 private:
  int32_t* At(int64_t vector) const { return reinterpret_cast<int32_t*>(vectors_.get() + vector); }

  const int64_t panels_;
  const std::unique_ptr<Vector<int32_t>[]> vectors_;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
