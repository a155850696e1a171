// What MindSpore looks up in our library for each CANN operator: its inference, and how to call its first
// phase.
#include <type_traits>
#include <utility>

#include "base/boundary.h"
#include "infer/diagflat.h"
#include "infer/distance.h"
#include "infer/floor_divide.h"

struct aclOpExecutor;
struct aclTensor;

namespace cdist {
namespace {

Shape CdistShape(const Shapes& inputs, const Settings&) {
  return AllPairsShape("Cdist", inputs[0], inputs[1]);
}
Shape CdistBackwardShape(const Shapes& inputs, const Settings&) { return inputs[1]; }
Shape PdistShape(const Shapes& inputs, const Settings&) { return PairsAboveShape(inputs[0]); }
Shape QuotientShape(const Shapes& inputs, const Settings&) { return FloorDivShape(inputs[0], inputs[1]); }

Shape MatrixShape(const Shapes& inputs, const Settings& settings) {
  return DiagFlatShape(inputs[0], settings.Int("offset"));
}

DType FirstType(const DTypes& inputs, const Settings&) { return inputs[0]; }

// MindSpore holds a tensor as its handle, and a scalar by its address.
template <typename T>
T Argument(void* held) {
  if constexpr (std::is_pointer_v<T>) {
    return static_cast<T>(held);
  } else {
    return *static_cast<T*>(held);
  }
}

template <typename... Inputs, size_t... kIndex>
int CallFirstPhase(std::index_sequence<kIndex...>, void* function, const std::vector<void*>& inputs,
                   void* out, uint64_t* workspace_size, aclOpExecutor** executor) {
  using FirstPhase = int (*)(Inputs..., aclTensor*, uint64_t*, aclOpExecutor**);
  return reinterpret_cast<FirstPhase>(function)(Argument<Inputs>(inputs[kIndex])...,
                                                Argument<aclTensor*>(out), workspace_size, executor);
}

using In = const aclTensor*;

}  // namespace

// The arguments after `shape_rule` are the types of CANN's inputs, tensors first.
#define CDIST_EXPORT_ACLNN(Name, tensor_count, shape_rule, ...)                                              \
  CDIST_EXPORT_INFERENCE(Name, tensor_count, shape_rule, FirstType)                                          \
  CDIST_EXPORT int Name##GetWorkSpaceSize(void* function, std::vector<void*> inputs,                         \
                                          std::vector<void*> outputs, uint64_t* workspace_size,              \
                                          aclOpExecutor** executor) {                                        \
    return CallFirstPhase<__VA_ARGS__>(std::index_sequence_for<__VA_ARGS__>(), function, inputs, outputs[0], \
                                       workspace_size, executor);                                            \
  }

CDIST_EXPORT_ACLNN(aclnnCdist, 2, CdistShape, In, In, float, int64_t)
CDIST_EXPORT_ACLNN(aclnnCdistBackward, 4, CdistBackwardShape, In, In, In, In, float)
CDIST_EXPORT_ACLNN(aclnnPdist, 1, PdistShape, In, float)
CDIST_EXPORT_ACLNN(aclnnDiagFlat, 1, MatrixShape, In, int64_t)
CDIST_EXPORT_ACLNN(aclnnFloorDivide, 2, QuotientShape, In, In)

}  // namespace cdist
