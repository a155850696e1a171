// Shape and type rules of nearest and ball_query: the twin of nearest.py. The inputs are (x1, x2, x2_mask),
// optionally followed by (mask, radius).
#include "infer/distance.h"

namespace cdist {
namespace {

Shape NeighbourShape(const char* op, Shape pairs, const Settings& settings) {
  if (HasRank(pairs)) pairs.back() = settings.Int("k");
  return CheckFitsMemory(op, pairs, sizeof(int64_t));
}

Shapes NearestShapes(const Shapes& inputs, const Settings& settings) {
  const int64_t mapped = settings.Int("mapped"), k = settings.Int("k");
  Shape pairs = AllPairsShape("Nearest", inputs[0], inputs[1], mapped);
  const int64_t rows = HasRank(pairs) ? pairs.back() : kUnknownSize;
  constexpr const char* kHint = " Pass radius=inf to have empty places padded.";
  if (rows == 0) {
    Refuse("Nearest", "'x2' must have at least one row, but got shape ", Text(inputs[1]), ".", kHint);
  }
  if (rows != kUnknownSize && k > rows) {
    Refuse("Nearest", "'k' must be in [1, ", rows, "], the rows of 'x2', but got ", k, ".", kHint);
  }
  AddSideOperand("Nearest", "x2_mask", inputs[2], Side::kX2Rows, mapped, pairs);
  return Shapes(2, NeighbourShape("Nearest", pairs, settings));
}

Shape FilteredShape(const char* op, const Shapes& inputs, const Settings& settings) {
  Shape pairs = FilteredPairsShape(op, inputs, settings);
  AddSideOperand(op, "radius", inputs[4], Side::kQueries, settings.Int("mapped"), pairs);
  return NeighbourShape(op, pairs, settings);
}

Shapes NearestAmongShapes(const Shapes& inputs, const Settings& settings) {
  return Shapes(2, FilteredShape("Nearest", inputs, settings));
}

Shapes BallQueryShapes(const Shapes& inputs, const Settings& settings) {
  const Shape found = FilteredShape("BallQuery", inputs, settings);
  return {found, found, Shape(found.begin(), found.end() - HasRank(found))};
}

DType FoundType(const char* op, const DTypes& inputs, const Settings& settings) {
  const DType distances = DistanceType(op, inputs, settings);
  CheckDType(op, "x2_mask", inputs[2], DType::kBool);
  if (inputs.size() > 3) CheckDType(op, "mask", inputs[3], DType::kBool);
  if (inputs.size() > 4) CheckNumber(op, "radius", inputs[4]);
  return distances;
}

DTypes NearestTypes(const DTypes& inputs, const Settings& settings) {
  return {FoundType("Nearest", inputs, settings), DType::kInt64};
}

DTypes BallQueryTypes(const DTypes& inputs, const Settings& settings) {
  return {FoundType("BallQuery", inputs, settings), DType::kInt64, DType::kInt64};
}

}  // namespace

CDIST_EXPORT_INFERENCE(Nearest, 3, NearestShapes, NearestTypes)
CDIST_EXPORT_INFERENCE(NearestAmong, 5, NearestAmongShapes, NearestTypes)
CDIST_EXPORT_INFERENCE(BallQuery, 5, BallQueryShapes, BallQueryTypes)

}  // namespace cdist
