// aclnnFloorDivide and its in-place form. The contract is that of math/floor_div in CANN's ops-math.
#include "integer_division.h"
#include "operator.h"
#include "platform.h"
#include "workspace.h"

namespace mock {
namespace {

Dtype Promote(Dtype left, Dtype right) {
  const DtypeInfo &a = Info(left), &b = Info(right);
  if (left == right) return left;
  if (a.kind != b.kind) return a.kind > b.kind ? left : right;
  if (a.bytes != b.bytes) return a.bytes > b.bytes ? left : right;
  return a.kind == Kind::kFloat ? Dtype::kFloat32 : Dtype::kInt16;  // The two half types; int8 and uint8.
}

// Floats give the floor of the rounded quotient, so 1.0 // 0.1 is 10 where Python's is 9. The 950's
// kernel divides half types in float32. On A2 and A3 the manual admits errors, so there the mock rounds the
// quotient.
Number FloorQuotient(Number dividend, Number divisor, Dtype dtype) {
  if (dtype == Dtype::kFloat64) {
    return std::floor(static_cast<double>(dividend) / static_cast<double>(divisor));
  }
  if (Info(dtype).kind == Kind::kFloat) {
    const float quotient = static_cast<float>(dividend) / static_cast<float>(divisor);
    return std::floor(Is950() ? quotient : RoundTo(dtype, quotient));
  }
  return IntegerFloorQuotient(dividend, divisor, dtype);
}

void Compute(const Tensor& input, const Tensor& other, const Tensor& out, Dtype dtype) {
  Numbers values = input.BroadcastTo(out.shape).Read();
  const Numbers divisors = other.BroadcastTo(out.shape).Read();
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = RoundTo(dtype, FloorQuotient(RoundTo(dtype, values[i]), RoundTo(dtype, divisors[i]), dtype));
  }
  out.Write(values);
}

Plan FloorDivide(const Tensor& input, const Tensor& other, const Tensor& out) {
  for (const Tensor* tensor : {&input, &other}) {
    RequireDtype(*tensor, {Dtype::kFloat16, Dtype::kBfloat16, Dtype::kFloat32, Dtype::kFloat64, Dtype::kInt8,
                           Dtype::kInt16, Dtype::kInt32, Dtype::kInt64, Dtype::kUint8, Dtype::kBool});
  }
  const Dtype promoted = Promote(input.dtype, other.dtype);
  // Other chips cast the result to any dtype without complaint.
  Require(!Is950() || Info(promoted).kind <= Info(out.dtype).kind,
          std::string(Info(promoted).name) + " cannot be cast to " + Info(out.dtype).name);
  RequireShape(out, Broadcast(input.shape, other.shape));
  if (out.Count() == 0) return LeaveUnwritten(out);

  const Dtype computed = promoted == Dtype::kBool ? Dtype::kFloat32 : promoted;
  Workspace workspace;
  for (const Tensor* tensor : {&input, &other, &out}) workspace.Stage(*tensor, computed);
  return {[&, computed] { Compute(input, other, out, computed); }, workspace.bytes()};
}

}  // namespace

ACLNN(FloorDivide, FloorDivide);
ACLNN(InplaceFloorDivide,
      [](const Tensor& input, const Tensor& other) { return FloorDivide(input, other, input); });

}  // namespace mock
