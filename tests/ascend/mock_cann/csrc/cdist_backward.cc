// aclnnCdistBackward, the gradient of x1 alone. The contract is that of math/cdist_grad in CANN's ops-math.
#include "distance.h"
#include "operator.h"
#include "workspace.h"

namespace mock {
namespace {

// The host code passes p on unchanged, and kernels disagree on how infinity is spelled. The 950's takes inf
// or -1. That of A2 and A3 takes only inf from 9.2. Before that its source is not public, but the forward
// operator turns inf into -1 for the same chips and this one admits -1, so the mock takes only -1.
bool MeansInfinity(float p) {
  if (Is950()) return std::isinf(p) || p == -1;
  return VersionIsAtLeast(9, 2) ? std::isinf(p) : p == -1;
}

// At p=inf the float32 difference must equal the stored distance exactly. A distance that was rounded to a
// half type often matches no coordinate, and then that pair's gradient is lost.
float Derivative(float difference, float distance, float p, bool is_max_norm) {
  const float sign = (difference > 0) - (difference < 0), gap = std::fabs(difference);
  if (is_max_norm) return gap - distance == 0 ? sign : 0;
  if (p == 1) return sign;
  if (p == 0 || distance == 0 || gap == 0) return 0;
  if (p == 2) return difference / distance;
  return sign * std::pow(gap, p - 1) / std::pow(distance, p - 1);
}

void Compute(const Tensor& grad, const Tensor& x1, const Tensor& x2, const Tensor& cdist, float p,
             const Tensor& out) {
  const bool is_max_norm = MeansInfinity(p);
  if (std::isinf(p) && !is_max_norm) return out.Poison();  // Nothing public says what the kernel does.
  const int64_t rows = x1.Size(-2), columns = x2.Size(-2), length = x1.Size(-1);
  const auto weights = ReadFloats(grad), distances = ReadFloats(cdist), left = ReadFloats(x1);
  const auto right = ReadFloats(x2.BroadcastTo(Extend(BatchOf(x1), {columns, length})));
  Numbers gradient(left.size());
  for (int64_t element = 0; element < x1.Count(); ++element) {
    const int64_t row = element / length, k = element % length;
    float total = 0;
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t pair = row * columns + column, other = row / rows * columns + column;
      total += weights[pair] *
               Derivative(left[element] - right[other * length + k], distances[pair], p, is_max_norm);
    }
    gradient[element] = total;
  }
  // torch_npu avoids these for their precision, which nothing public states. The mock keeps 8 bits.
  if (!Is950() && (is_max_norm || p <= 2)) {
    for (Number& value : gradient) value = RoundTo(Dtype::kBfloat16, value);
  }
  out.Write(gradient);
}

Plan CdistBackward(const Tensor& grad, const Tensor& x1, const Tensor& x2, const Tensor& cdist, float p,
                   const Tensor& out) {
  for (const Tensor* tensor : {&grad, &x1, &x2, &cdist, &out}) {
    RequireDtype(*tensor, {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBfloat16});
    RequireSameDtype(*tensor, grad);
    RequireRank(*tensor, 2, kMaxRank - 1);
    Require(tensor->Rank() == grad.Rank(), "the tensors' ranks differ");
  }
  const Shape all_pairs = Broadcast(x1.Unsqueeze(-2).shape, x2.Unsqueeze(-3).shape);
  RequireShape(cdist, Shape(all_pairs.begin(), all_pairs.end() - 1));
  RequireShape(grad, cdist.shape);
  RequireShape(out, x1.shape);
  Require(!(p < 0) || p == -1, "p is negative and not -1");
  if (grad.Count() == 0 || x1.Count() == 0 || x2.Count() == 0) return LeaveUnwritten(out);

  Require(IsA2OrA3() || (Is950() && VersionIsAtLeast(9, 1)), std::string("no kernel for ") + ChipName(),
          kInnerError);
  // Nothing sums over batch dimensions, so x2 may broadcast but x1 may not.
  RequireResultFits(Extend(BatchOf(grad), {x1.Size(-2), all_pairs.back()}), out);

  const Dtype computed = KernelDtype(out.dtype);
  Workspace workspace;
  for (const Tensor* input : {&grad, &x1, &x2, &cdist}) {
    workspace.Stage(*input, computed);
    workspace.Expand(input->shape, all_pairs, computed);
  }
  workspace.Stage(out, computed);
  return {[&, p] { Compute(grad, x1, x2, cdist, p, out); }, workspace.bytes()};
}

}  // namespace

ACLNN(CdistBackward, CdistBackward);

}  // namespace mock
