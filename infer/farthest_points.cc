// Shape and type rules of farthest_points, as in farthest_points.py. The inputs are (x, mask, start).
#include "infer/distance.h"

namespace cdist {
namespace {

constexpr const char* kName = "FarthestPoints";

Shape PicksShape(const Shapes& inputs, const Settings& settings) {
  const int64_t mapped = settings.Int("mapped"), k = settings.Int("k");
  CheckRank(kName, "x", inputs[0], 2, mapped);
  Shape shape = AllPairsShape(kName, inputs[0], inputs[0], mapped);
  if (!HasRank(shape)) return shape;
  const int64_t rows = shape.back();
  if (!settings.Flag("has_mask") && rows != kUnknownSize && k > rows) {
    Refuse(kName, "'k' must be in [1, ", rows, "], the rows of 'x', but got ", k,
           ". Pass a mask to have empty places padded.");
  }
  AddSideOperand(kName, "mask", inputs[1], Side::kX2Rows, mapped, shape);
  AddSideOperand(kName, "start", inputs[2], Side::kEntries, mapped, shape);
  shape.pop_back();
  shape.back() = k;
  return CheckFitsMemory(kName, shape, sizeof(int64_t));
}

DType PicksType(const DTypes& inputs, const Settings&) {
  CheckFloat(kName, "x", inputs[0]);
  CheckDType(kName, "mask", inputs[1], DType::kBool);
  CheckDType(kName, "start", inputs[2], DType::kInt64);
  return DType::kInt64;
}

}  // namespace

CDIST_EXPORT_INFERENCE(FarthestPoints, 3, PicksShape, PicksType)

}  // namespace cdist
