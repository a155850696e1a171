// Shape rules of the distances: the twin of distance.py.
#pragma once

#include "infer/shape.h"

namespace cdist {

// [..., P, M] and [..., R, M] give [..., P, R].
Shape AllPairsShape(const char* op, const Shape& x1, const Shape& x2, int64_t mapped = 0);

// [..., N, M] gives [..., N (N - 1) / 2].
Shape PairsAboveShape(const Shape& input, int64_t mapped = 0);

}  // namespace cdist
