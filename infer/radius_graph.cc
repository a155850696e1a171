// Shape and type rules of radius_graph and edge_vectors, as in radius_graph.py. Inputs start with (x, batch,
// cell).
#include "infer/distance.h"

namespace cdist {
namespace {

constexpr const char* kName = "RadiusGraph";

// Returns [N, M].
Shape CheckAtoms(const char* op, const Shapes& inputs, const Settings& settings) {
  CheckRank(op, "x", inputs[0], 0), CheckRank(op, "batch", inputs[1], 0), CheckRank(op, "cell", inputs[2], 0);
  const Shape x = HasRank(inputs[0]) ? inputs[0] : Shape(2, kUnknownSize), &cell = inputs[2];
  if (x.size() != 2) Refuse(op, "the rank of 'x' must be 2, but got ", x.size(), ".");
  const bool has_batch = settings.Flag("has_batch");
  if (has_batch && !MayBeAlike(inputs[1], {x[0]})) {
    Refuse(op, "'batch' must have shape ", Text({x[0]}), ", but got ", Text(inputs[1]), ".");
  }
  if (!settings.Flag("has_cell")) return x;
  if (x[1] > 3 || x[1] == 0) Refuse(op, "with a 'cell', 'x' must have 1 to 3 features, but got ", x[1], ".");
  if (!MayBeAlike(cell, {x[1], x[1]}) && !(has_batch && MayBeAlike(cell, {kUnknownSize, x[1], x[1]}))) {
    Refuse(op, "'cell' must be [M, M], or with 'batch' [G, M, M], for M = ", x[1], ", but got ", Text(cell),
           ".");
  }
  return x;
}

Shape CheckAtoms(const Shapes& inputs, const Settings& settings) {
  if (settings.Int("mapped") > 0)
    Refuse(kName, "vmap is not available, since the number of edges varies. Use 'batch'.");
  return CheckAtoms(kName, inputs, settings);
}

void CheckAtomTypes(const DTypes& inputs) {
  CheckFloat(kName, "x", inputs[0]);
  CheckDType(kName, "batch", inputs[1], DType::kInt64);
  CheckFloat(kName, "cell", inputs[2]);
}

// The number of edges, from a shape that ends with it.
int64_t EdgeCount(const Shape& shape) {
  return HasRank(shape) && !shape.empty() ? shape.back() : kUnknownSize;
}

// The inputs are (x, batch, cell, radius).
Shapes SizeShapes(const Shapes& inputs, const Settings& settings) {
  const int64_t atoms = CheckAtoms(inputs, settings)[0];
  CheckRank(kName, "radius", inputs[3], 0), CheckScalar(kName, "radius", inputs[3]);
  return {{atoms == kUnknownSize ? atoms : atoms + 1}, {2}};
}

DTypes SizeTypes(const DTypes& inputs, const Settings&) {
  CheckAtomTypes(inputs);
  CheckNumber(kName, "radius", inputs[3]);
  return DTypes(2, DType::kInt64);
}

Shapes ListShapes(const Shapes& inputs, const Settings& settings, int64_t edges) {
  const int64_t features = CheckAtoms(inputs, settings)[1];
  return {CheckFitsMemory(kName, {2, edges}, sizeof(int64_t)),
          {edges},
          {edges, settings.Flag("has_cell") ? features : 0}};
}

// The inputs are (x, batch, cell, radius, starts, an empty tensor of shape [0, E]).
Shapes EdgeShapes(const Shapes& inputs, const Settings& settings) {
  if (!MayBeAlike(inputs[4], SizeShapes(inputs, settings)[0])) {
    Refuse(kName, "the inputs must not change during the call.");
  }
  return ListShapes(inputs, settings, EdgeCount(inputs[5]));
}

Shapes PaddedShapes(const Shapes& inputs, const Settings& settings) {
  SizeShapes(inputs, settings);
  return ListShapes(inputs, settings, settings.Int("max_edges"));
}

DTypes EdgeTypes(const DTypes& inputs, const Settings& settings) {
  SizeTypes(inputs, settings);
  return {DType::kInt64, inputs[0], DType::kInt32};
}

// The inputs are (x, batch, cell, edges, shifts, dy), and for an HVP the tangents of x and of the cell.
Shapes GradShapes(const Shapes& inputs, const Settings& settings) {
  const int64_t features = CheckAtoms(inputs, settings)[1], edges = EdgeCount(inputs[3]);
  CheckLike(kName, inputs[3], {2, edges});
  CheckLike(kName, inputs[4], {edges, settings.Flag("has_cell") ? features : 0});
  CheckLike(kName, inputs[5], {edges});
  if (inputs.size() == 6) return {inputs[0], inputs[2]};
  CheckLike(kName, inputs[6], inputs[0]);
  CheckLike(kName, inputs[7], inputs[2]);
  return {inputs[0], inputs[2], inputs[5]};
}

DTypes GradTypes(const DTypes& inputs, const Settings&) {
  CheckAtomTypes(inputs);
  CheckDType(kName, "edges", inputs[3], DType::kInt64), CheckDType(kName, "shifts", inputs[4], DType::kInt32);
  for (size_t i = 5; i < inputs.size(); ++i) CheckFloat(kName, "gradient", inputs[i]);
  return DTypes(inputs.size() == 6 ? 2 : 3, DType::kFloat64);
}

// The inputs are (x, batch, cell, edges, shifts), each with the leading dimensions of any vmap.
Shape VectorsShape(const Shapes& mapped_inputs, const Settings& settings) {
  constexpr const char* kOp = "EdgeVectors";
  const int64_t mapped = settings.Int("mapped");
  Shapes inputs = mapped_inputs;
  for (Shape& shape : inputs) {
    if (HasRank(shape)) shape.erase(shape.begin(), shape.begin() + mapped);
  }
  const int64_t features = CheckAtoms(kOp, inputs, settings)[1], edges = EdgeCount(inputs[3]);
  if (!MayBeAlike(inputs[3], {2, edges}))
    Refuse(kOp, "'edges' must be [2, E], but got ", Text(inputs[3]), ".");
  if (settings.Flag("has_cell") && !MayBeAlike(inputs[4], {edges, features})) {
    Refuse(kOp, "'shifts' must have shape ", Text({edges, features}), ", but got ", Text(inputs[4]), ".");
  }
  Shape output = HasRank(mapped_inputs[0]) ? mapped_inputs[0] : Shape(mapped + 2, kUnknownSize);
  output[mapped] = edges;
  return output;
}

DType VectorsType(const DTypes& inputs, const Settings& settings) {
  GradTypes(inputs, settings);
  return inputs[0];
}

// The last input is the gradient of the vectors.
Shapes VectorsGradShapes(const Shapes& inputs, const Settings& settings) {
  CheckLike("EdgeVectors", inputs[5], VectorsShape(inputs, settings));
  return {inputs[0], inputs[2]};
}

}  // namespace

CDIST_EXPORT_INFERENCE(RadiusGraphSize, 4, SizeShapes, SizeTypes)
CDIST_EXPORT_INFERENCE(RadiusGraph, 6, EdgeShapes, EdgeTypes)
CDIST_EXPORT_INFERENCE(PaddedRadiusGraph, 4, PaddedShapes, EdgeTypes)
CDIST_EXPORT_INFERENCE(EdgeGrad, 6, GradShapes, GradTypes)
CDIST_EXPORT_INFERENCE(EdgeCurvature, 8, GradShapes, GradTypes)
CDIST_EXPORT_INFERENCE(EdgeVectors, 5, VectorsShape, VectorsType)
CDIST_EXPORT_INFERENCE(EdgeVectorsGrad, 6, VectorsGradShapes, GradTypes)

}  // namespace cdist
