// Shape rule of diagflat: the twin of diagflat.py.
#pragma once

#include "infer/shape.h"

namespace cdist {

// N elements in any shape give [N + |offset|, N + |offset|].
Shape DiagFlatShape(const Shape& input, int64_t offset, int64_t mapped = 0);

}  // namespace cdist
