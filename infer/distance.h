// Shape rules of the distances: the twin of distance.py.
#pragma once

#include "base/boundary.h"
#include "infer/shape.h"

namespace cdist {

// [..., P, M] and [..., R, M] give [..., P, R].
Shape AllPairsShape(const char* op, const Shape& x1, const Shape& x2, int64_t mapped = 0);

// [..., N, M] gives [..., N (N - 1) / 2].
Shape PairsAboveShape(const Shape& input, int64_t mapped = 0);

// Checks a radius or a temperature that all queries share.
void CheckScalar(const char* op, const char* name, const Shape& operand, int64_t mapped = 0);

// What an operand broadcasts to: nothing, [...], [..., P], [..., R] or [..., P, R].
enum class Side { kScalar, kEntries, kQueries, kX2Rows, kPairs };

// Checks that a side operand broadcasts, and widens `pairs` along the axes that vmap maps in it alone.
void AddSideOperand(const char* op, const char* name, const Shape& operand, Side side, int64_t mapped,
                    Shape& pairs);

// [..., P, R], for inputs that start with (x1, x2, x2_mask, mask).
Shape FilteredPairsShape(const char* op, const Shapes& inputs, const Settings& settings);

bool MayBeAlike(const Shape& one, const Shape& other);

// Checks a gradient's shape, which may be that of a user's `sens`.
void CheckLike(const char* op, const Shape& gradient, const Shape& value);

void CheckFloat(const char* op, const char* name, DType dtype);
// For a radius or a temperature. An Int64 holds the bits of a Python float.
void CheckNumber(const char* op, const char* name, DType dtype);
void CheckDType(const char* op, const char* name, DType dtype, DType wanted);
void CheckIndices(const char* op, const char* name, DType dtype);

// The dtype of y, for inputs that start with (x1, x2).
DType DistanceType(const char* op, const DTypes& inputs, const Settings& settings);

}  // namespace cdist
