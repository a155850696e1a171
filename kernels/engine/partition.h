// Shares out the blocks of a backward pass, so that no two threads add to one element and the order of the
// additions depends on the shapes alone.
//
// A block adds to rows of both gradients. The longer input is cut into stripes, each of which owns its rows
// of that gradient, and adds to a private copy of the other. The copies are then summed in order.
#pragma once

#include "kernels/metrics/job.h"

namespace cdist {

// A block, the features [first_feature, end_feature) to do, and the gradients to add to. A gradient that
// takes many additions comes with its `excess`, as in AddCompensated, so that its error does not grow with
// the number of rows. Otherwise that is null.
struct Share {
  Block block;
  int64_t first_feature, end_feature;
  InputArrays dx, excess;
  // Numbered from 0. A stripe's shares of any one feature run in turn, in one order.
  int64_t stripe = 0;
  Origin start = {};  // Of the batch entry whose rows come first in `dx` and `excess`.
};

// Is called once for each stripe, after its last share of feature 0. Lists of thin batches are in no stripe.
using EndStripe = std::function<void(int64_t stripe)>;

// `dx` is float32 or float64, and starts as zeros. `cycles` is a rough cost of one pair.
void ForEachShare(const Pairs& pairs, double cycles, InputArrays dx,
                  const std::function<void(const Share&)>& visit, const EndStripe& end_stripe = {});

}  // namespace cdist
