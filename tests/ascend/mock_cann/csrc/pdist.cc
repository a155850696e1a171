// aclnnPdist. The contract is that of math/pdist in CANN's ops-math, which does not include the kernel.
#include "distance.h"
#include "operator.h"
#include "workspace.h"

namespace mock {
namespace {

void Compute(const Tensor& input, float p, const Tensor& out) {
  const int64_t rows = input.Size(0), length = input.Size(1);
  const auto values = ReadFloats(input);
  Numbers distances;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = i + 1; j < rows; ++j) {
      distances.push_back(Distance(values.data() + i * length, values.data() + j * length, length, p));
    }
  }
  out.Write(distances);
}

Plan Pdist(const Tensor& input, float p, const Tensor& out) {
  RequireDtype(input, {Dtype::kFloat32, Dtype::kFloat16});
  RequireSameDtype(input, out);
  RequireRank(input, 2, 2);
  const int64_t rows = input.Size(0);
  RequireShape(out, {rows * (rows - 1) / 2});
  Require(p >= 0, "p is negative or NaN");
  if (rows < 2) return LeaveUnwritten(out);

  // Rows of length 0 are answered with zeros, without the kernel.
  Require(ChipNameStartsWith("Ascend910") || input.Size(1) == 0, std::string("no kernel for ") + ChipName(),
          kInnerError);
  Workspace workspace;
  workspace.Stage(input, input.dtype);
  workspace.Stage(out, input.dtype);
  return {[&, p] { Compute(input, p, out); }, workspace.bytes()};
}

}  // namespace

ACLNN(Pdist, Pdist);

}  // namespace mock
