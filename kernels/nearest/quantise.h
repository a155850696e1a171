// Scalar quantisation of rows to 8-bit or 16-bit integers, with each row's quantisation error.
//
// A row is centred and scaled to x, and then quantised to x' = step q, with integer q. In 8 bits the largest
// |q_i| is 127. In 16 bits |q| is about kQuantisedLength, so that no product of two rows overflows int32.
#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "kernels/metrics/block.h"

namespace cdist::CDIST_TARGET {

inline constexpr int kPanelRows = kLanes<float>;
inline constexpr float kQuantisedLength = 32000;
// A row shorter than kShortest quantises to 0. One longer than kLongest, or not finite, gets a square of inf.
inline constexpr float kShortest = 0x1p-40, kLongest = 0x1p60;

// The centre and scale that rows are quantised in, from a sample's medians. A poor choice costs only speed.
template <typename T>
struct Frame {
  Frame(const Rows& sample, bool is_centred);

  std::vector<T> centre;
  T scale;  // A power of two.
};

enum class Precision { kInt8 = 1, kInt16 = 2 };  // The value is the size in bytes.

// Stored in panels of kPanelRows rows. A panel has one vector for each 32-bit word of a row.
class QuantisedRows {
 public:
  QuantisedRows(int64_t rows, int64_t features, Precision precision)
      : precision(precision),
        words_per_row(CeilDiv(features * int(precision), 4)),
        panels_(CeilDiv(rows, kPanelRows)),
        vectors_(new Vector<int32_t>[panels_ * (words_per_row + 4)]) {}

  // Quantises up to kPanelRows rows into the panel that starts at `row`, and prefetches the `next` rows.
  // Spare lanes get a square of inf. Unless the rows `are_queries`, 8-bit integers get kByteOffset added.
  template <typename T>
  void Fill(int64_t row, const Rows& rows, const Rows& next, const Frame<T>& frame, bool are_queries);

  // A row's first word. Its next word is kPanelRows further on.
  int32_t* Words(int64_t row) const { return At(row / kPanelRows * words_per_row) + row % kPanelRows; }
  // What to add to a query's products to cancel kByteOffset.
  int32_t* Corrections(int64_t row) const { return At(panels_ * words_per_row) + row; }
  float* Steps(int64_t row) const {
    return reinterpret_cast<float*>(Corrections(panels_ * kPanelRows + row));
  }
  // Squares are |x'|^2, and Errors are such that |x - x'| <= error + kShortest. For x2, ScoreRule::SetCosts
  // replaces them with costs and slacks: see metrics/bounds.h.
  float* Squares(int64_t row) const { return Steps(panels_ * kPanelRows + row); }
  float* Errors(int64_t row) const { return Squares(panels_ * kPanelRows + row); }

  const Precision precision;
  const int64_t words_per_row;

 private:
  int32_t* At(int64_t vector) const { return reinterpret_cast<int32_t*>(vectors_.get() + vector); }

  const int64_t panels_;
  const std::unique_ptr<Vector<int32_t>[]> vectors_;
};

}  // namespace cdist::CDIST_TARGET
