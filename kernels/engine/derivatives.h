// The derivatives of one block, which every operator shares. Their weights need not be a stored matrix.
#pragma once

#include "kernels/engine/block_derivatives.h"
#include "kernels/engine/partition.h"

namespace cdist {
inline namespace CDIST_TARGET {

// What is known about each pair of a block, in whole vectors. A pair that the block does not hold has weight
// 0.
template <typename T>
struct PairValues {
  BlockBuffer<T> weights, y, ty;
  T unit;  // Of the weights.
};

// The distances `y` are read only if SlopeNeedsDistance, and all three overwrite the values.

// Adds the gradient of the weighted sum of a share's distances.
template <typename T>
void AddSlopes(const Distances& job, const Share& share, PairValues<T>& values);

// Turns a block's distances into their changes along the tangents.
template <typename T>
void ToTangents(const Distances& job, const Block& block, InputArrays t, Matrix<T> y);

// Adds the change in that gradient along the tangents, given those changes in `ty`. A Euclidean norm can add
// the slopes as well, each weighted `more` times as much as its pair.
template <typename T>
void AddCurves(const Distances& job, const Share& share, InputArrays t, PairValues<T>& values,
               Matrix<T> more = {});

}  // namespace CDIST_TARGET
}  // namespace cdist
