#include "kernels/runtime/clear.h"

#include <cstring>

#include "kernels/runtime/pool.h"

namespace cdist {

void Clear(const Tensor& tensor) {
  constexpr double kCyclesPerByte = 0.2;
  ParallelFor(ElementCount(tensor.shape) * Info(tensor.dtype).size, kCyclesPerByte,
              [&](int64_t begin, int64_t end) { std::memset(tensor.As<char>() + begin, 0, end - begin); });
}

}  // namespace cdist
