// The backward loop that every operator shares: the gradient of a weighted sum of distances.
#pragma once

#include <functional>

#include "kernels/stripes.h"
#include "kernels/vector/slopes.h"

namespace cdist {
inline namespace CDIST_TARGET {

// Where the weights come from, so that they need not be a stored matrix.
template <typename T>
struct PairWeights {
  // Writes a block's weights, in whole vectors, with 0 for the pairs that the block does not hold. It
  // is called even where the distances have no slope, and for each share of a block's features.
  std::function<void(const Share&, Matrix<T> distances, Matrix<T> weights)> fill;
  bool reads_distances = false;
  EndStripe end_stripe = {};
};

// Adds to `dx`, which starts as zeros. If job.y has no data, each block's distances are measured again.
template <typename T>
void SumGradients(const Distances& job, const PairWeights<T>& source, InputArrays dx);

}  // namespace CDIST_TARGET
}  // namespace cdist
