#include "infer/distance.h"

#include <algorithm>

namespace cdist {
namespace {

Shape BatchOf(const Shape& rows) { return Shape(rows.begin(), rows.end() - 2); }

Shape Append(Shape shape, std::initializer_list<int64_t> sizes) {
  shape.insert(shape.end(), sizes);
  return shape;
}

}  // namespace

Shape AllPairsShape(const char* op, const Shape& x1, const Shape& x2, int64_t mapped) {
  CheckRank(op, "x1", x1, 2, mapped);
  CheckRank(op, "x2", x2, 2, mapped);
  if (!HasRank(x1) || !HasRank(x2)) return {kUnknownRank};
  if (!MayEqual(x1.back(), x2.back())) {
    Refuse(op, "the last dimensions of 'x1' and 'x2' must be equal, but got ", x1.back(), " and ", x2.back(),
           ".");
  }
  return Append(Broadcast(op, "the batch dimensions of 'x1' and 'x2'", BatchOf(x1), BatchOf(x2), mapped),
                {x1.end()[-2], x2.end()[-2]});
}

Shape PairsAboveShape(const Shape& input, int64_t mapped) {
  CheckRank("Pdist", "input", input, 2, mapped);
  if (!HasRank(input)) return input;
  const int64_t rows = input.end()[-2];
  const __int128 pairs = __int128(rows) * (rows - 1) / 2;
  if (pairs > INT64_MAX) Refuse("Pdist", "the number of pairs must fit in int64, but got ", rows, " rows.");
  return Append(BatchOf(input), {rows == kUnknownSize ? kUnknownSize : int64_t(pairs)});
}

void CheckScalar(const char* op, const char* name, const Shape& operand, int64_t mapped) {
  if (HasRank(operand) && int64_t(operand.size()) > mapped) {
    Refuse(op, "'", name, "' must be a scalar, but got shape ",
           Text({operand.begin() + mapped, operand.end()}), ".");
  }
}

void AddSideOperand(const char* op, const char* name, const Shape& operand, Side side, int64_t mapped,
                    Shape& pairs) {
  CheckRank(op, name, operand, 0, mapped);
  if (side == Side::kScalar) CheckScalar(op, name, operand, mapped);
  if (!HasRank(operand) || !HasRank(pairs)) return;
  Shape target = side == Side::kScalar ? Shape(pairs.begin(), pairs.begin() + mapped) : pairs;
  if (side == Side::kX2Rows) target.erase(target.end() - 2);
  if (side == Side::kQueries) target.pop_back();
  if (side == Side::kEntries) target.resize(target.size() - 2);
  const auto fits = [](int64_t size, int64_t full) { return size == 1 || MayEqual(size, full); };
  if (operand.size() > target.size() ||
      !std::equal(operand.rbegin(), operand.rend() - mapped, target.rbegin(), fits)) {
    Refuse(op, "'", name, "' must broadcast to ", Text(target), ", but got ", Text(operand), ".");
  }
  for (int64_t axis = 0; axis < mapped; ++axis) {  // vmap may map this operand alone.
    if (pairs[axis] == 1) pairs[axis] = operand[axis];
  }
}

Shape FilteredPairsShape(const char* op, const Shapes& inputs, const Settings& settings) {
  const int64_t mapped = settings.Int("mapped");
  Shape pairs = AllPairsShape(op, inputs[0], inputs[1], mapped);
  if (settings.Flag("exclude_self") && HasRank(pairs) && !MayEqual(pairs.end()[-2], pairs.back())) {
    Refuse(op, "'exclude_self' needs as many rows in 'x1' as in 'x2', but got ", pairs.end()[-2], " and ",
           pairs.back(), ".");
  }
  AddSideOperand(op, "x2_mask", inputs[2], Side::kX2Rows, mapped, pairs);
  AddSideOperand(op, "mask", inputs[3], Side::kPairs, mapped, pairs);
  return pairs;
}

bool MayBeAlike(const Shape& one, const Shape& other) {
  return !HasRank(one) || !HasRank(other) ||
         std::equal(one.begin(), one.end(), other.begin(), other.end(), MayEqual);
}

void CheckLike(const char* op, const Shape& gradient, const Shape& value) {
  if (!MayBeAlike(gradient, value)) {
    Refuse(op, "a gradient must have the shape of its value, ", Text(value), ", but got ", Text(gradient),
           ".");
  }
}

void CheckDType(const char* op, const char* name, DType dtype, DType wanted) {
  if (dtype != wanted) {
    Refuse(op, "the dtype of '", name, "' must be ", Info(wanted).name, ", but got ", Info(dtype).name, ".");
  }
}

void CheckIndices(const char* op, const char* name, DType dtype) {
  if (dtype != DType::kInt32 && dtype != DType::kInt64) {
    Refuse(op, "the dtype of '", name, "' must be Int32 or Int64, but got ", Info(dtype).name, ".");
  }
}

void CheckNumber(const char* op, const char* name, DType dtype) {
  if (!IsFloat(dtype) && dtype != DType::kInt64) {
    Refuse(op, "the dtype of '", name, "' must be a float, but got ", Info(dtype).name, ".");
  }
}

void CheckFloat(const char* op, const char* name, DType dtype) {
  if (!IsFloat(dtype)) {
    Refuse(op, "the dtype of '", name, "' must be BFloat16, Float16, Float32 or Float64, but got ",
           Info(dtype).name, ".");
  }
}

DType DistanceType(const char* op, const DTypes& inputs, const Settings& settings) {
  CheckFloat(op, "x1", inputs[0]);
  CheckFloat(op, "x2", inputs[1]);
  if (inputs[0] != inputs[1]) {
    Refuse(op, "the dtypes of 'x1' and 'x2' must be equal, but got ", Info(inputs[0]).name, " and ",
           Info(inputs[1]).name, ".");
  }
  const std::string requested = settings.String("y_dtype");
  return requested.empty() ? inputs[0] : ParseDType(requested);
}

namespace {

Shape CdistShape(const Shapes& inputs, const Settings& settings) {
  return CheckFitsMemory("Cdist", AllPairsShape("Cdist", inputs[0], inputs[1], settings.Int("mapped")),
                         settings.Int("item_size"));
}

DType CdistType(const DTypes& inputs, const Settings& settings) {
  return DistanceType("Cdist", inputs, settings);
}

Shape PdistShape(const Shapes& inputs, const Settings& settings) {
  return CheckFitsMemory("Pdist", PairsAboveShape(inputs[0], settings.Int("mapped")),
                         settings.Int("item_size"));
}

DType PdistType(const DTypes& inputs, const Settings& settings) {
  CheckFloat("Pdist", "input", inputs[0]);
  return DistanceType("Pdist", {inputs[0], inputs[0]}, settings);
}

// The derivatives take (x1, x2, picks, y), then some of (t1, t2), dy and ty.

// Checks the saved tensors, which a user may have reshaped between the passes (set_data, assign_value).
void CheckSaved(const Shapes& inputs, const Settings& settings) {
  const Shape &x1 = inputs[0], &x2 = inputs[1], &picks = inputs[2], &y = inputs[3];
  const std::string pairs = settings.String("pairs");
  const int64_t mapped = settings.Int("mapped");
  Shape expected =
      pairs == "above" ? PairsAboveShape(x1, mapped) : AllPairsShape("DistanceGrad", x1, x2, mapped);
  if (!HasRank(expected) || !HasRank(y)) return;
  if (pairs == "picked" && y.size() == expected.size()) {
    CheckLike("DistanceGrad", picks, y);
    expected.back() = y.back();
    for (int64_t axis = 0; axis < mapped; ++axis) {  // vmap may have mapped a side operand alone.
      if (expected[axis] == 1) expected[axis] = y[axis];
    }
  }
  if (!MayBeAlike(y, expected)) {
    Refuse("DistanceGrad", "the inputs must keep their shapes until the backward pass, but got ", Text(x1),
           " and ", Text(x2), " for distances of shape ", Text(y), ".");
  }
}

Shapes GradShapes(const Shapes& inputs, const Settings& settings) {
  CheckSaved(inputs, settings);
  CheckLike("DistanceGrad", inputs[4], inputs[3]);
  return {inputs[0], inputs[1]};
}

Shape JvpShape(const Shapes& inputs, const Settings& settings) {
  CheckSaved(inputs, settings);
  CheckLike("DistanceGrad", inputs[4], inputs[0]);
  CheckLike("DistanceGrad", inputs[5], inputs[1]);
  return inputs[3];
}

Shapes HvpShapes(const Shapes& inputs, const Settings& settings) {
  const Shape y = JvpShape(inputs, settings);
  CheckLike("DistanceGrad", inputs[6], y);
  CheckLike("DistanceGrad", inputs[7], y);
  return {inputs[0], inputs[1]};
}

DType JvpType(const DTypes& inputs, const Settings&) {
  CheckFloat("DistanceGrad", "x1", inputs[0]);
  CheckFloat("DistanceGrad", "x2", inputs[1]);
  if (inputs[2] != DType::kInt64) {
    Refuse("DistanceGrad", "the dtype of the indices must be Int64, but got ", Info(inputs[2]).name, ".");
  }
  for (size_t i = 3; i < inputs.size(); ++i) CheckFloat("DistanceGrad", "gradient", inputs[i]);
  return inputs[0] == DType::kFloat64 || inputs[3] == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

DTypes GradTypes(const DTypes& inputs, const Settings& settings) {
  return DTypes(2, JvpType(inputs, settings));
}

}  // namespace

CDIST_EXPORT_INFERENCE(Cdist, 2, CdistShape, CdistType)
CDIST_EXPORT_INFERENCE(Pdist, 1, PdistShape, PdistType)
CDIST_EXPORT_INFERENCE(DistanceGrad, 5, GradShapes, GradTypes)
CDIST_EXPORT_INFERENCE(DistanceTangent, 6, JvpShape, JvpType)
CDIST_EXPORT_INFERENCE(DistanceCurvature, 8, HvpShapes, GradTypes)
CDIST_EXPORT_INFERENCE(DistanceThirdOrder, 1, FirstShape, FirstType)

}  // namespace cdist
