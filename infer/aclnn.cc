// What MindSpore looks up for each CANN operator: its inference, and a call of its GetWorkspaceSize phase.
#include <type_traits>
#include <utility>

#include "base/boundary.h"
#include "infer/diagflat.h"
#include "infer/distance.h"
#include "infer/floor_divide.h"

struct aclOpExecutor;
struct aclScalar;
struct aclTensor;

namespace cdist {
namespace {

Shape CdistShape(const Shapes& inputs, const Settings&) {
  return AllPairsShape("Cdist", inputs[0], inputs[1]);
}
Shape CdistBackwardShape(const Shapes& inputs, const Settings&) { return inputs[1]; }
Shape ShapeOfY(const Shapes& inputs, const Settings&) { return inputs[3]; }
Shape ProductShape(const Shapes& inputs, const Settings&) {
  if (!HasRank(inputs[0]) || !HasRank(inputs[1])) return {kUnknownSize, kUnknownSize, kUnknownSize};
  return {inputs[0][0], inputs[0][1], inputs[1][2]};
}
Shape PdistShape(const Shapes& inputs, const Settings&) { return PairsAboveShape(inputs[0]); }
Shape QuotientShape(const Shapes& inputs, const Settings&) { return FloorDivShape(inputs[0], inputs[1]); }

Shape SelectedShape(const Shapes& inputs, const Settings&) {
  if (!HasRank(inputs[0]) || !HasRank(inputs[1])) return {kUnknownSize, kUnknownSize};
  return {inputs[1][0], inputs[0][1]};
}

Shape MatrixShape(const Shapes& inputs, const Settings& settings) {
  return DiagFlatShape(inputs[0], settings.Int("offset"));
}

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
// aclnnCdistBackward is kept because MindIR files of format version 1 call it.
CDIST_EXPORT_ACLNN(aclnnCdistBackward, 4, CdistBackwardShape, In, In, In, In, float)
CDIST_EXPORT_ACLNN(aclnnPdist, 1, PdistShape, In, float)
CDIST_EXPORT_ACLNN(aclnnDiagFlat, 1, MatrixShape, In, int64_t)
CDIST_EXPORT_ACLNN(aclnnFloorDivide, 2, QuotientShape, In, In)

// Takes (x1, x2, picks, y, p) and copies y. The rest are for the bprop: see ops/framework/custom_vjp.py.
CDIST_EXPORT_INFERENCE(aclnnAbs, 4, ShapeOfY, FirstType)
CDIST_EXPORT int aclnnAbsGetWorkSpaceSize(void* function, std::vector<void*> inputs,
                                          std::vector<void*> outputs, uint64_t* workspace_size,
                                          aclOpExecutor** executor) {
  return CallFirstPhase<In>(std::index_sequence<3>(), function, inputs, outputs[0], workspace_size, executor);
}

// CustomVjp's identity for a signed y. It negates its first input, and the rest are for the bprop.
CDIST_EXPORT_ACLNN(aclnnNeg, 1, FirstShape, In)

CDIST_EXPORT_INFERENCE(aclnnBatchMatMul, 2, ProductShape, FirstType)
CDIST_EXPORT int aclnnBatchMatMulGetWorkSpaceSize(void* function, std::vector<void*> inputs,
                                                  std::vector<void*> outputs, uint64_t* workspace_size,
                                                  aclOpExecutor** executor) {
  constexpr int8_t kKeepDtype = 0;  // The cubeMathType that never multiplies in HF32 or half precision.
  using FirstPhase = int (*)(In, In, aclTensor*, int8_t, uint64_t*, aclOpExecutor**);
  return reinterpret_cast<FirstPhase>(function)(Argument<In>(inputs[0]), Argument<In>(inputs[1]),
                                                Argument<aclTensor*>(outputs[0]), kKeepDtype, workspace_size,
                                                executor);
}

// These two work on the rows of a matrix. CANN takes the axis as its second argument.
CDIST_EXPORT_INFERENCE(aclnnIndexSelect, 2, SelectedShape, FirstType)
CDIST_EXPORT int aclnnIndexSelectGetWorkSpaceSize(void* function, std::vector<void*> inputs,
                                                  std::vector<void*> outputs, uint64_t* workspace_size,
                                                  aclOpExecutor** executor) {
  return CallFirstPhase<In, int64_t, In>(std::index_sequence<0, 2, 1>(), function, inputs, outputs[0],
                                         workspace_size, executor);
}

CDIST_EXPORT_INFERENCE(aclnnIndexAdd, 3, FirstShape, FirstType)
CDIST_EXPORT int aclnnIndexAddGetWorkSpaceSize(void* function, std::vector<void*> inputs,
                                               std::vector<void*> outputs, uint64_t* workspace_size,
                                               aclOpExecutor** executor) {
  return CallFirstPhase<In, int64_t, In, In, const aclScalar*>(std::index_sequence<0, 3, 1, 2, 4>(), function,
                                                               inputs, outputs[0], workspace_size, executor);
}

}  // namespace cdist
