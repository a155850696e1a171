// Adds up the temporaries that CANN's host code creates for one launch. CANN may reuse a temporary's memory
// once it is dead, and a kernel may ask for scratch of its own; neither is modelled.
#pragma once

#include "tensor.h"

namespace mock {

class Workspace {
 public:
  void Add(const Shape& shape, Dtype dtype) {
    bytes_ += (Product(shape) * Info(dtype).bytes + kAlignment - 1) / kAlignment * kAlignment;
  }

  // A view is made contiguous, then cast. An output takes the same two steps in reverse.
  void Stage(const Tensor& tensor, Dtype computed) {
    if (!tensor.IsContiguous()) Add(tensor.shape, tensor.dtype);
    if (tensor.dtype != computed) Add(tensor.shape, computed);
  }

  void Expand(const Shape& from, const Shape& to, Dtype dtype) {
    if (Product(from) != Product(to)) Add(to, dtype);
  }

  uint64_t bytes() const { return bytes_; }

 private:
  static constexpr uint64_t kAlignment = 512;
  uint64_t bytes_ = 0;
};

}  // namespace mock
