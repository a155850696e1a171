// Matrix products. The contract is that of matmul/ in CANN's ops-nn.
#include <cstring>

#include "distance.h"
#include "operator.h"
#include "workspace.h"

namespace mock {
namespace {

using In = const Tensor&;
using Out = const Tensor&;

enum CubeMathType : int8_t { kKeepDtype, kAllowDownPrecision, kUseFloat16, kUseHf32 };

// HF32 and float16 both keep 10 bits of the fraction.
float Narrowed(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  if (std::isfinite(value)) bits = (bits + 0x1000) & ~0x1fffu;
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}

// CANN promises no order of summing. This one is plain float32, from a place that differs for each element,
// so that equal rows get different bits.
Numbers Multiply(In x, In y, int8_t precision) {
  const Tensor left = x.Rank() == 1 ? x.Unsqueeze(0) : x;
  const Tensor right = (y.Rank() == 1 ? y.Unsqueeze(1) : y).MoveToEnd(-2);
  const Shape batch = Broadcast(BatchOf(left), BatchOf(right));
  const int64_t rows = left.Size(-2), columns = right.Size(-2), length = left.Size(-1);
  Require(length == right.Size(-1), "the inner dimensions differ");
  std::vector<float> a = ReadFloats(left.BroadcastTo(Extend(batch, {rows, length})));
  std::vector<float> b = ReadFloats(right.BroadcastTo(Extend(batch, {columns, length})));
  if (precision != kKeepDtype) {
    for (auto* values : {&a, &b}) std::transform(values->begin(), values->end(), values->begin(), Narrowed);
  }
  Numbers sums;
  for (int64_t row = 0; row < Product(batch) * rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const float *one = a.data() + row * length,
                  *other = b.data() + (row / rows * columns + column) * length;
      const int64_t start = length == 0 ? 0 : (3 * row + 5 * column) % length;
      float sum = 0;
      for (int64_t k = start; k < length; ++k) sum += one[k] * other[k];
      for (int64_t k = 0; k < start; ++k) sum += one[k] * other[k];
      sums.push_back(sum);
    }
  }
  return sums;
}

Plan Matmul(In x, In y, Out out, int8_t precision) {
  for (const Tensor* tensor : {&x, &y})
    RequireDtype(*tensor, {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBfloat16});
  Require(x.dtype != Dtype::kFloat32 || precision != kKeepDtype || IsA2OrA3() || Is950(),
          std::string("cubeMathType 0 cannot keep float32 on ") + ChipName());
  Workspace workspace;
  for (const Tensor* tensor : {&x, &y, &out}) workspace.Stage(*tensor, tensor->dtype);
  return {[&, precision] { out.Write(Multiply(x, y, precision)); }, workspace.bytes()};
}

Plan BatchMatMul(In x, In y, Out out, int8_t precision) {
  for (const Tensor* tensor : {&x, &y, &out}) RequireRank(*tensor, 3, 3);
  return Matmul(x, y, out, precision);
}

void AddMatmul(In bias, In x, In y, In beta, In alpha, Out out, int8_t precision) {
  const Numbers biases = bias.BroadcastTo(out.shape).Read();
  Numbers values = Multiply(x, y, precision);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = alpha.Item() * values[i] + beta.Item() * biases.at(i);
  out.Write(values);
}

}  // namespace

ACLNN(Matmul, Matmul);
ACLNN(Mm, Matmul);
ACLNN(BatchMatMul, BatchMatMul);
ACLNN(Addmm, AddMatmul);

}  // namespace mock
