// Shape rule of floor_divide: the twin of floor_divide.py.
#pragma once

#include "infer/shape.h"

namespace cdist {

// The shape that both broadcast to, which in place must be the input's.
Shape FloorDivShape(const Shape& input, const Shape& other, bool in_place = false, int64_t mapped = 0);

}  // namespace cdist
