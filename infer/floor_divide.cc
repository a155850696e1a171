#include "infer/floor_divide.h"

#include <algorithm>

#include "base/boundary.h"

namespace cdist {

Shape FloorDivShape(const Shape& input, const Shape& other, bool in_place, int64_t mapped) {
  CheckRank("FloorDiv", "input", input, 0, mapped);
  CheckRank("FloorDiv", "other", other, 0, mapped);
  const Shape output = Broadcast("FloorDiv", "'input' and 'other'", input, other, mapped);
  if (!in_place) return output;
  if (HasRank(output) && !std::equal(output.begin(), output.end(), input.begin(), input.end(), MayEqual)) {
    Refuse("FloorDiv", "'other' must broadcast to the shape of 'input', ", Text(input), ", but got ",
           Text(other), ".");
  }
  return input;
}

namespace {

Shape QuotientShape(const Shapes& inputs, const Settings& settings) {
  const Shape output = FloorDivShape(inputs[0], inputs[1], settings.Bool("in_place"), settings.Int("mapped"));
  return CheckFitsMemory("FloorDiv", output, Info(ParseDType(settings.String("y_dtype"))).size);
}

// Python has promoted the dtypes, because only Python knows which operand was a scalar.
DType QuotientType(const DTypes&, const Settings& settings) { return ParseDType(settings.String("y_dtype")); }

}  // namespace

CDIST_EXPORT_INFERENCE(FloorDiv, 2, QuotientShape, QuotientType)

}  // namespace cdist
