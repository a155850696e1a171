// p = 2, as fast as a matrix product and as accurate as summing the squared differences.
//
// A pair is *far* if its squared distance is a large enough share of |a|^2 + |b|^2. Then |a|^2 + |b|^2 - 2
// a.b cannot cancel, and it takes half the arithmetic. Any other pair is *near*, and sums its differences.
// Which of the two a pair is, and so its result, depends on its two rows alone: the rest of the block only
// decides the quickest way to find out.
#pragma once

#include "kernels/vector/lengths.h"
#include "kernels/vector/sweep.h"

namespace cdist {
inline namespace CDIST_TARGET {

// As MeasureBlock.
template <typename T>
void MeasureEuclidean(bool squared, const Rows& first, const Rows& second, const KnownLengths<T>& known,
                      Matrix<T> out);

// Writes values whose square roots are the distances, for a caller that needs few of those. Returns false if
// some square is out of range, and then the values are of no use.
template <typename T>
bool MeasureBeforeRoots(const Rows& first, const Rows& second, const KnownLengths<T>& known, Matrix<T> out);

}  // namespace CDIST_TARGET
}  // namespace cdist
