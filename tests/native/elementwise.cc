// floor_divide and diagflat against plain loops.
#include "tests/native/harness.h"

namespace cdist {

void CheckFloorDivide(int seed) {
  Random random(seed);
  const DType dtype = random.OneOf({DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64,
                                    DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64});
  const int64_t rows = random.Below(40), columns = random.OneOf<int64_t>({1, 3, 70, 3000});
  const int64_t b_rows = random.OneOf<int64_t>({1, rows}), b_columns = random.OneOf<int64_t>({1, columns});
  // Quotients stay below 256, which every dtype holds exactly.
  Buffer a = random.Filled(dtype, {rows, columns}, 127), y(dtype, a.shape);
  Buffer b = random.Filled(dtype, {b_rows, b_columns}, random.OneOf({3.0, -3.0}), 1.5);
  const std::string name(Info(dtype).name);
  Launch(FloorDiv, {&a, &b, &y}, {{{"compute_dtype", name}, {"result_dtype", name}}});
  for (int64_t i = 0; i < y.size(); ++i) {
    const double divisor = b[i / columns % b_rows * b_columns + i % b_columns],
                 rest = std::fmod(a[i], divisor);
    random.Expect("quotient", i, y[i], std::round((a[i] - rest) / divisor) - (rest * divisor < 0));
  }
}

void CheckDiagFlat(int seed) {
  Random random(seed);
  const DType dtype = random.OneOf({DType::kInt8, DType::kFloat16, DType::kFloat32, DType::kInt64});
  const int64_t count = random.Below(200), offset = random.Below(41) - 20, side = count + std::abs(offset);
  Buffer x = random.Filled(dtype, {count}, 100), y(dtype, {side, side}), back(dtype, x.shape);
  const GivenAttributes settings({{"offset", std::to_string(offset)}});
  Launch(DiagFlat, {&x, &y}, settings);
  Launch(DiagFlatGrad, {&y, &x, &back}, settings);
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t row = i / side, column = i % side;
    random.Expect("matrix", i, y[i], column - row == offset ? x[std::min(row, column)] : 0);
  }
  for (int64_t i = 0; i < count; ++i) random.Expect("diagonal", i, back[i], x[i]);
}

}  // namespace cdist
