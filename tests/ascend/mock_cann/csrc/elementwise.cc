// Element-by-element operators that MindSpore's own primitives launch. They give right values for real
// dtypes, and do not enforce CANN's lists of dtypes.
#include <cstring>

#include "integer_division.h"
#include "operator.h"

namespace mock {
namespace {

using In = const Tensor&;  // An aclTensor or an aclScalar.
using Out = const Tensor&;

Numbers ReadLike(In input, Out out) {
  Require(Info(input.dtype).kind != Kind::kComplex, "complex arithmetic is not mocked");
  return input.BroadcastTo(out.shape).Read();
}

void Map(In x, In y, Out out, const std::function<Number(Number, Number)>& function) {
  Numbers values = ReadLike(x, out);
  const Numbers others = ReadLike(y, out);
  std::transform(values.begin(), values.end(), others.begin(), values.begin(), function);
  if (Info(out.dtype).kind == Kind::kInteger && HasFault("rounds_integers")) {
    for (Number& value : values) value = static_cast<float>(value);
  }
  out.Write(values);
}

template <Number (*kFunction)(Number)>
void Unary(In x, Out out) {
  Map(x, x, out, [](Number a, Number) { return kFunction(a); });
}

template <Number (*kFunction)(Number, Number)>
void Binary(In x, In y, Out out) {
  Map(x, y, out, kFunction);
}

template <Number (*kFunction)(Number, Number)>
void BinaryInPlace(Out x, In y) {
  Map(x, y, x, kFunction);
}

template <int kSign>
void AddScaled(In x, In y, In alpha, Out out) {
  Map(x, y, out, [scale = kSign * alpha.Item()](Number a, Number b) { return a + scale * b; });
}

template <int kSign>
void AddScaledInPlace(Out x, In y, In alpha) {
  AddScaled<kSign>(x, y, alpha, x);
}

template <typename Relation>
void Compare(In x, In y, Out out) {
  // A scalar takes a float tensor's dtype, or float32(0.1) would not equal 0.1.
  const bool narrows = y.is_scalar && Info(x.dtype).kind == Kind::kFloat;
  Map(x, y, out, [&](Number a, Number b) { return Relation()(a, narrows ? RoundTo(x.dtype, b) : b); });
}

template <typename Operation>
void Bitwise(In x, In y, Out out) {
  Map(x, y, out,
      [](Number a, Number b) { return Operation()(static_cast<__int128>(a), static_cast<__int128>(b)); });
}

void DivideAndRound(In x, In y, int mode, Out out) {
  enum { kExact, kTruncate, kFloor };
  Map(x, y, out, [&](Number a, Number b) {
    if (mode == kFloor && Info(out.dtype).kind == Kind::kInteger)
      return IntegerFloorQuotient(a, b, out.dtype);
    const Number quotient = Info(out.dtype).kind == Kind::kFloat ? RoundTo(out.dtype, a / b) : a / b;
    return mode == kExact ? quotient : mode == kTruncate ? std::trunc(quotient) : std::floor(quotient);
  });
}

void Where(In condition, In if_true, In if_false, Out out) {
  const Numbers chosen = ReadLike(condition, out);
  const std::vector<char*> to = out.Addresses();
  const Tensor* sources[] = {&if_false, &if_true};
  const std::vector<char*> from[] = {if_false.BroadcastTo(out.shape).Addresses(),
                                     if_true.BroadcastTo(out.shape).Addresses()};
  const DtypeInfo& info = Info(out.dtype);
  for (size_t i = 0; i < to.size(); ++i) {
    const bool side = chosen[i] != 0;
    if (sources[side]->dtype == out.dtype) {
      std::memmove(to[i], from[side][i], info.bytes);
    } else {
      info.store(to[i], Info(sources[side]->dtype).load(from[side][i]));
    }
  }
}

void MaskedFill(Out x, In mask, In value) { Where(mask, value, x, x); }

Number Multiply(Number a, Number b) { return a * b; }
Number Divide(Number a, Number b) { return a / b; }
Number Maximum(Number a, Number b) { return std::isnan(a) || a > b ? a : b; }
Number Minimum(Number a, Number b) { return std::isnan(a) || a < b ? a : b; }
Number Negate(Number a) { return -a; }
Number Reciprocal(Number a) { return 1 / a; }
Number ReciprocalRoot(Number a) { return 1 / std::sqrt(a); }
Number Relu(Number a) { return Maximum(a, 0); }
Number Sign(Number a) { return (a > 0) - (a < 0); }
Number Not(Number a) { return a == 0; }
Number IsFinite(Number a) { return std::isfinite(a); }
Number IsInf(Number a) { return std::isinf(a); }

Number Remainder(Number a, Number b) {
  const Number remainder = std::fmod(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

void Clamp(In x, const Tensor* lowest, const Tensor* highest, Out out) {
  out.CopyFrom(x.BroadcastTo(out.shape));
  if (lowest != nullptr) Map(out, *lowest, out, Maximum);
  if (highest != nullptr) Map(out, *highest, out, Minimum);
}

}  // namespace

ACLNN(Abs, Unary<fabsl>);
ACLNN(Ceil, Unary<ceill>);
ACLNN(Exp, Unary<expl>);
ACLNN(Floor, Unary<floorl>);
ACLNN(IsFinite, Unary<IsFinite>);
ACLNN(IsInf, Unary<IsInf>);
ACLNN(Log, Unary<logl>);
ACLNN(LogicalNot, Unary<Not>);
ACLNN(Neg, Unary<Negate>);
ACLNN(Reciprocal, Unary<Reciprocal>);
ACLNN(Relu, Unary<Relu>);
ACLNN(Rsqrt, Unary<ReciprocalRoot>);
ACLNN(Sign, Unary<Sign>);
ACLNN(Sqrt, Unary<sqrtl>);
ACLNN(Tanh, Unary<tanhl>);
ACLNN(Trunc, Unary<truncl>);

ACLNN(Add, AddScaled<1>);
ACLNN(Adds, AddScaled<1>);
ACLNN(Sub, AddScaled<-1>);
ACLNN(Subs, AddScaled<-1>);
ACLNN(Mul, Binary<Multiply>);
ACLNN(Muls, Binary<Multiply>);
ACLNN(Div, Binary<Divide>);
ACLNN(Divs, Binary<Divide>);
ACLNN(DivMod, DivideAndRound);
ACLNN(DivMods, DivideAndRound);
ACLNN(FmodScalar, Binary<fmodl>);
ACLNN(FmodTensor, Binary<fmodl>);
ACLNN(RemainderTensorScalar, Binary<Remainder>);
ACLNN(RemainderTensorTensor, Binary<Remainder>);
ACLNN(Maximum, Binary<Maximum>);
ACLNN(Minimum, Binary<Minimum>);
ACLNN(PowScalarTensor, Binary<powl>);
ACLNN(PowTensorScalar, Binary<powl>);
ACLNN(PowTensorTensor, Binary<powl>);

ACLNN(InplaceAdd, AddScaledInPlace<1>);
ACLNN(InplaceAdds, AddScaledInPlace<1>);
ACLNN(InplaceSub, AddScaledInPlace<-1>);
ACLNN(InplaceSubs, AddScaledInPlace<-1>);
ACLNN(InplaceMul, BinaryInPlace<Multiply>);
ACLNN(InplaceMuls, BinaryInPlace<Multiply>);
ACLNN(InplaceDiv, BinaryInPlace<Divide>);
ACLNN(InplaceDivs, BinaryInPlace<Divide>);

ACLNN(EqScalar, Compare<std::equal_to<>>);
ACLNN(EqTensor, Compare<std::equal_to<>>);
ACLNN(NeScalar, Compare<std::not_equal_to<>>);
ACLNN(NeTensor, Compare<std::not_equal_to<>>);
ACLNN(LtScalar, Compare<std::less<>>);
ACLNN(LtTensor, Compare<std::less<>>);
ACLNN(LeTensor, Compare<std::less_equal<>>);
ACLNN(GtTensor, Compare<std::greater<>>);
ACLNN(GeScalar, Compare<std::greater_equal<>>);
ACLNN(GeTensor, Compare<std::greater_equal<>>);
ACLNN(LogicalAnd, Compare<std::logical_and<>>);
ACLNN(LogicalOr, Compare<std::logical_or<>>);

ACLNN(BitwiseAndTensor, Bitwise<std::bit_and<>>);
ACLNN(BitwiseOrTensor, Bitwise<std::bit_or<>>);

ACLNN(SWhere, Where);
ACLNN(InplaceMaskedFillScalar, MaskedFill);
ACLNN(InplaceMaskedFillTensor, MaskedFill);
ACLNN(Clamp, Clamp);
ACLNN(ClampTensor, Clamp);
ACLNN(ClampMin, Binary<Maximum>);
ACLNN(TanhBackward,
      [](In grad, In y, Out out) { Map(grad, y, out, [](Number g, Number a) { return g * (1 - a * a); }); });
ACLNN(ThresholdBackward, [](In grad, In x, In threshold, Out out) {
  Map(grad, x, out, [limit = threshold.Item()](Number g, Number a) { return a <= limit ? 0 : g; });
});

}  // namespace mock
