// Partitions the blocks of a backward pass, so that no two threads add to one element and the order of the
// additions depends on the shapes alone.
//
// A block adds to rows of both gradients. The longer input is cut into partitions. Each owns its rows of that
// input's gradient, and adds to a private copy of the other gradient. The copies are then summed in order.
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
  Origin start = {};  // The batch entry at which `dx` and `excess` start.
};

// Called once for each partition, after its last task of feature 0. Thin batches have no partitions.
using EndPartition = std::function<void(int64_t partition)>;
using VisitTask = std::function<void(const BackwardTask&)>;

// `dx` is float32 or float64, and starts as zeros. `cycles` is a rough cost of one pair.
void ForEachBackwardTask(const Pairs& pairs, double cycles, InputArrays dx, const VisitTask& visit,
                         const EndPartition& end_partition = {});

}  // namespace cdist
