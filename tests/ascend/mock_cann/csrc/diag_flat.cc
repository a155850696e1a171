// aclnnDiagFlat. The contract is that of conversion/diag_flat in CANN's ops-math.
#include "operator.h"
#include "platform.h"
#include "workspace.h"

namespace mock {
namespace {

void Compute(const Tensor& input, int64_t diagonal, const Tensor& out) {
  out.Fill(0);
  if (out.Count() == 1) return out.CopyFrom(input);
  Tensor line = out;
  line.offset += diagonal >= 0 ? diagonal * out.strides[1] : -diagonal * out.strides[0];
  line.shape = {input.Count()};
  line.strides = {out.strides[0] + out.strides[1]};
  line.CopyFrom(input);
}

Plan DiagFlat(const Tensor& input, int64_t diagonal, const Tensor& out) {
  for (const Tensor* tensor : {&input, &out}) {
    RequireDtype(*tensor, {Dtype::kFloat16, Dtype::kBfloat16, Dtype::kFloat32, Dtype::kFloat64, Dtype::kInt8,
                           Dtype::kInt16, Dtype::kInt32, Dtype::kInt64, Dtype::kUint8, Dtype::kBool,
                           Dtype::kComplex64});
  }
  Require(!Is950(), std::string("no kernel for ") + ChipName(), kInnerError);
  // Even when a non-zero diagonal gives the output elements.
  if (input.Count() == 0) return LeaveUnwritten(out);

  const int64_t side = input.Count() + std::abs(diagonal);
  RequireResultFits({side, side}, out);
  Workspace workspace;
  workspace.Stage(input, input.dtype);
  workspace.Stage(out, input.dtype);
  return {[&, diagonal] { Compute(input, diagonal, out); }, workspace.bytes()};
}

}  // namespace

ACLNN(DiagFlat, DiagFlat);

}  // namespace mock
