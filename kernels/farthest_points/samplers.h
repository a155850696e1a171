// The two samplers. Both compare cdist's own distances, so both give the same picks.
#pragma once

#include "kernels/metrics/block.h"

namespace cdist::CDIST_TARGET {

// A row, with its least distance to the picks.
template <typename T>
struct FarRow {
  T distance;
  int64_t index;

  bool IsBefore(const FarRow& other) const {
    return (distance > other.distance) | ((distance == other.distance) & (index < other.index));
  }
};

// The picks so far, starting with one finite row. A sampler adds finite rows that the mask keeps, until the
// list is full or all remaining rows are at distance 0.
struct Picks {
  int64_t* indices;
  int64_t count, most;

  bool is_full() const { return count == most; }
  int64_t last() const { return indices[count - 1]; }
  void Add(int64_t index) { indices[count++] = index; }
};

template <typename T>
void SampleByKdTree(Metric metric, const Rows& rows, RowMask mask, Picks& picks);

template <typename T>
void SampleLazily(Metric metric, const Rows& rows, RowMask mask, Picks& picks);

}  // namespace cdist::CDIST_TARGET
