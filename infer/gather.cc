// Shape and type rules of gather and segment_sum, as in gather.py.
#include "infer/distance.h"

namespace cdist {
namespace {

// The number of batch dimensions, with those of vmap.
size_t BatchRank(const char* op, const Shape& indices, const Settings& settings) {
  const int64_t batch_dims = settings.Int("batch_dims"), mapped = settings.Int("mapped");
  if (mapped + batch_dims > int64_t(indices.size())) {
    Refuse(op, "'batch_dims' must be in [0, ", indices.size() - mapped, "], the rank of 'indices', but got ",
           batch_dims, ".");
  }
  return mapped + batch_dims;
}

Shape Leading(const Shape& shape, size_t rank) {
  return {shape.begin(), shape.begin() + std::min(rank, shape.size())};
}

Shape GatheredShape(const Shapes& inputs, const Settings& settings) {
  const Shape &x = inputs[0], &indices = inputs[1];
  if (!HasRank(x) || !HasRank(indices)) return {kUnknownRank};
  const size_t rank = BatchRank("Gather", indices, settings);
  if (x.size() <= rank || !MayBeAlike(Leading(x, rank), Leading(indices, rank))) {
    Refuse("Gather", "'x' must start with the batch of 'indices', ", Text(Leading(indices, rank)),
           ", and then have rows, but got ", Text(x), ".");
  }
  Shape output = indices;
  output.insert(output.end(), x.begin() + rank + 1, x.end());
  return CheckFitsMemory("Gather", output, settings.Int("item_size"));
}

// The inputs are (values, indices, an empty tensor whose width is the count).
Shape SummedShape(const Shapes& inputs, const Settings& settings) {
  const Shape &values = inputs[0], &indices = inputs[1];
  if (!HasRank(values) || !HasRank(indices)) return {kUnknownRank};
  Shape output = Leading(indices, BatchRank("SegmentSum", indices, settings));
  if (!MayBeAlike(Leading(values, indices.size()), indices)) {
    Refuse("SegmentSum", "'values' must start with the shape of 'indices', ", Text(indices), ", but got ",
           Text(values), ".");
  }
  output.push_back(HasRank(inputs[2]) ? inputs[2].back() : kUnknownSize);
  output.insert(output.end(), values.begin() + indices.size(), values.end());
  return CheckFitsMemory("SegmentSum", output, settings.Int("item_size"));
}

DType GatheredType(const DTypes& inputs, const Settings&) {
  CheckIndices("Gather", "indices", inputs[1]);
  return inputs[0];
}

DType SummedType(const DTypes& inputs, const Settings&) {
  CheckFloat("SegmentSum", "values", inputs[0]), CheckIndices("SegmentSum", "indices", inputs[1]);
  return inputs[0];
}

}  // namespace

CDIST_EXPORT_INFERENCE(Gather, 2, GatheredShape, GatheredType)
CDIST_EXPORT_INFERENCE(SegmentSum, 3, SummedShape, SummedType)
CDIST_EXPORT_INFERENCE(CheckIndices, 2, FirstShape, FirstType)

}  // namespace cdist
