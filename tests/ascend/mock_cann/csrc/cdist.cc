// aclnnCdist. The contract is that of math/cdist in CANN's ops-math.
#include "distance.h"
#include "operator.h"
#include "workspace.h"

namespace mock {
namespace {

constexpr int64_t kWithoutMatrixProduct = 2;

bool HasNoRows(const Tensor& x) { return Product(BatchOf(x)) * x.Size(-2) == 0; }

uint64_t WorkspaceBytes(const Tensor& x1, const Tensor& x2, const Tensor& out, const Shape& batch) {
  const Dtype computed = KernelDtype(out.dtype);
  const Shape all_pairs = Extend(batch, {x1.Size(-2), x2.Size(-2), x1.Size(-1)});
  Workspace workspace;
  for (const Tensor* x : {&x1, &x2}) {
    const Shape batched = Extend(batch, {x->Size(-2), x->Size(-1)});
    workspace.Stage(*x, x->dtype);
    workspace.Expand(x->shape, batched, x->dtype);
    if (computed != x->dtype) workspace.Add(batched, computed);
    if (IsA2OrA3()) workspace.Expand(batched, all_pairs, computed);
  }
  workspace.Stage(out, computed);
  return workspace.bytes();
}

// Before CANN 9.1, the 950's kernel for long rows may start on its next tile while the last one's results
// are still being copied out of the same buffer.
bool OverwritesItsResults(int64_t features) {
  return features > 256 && ((Is950() && !VersionIsAtLeast(9, 1)) || HasFault("mixes_long_rows"));
}

void Compute(const Tensor& x1, const Tensor& x2, float p, const Tensor& out, const Shape& batch) {
  const int64_t rows = x1.Size(-2), columns = x2.Size(-2), length = x1.Size(-1);
  const auto left = ReadFloats(x1.BroadcastTo(Extend(batch, {rows, length})));
  const auto right = ReadFloats(x2.BroadcastTo(Extend(batch, {columns, length})));
  Numbers distances;
  for (int64_t row = 0; row < Product(batch) * rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t other = row / rows * columns + column;
      distances.push_back(Distance(left.data() + row * length, right.data() + other * length, length, p));
    }
  }
  if (OverwritesItsResults(length)) std::rotate(distances.begin(), distances.begin() + 1, distances.end());
  out.Write(distances);
}

Plan Cdist(const Tensor& x1, const Tensor& x2, float p, int64_t compute_mode, const Tensor& out) {
  Require(IsA2OrA3() || Is950(), std::string("no dtype is supported on ") + ChipName());
  for (const Tensor* tensor : {&x1, &x2, &out}) {
    RequireDtype(*tensor, {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBfloat16});
    RequireSameDtype(*tensor, out);
    RequireRank(*tensor, 2, kMaxRank);
  }
  Require(x1.Size(-1) == x2.Size(-1), "the last dimensions of x1 and x2 differ");
  Require(p >= 0, "p is negative or NaN");
  Require(std::fabs(p - 2.0) >= 1e-6 || compute_mode == kWithoutMatrixProduct, "p=2 needs compute_mode 2");
  if (HasNoRows(x1) || HasNoRows(x2)) return LeaveUnwritten(out);

  Require(Is950() || out.Rank() < kMaxRank, "BroadcastTo stops at rank 8", kInnerError);
  const Shape batch = Broadcast(BatchOf(x1), BatchOf(x2));
  RequireResultFits(Extend(batch, {x1.Size(-2), x2.Size(-2)}), out);
  return {[&, p, batch] { Compute(x1, x2, p, out, batch); }, WorkspaceBytes(x1, x2, out, batch)};
}

}  // namespace

ACLNN(Cdist, Cdist);

}  // namespace mock
