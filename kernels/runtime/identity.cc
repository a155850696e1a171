// An identity on the first input. Only its bprop uses the others: see ops/framework/custom_vjp.py.
#include <cstring>

#include "base/boundary.h"

namespace cdist {
namespace {

void LaunchIdentity(const Tensors& tensors, const Settings&) {
  const Tensor& y = tensors.front();
  std::memcpy(tensors.back().data, y.data, ElementCount(y.shape) * Info(y.dtype).size);
}

}  // namespace

CDIST_EXPORT_INFERENCE(Carry, 1, FirstShape, FirstType)
CDIST_EXPORT_KERNEL(Carry, LaunchIdentity)

}  // namespace cdist
