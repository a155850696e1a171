// Partitions the blocks of a backward pass, so that no two threads add to one element and the order of the
// additions depends on the shapes alone.
//
// A block adds to rows of both gradients. One input, usually the longer, is cut into partitions. Each owns
// its rows of that input's gradient, and adds to a private copy of the other gradient. The copies are then
// summed in order.
//
// Several partitions may share a copy, by taking turns at its rows: each round is a row of a Latin square.
//
// A search's picks give too few additions to repay copies. So each pair's term for x2 is stored, and then
// threads that own ranges of x2 add those up in the order of the pairs.
#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// A block, the features [first_feature, end_feature) to do, and the gradients to add to. A gradient that
// takes many additions has an `excess` array for AddCompensated, so that its error does not grow with the
// number of rows. For any other gradient that array is null.
struct BackwardTask {
  Block block;
  int64_t first_feature, end_feature;
  InputArrays dx, excess;
  // Numbered from 0. For any one feature, a partition's tasks run serially in a fixed order.
  int64_t partition = 0;
  Origin start = {};           // The batch entry at which `dx` and `excess` start.
  bool defers_second = false;  // dx.second has a row for each pair from start.y, instead of for each of x2.
};

// AddCompensated, for one value.
template <typename T>
inline void AddKahan(T term, T& total, T& excess) {
  const T corrected = term - excess, before = total;
  total = before + corrected;
  excess = std::isfinite(total) ? (total - before) - corrected : 0;
}

// Called once for each partition, after its last task of feature 0. Thin batches have no partitions.
using EndPartition = std::function<void(int64_t partition)>;
using VisitTask = std::function<void(const BackwardTask&)>;

// `dx` is float32 or float64, and starts as zeros. `cycles` is a rough cost of one pair. With a `band`, each
// block has at most that many rows and every column, and the visitor must cut it into kMaxTaskColumns.
void ForEachBackwardTask(const Pairs& pairs, double cycles, InputArrays dx, const VisitTask& visit,
                         const EndPartition& end_partition = {}, int64_t band = 0);

}  // namespace cdist
