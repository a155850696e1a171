#pragma once

#include "base/tensor.h"

namespace cdist {

// Sets every byte to zero, in parallel.
void Clear(const Tensor& tensor);

}  // namespace cdist
