// Shape and type rules of softmin: the twin of softmin.py. The inputs start with
// (x1, x2, x2_mask, mask, temperature, bias).
#include "infer/distance.h"

namespace cdist {
namespace {

constexpr int64_t kSavedWords = 3;  // One AnchoredSum, as int64 so that nothing casts or differentiates it.

Shape WithAxis(Shape shape, int64_t size) {
  if (HasRank(shape)) shape.push_back(size);
  return shape;
}

Shapes SoftminShapes(const Shapes& inputs, const Settings& settings) {
  Shape shape = FilteredPairsShape("Softmin", inputs, settings);
  AddSideOperand("Softmin", "temperature", inputs[4], Side::kScalar, settings.Int("mapped"), shape);
  AddSideOperand("Softmin", "bias", inputs[5], Side::kX2Rows, settings.Int("mapped"), shape);
  if (HasRank(shape)) shape.pop_back();
  return {CheckFitsMemory("Softmin", shape, sizeof(int64_t)), WithAxis(shape, kSavedWords)};
}

DTypes SoftminTypes(const DTypes& inputs, const Settings& settings) {
  const DType y = DistanceType("Softmin", inputs, settings);
  CheckDType("Softmin", "x2_mask", inputs[2], DType::kBool);
  CheckDType("Softmin", "mask", inputs[3], DType::kBool);
  CheckNumber("Softmin", "temperature", inputs[4]);
  CheckFloat("Softmin", "bias", inputs[5]);
  return {y, DType::kInt64};
}

// Checks input 6 of a derivative, the saved sums. Returns the shape of y.
Shape CheckSaved(const Shapes& inputs, const Settings& settings) {
  const Shapes forward = SoftminShapes(inputs, settings);
  if (!MayBeAlike(inputs[6], forward[1])) {
    Refuse("Softmin", "the inputs must keep their shapes until the backward pass, but got ", Text(inputs[0]),
           " and ", Text(inputs[1]), ".");
  }
  return forward[0];
}

// The shapes of the gradients and the tangents. The last two get an extra axis, because MindSpore's graph
// compiler mistakes a tensor of rank 0 for a Python scalar.
Shapes OperandShapes(const Shapes& inputs) {
  return {inputs[0], inputs[1], WithAxis(inputs[4], 1), WithAxis(inputs[5], 1)};
}

// Input 7 is dy.
Shapes GradShapes(const Shapes& inputs, const Settings& settings) {
  CheckLike("Softmin", inputs[7], CheckSaved(inputs, settings));
  return OperandShapes(inputs);
}

// Inputs 7 to 10 are the tangents.
Shape JvpShape(const Shapes& inputs, const Settings& settings) {
  const Shapes operands = OperandShapes(inputs);
  for (size_t i = 0; i < operands.size(); ++i) CheckLike("Softmin", inputs[7 + i], operands[i]);
  return CheckSaved(inputs, settings);
}

// Inputs 7 to 10 are the tangents, 11 is dy and 12 is ty.
Shapes HvpShapes(const Shapes& inputs, const Settings& settings) {
  for (int i : {11, 12}) CheckLike("Softmin", inputs[i], JvpShape(inputs, settings));
  return OperandShapes(inputs);
}

DType JvpType(const DTypes& inputs, const Settings& settings) {
  const bool in_double = SoftminTypes(inputs, settings)[0] == DType::kFloat64 || inputs[0] == DType::kFloat64;
  CheckDType("Softmin", "sums", inputs[6], DType::kInt64);
  for (size_t i = 7; i < inputs.size(); ++i) CheckFloat("Softmin", "gradient", inputs[i]);
  return in_double ? DType::kFloat64 : DType::kFloat32;
}

DTypes GradTypes(const DTypes& inputs, const Settings& settings) {
  return DTypes(4, JvpType(inputs, settings));
}

}  // namespace

CDIST_EXPORT_INFERENCE(Softmin, 6, SoftminShapes, SoftminTypes)
CDIST_EXPORT_INFERENCE(SoftminGrad, 8, GradShapes, GradTypes)
CDIST_EXPORT_INFERENCE(SoftminTangent, 11, JvpShape, JvpType)
CDIST_EXPORT_INFERENCE(SoftminCurvature, 13, HvpShapes, GradTypes)
CDIST_EXPORT_INFERENCE(SoftminSecondOrder, 1, FirstShape, FirstType)

}  // namespace cdist
