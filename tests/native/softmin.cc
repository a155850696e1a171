// softmin and its gradients, against sums in double.
#include "tests/native/harness.h"

namespace cdist {

void CheckSoftmin(int seed) {
  Random random(seed);
  const int64_t rows = random.OneOf({1, 7, 33, 260}), features = random.OneOf({0, 1, 3, 19});
  const bool excludes_self = random.Below(4) == 0, has_bias = random.Below(3) != 0;
  const int64_t columns = excludes_self ? rows : random.OneOf({1, 17, rows < 10 ? 2100 : 257});
  const DType dtype = random.OneOf({DType::kFloat32, DType::kFloat64, DType::kBFloat16});
  const DType wide = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  const GivenAttributes settings{{{"p", "2"},
                                  {"squared", "1"},
                                  {"exclude_self", std::to_string(excludes_self)},
                                  {"has_bias", std::to_string(has_bias)}}};
  Buffer x1 = random.Filled(dtype, {rows, features}), x2 = random.Filled(dtype, {columns, features});
  Buffer bias = random.Filled(dtype, {columns}, has_bias ? 8 : 0), dy = random.Filled(wide, {rows});
  Buffer x2_mask(DType::kBool, {columns}), mask(DType::kBool, {rows, random.OneOf<int64_t>({1, columns})});
  for (Buffer* flags : {&x2_mask, &mask}) {
    for (int64_t i = 0; i < flags->size(); ++i) flags->Set(i, random.Below(5) != 0);
  }
  const double t = random.OneOf({0.03, 1.0, 1e4});
  Buffer temperature(DType::kFloat64, {}), y(wide, {rows}), sums(DType::kInt64, {rows, 3});
  temperature.Set(0, t);
  Buffer dx1(wide, x1.shape), dx2(wide, x2.shape), dtemperature(wide, {1}), dbias(wide, {columns, 1});
  Launch(Softmin, {&x1, &x2, &x2_mask, &mask, &temperature, &bias, &y, &sums}, settings);
  Launch(SoftminGrad,
         {&x1, &x2, &x2_mask, &mask, &temperature, &bias, &sums, &dy, &dx1, &dx2, &dtemperature, &dbias},
         settings);

  const double tolerance = (wide == DType::kFloat64 ? 1e-12 : 1e-5) * (9 + features / t);
  std::vector<double> by_x2(x2.size()), by_bias(columns);
  for (int64_t i = 0; i < rows; ++i) {
    std::vector<double> terms(columns), by_query(features);
    double sum = 0;
    for (int64_t j = 0; j < columns; ++j) {
      if (x2_mask[j] == 0 || mask[i * mask.shape[1] + j % mask.shape[1]] == 0) continue;
      double d = 0;
      for (int64_t k = 0; k < features; ++k) d += std::pow(x1[i * features + k] - x2[j * features + k], 2);
      // The offset of 0.75 for each feature keeps every exponent within double's range.
      if (!excludes_self || i != j) sum += terms[j] = std::exp(bias[j] + (features * 0.75 - d) / t);
    }
    random.Expect("softmin", i, y[i], features * 0.75 - t * std::log(sum), tolerance * t);
    for (int64_t j = 0; j < columns && sum > 0; ++j) {
      const double weight = dy[i] * terms[j] / sum;
      by_bias[j] -= has_bias ? t * weight : 0;
      for (int64_t k = 0; k < features; ++k) {
        const double term = 2 * weight * (x1[i * features + k] - x2[j * features + k]);
        by_query[k] += term, by_x2[j * features + k] -= term;
      }
    }
    for (int64_t k = 0; k < features; ++k) {
      random.Expect("softmin's dx1", i, dx1[i * features + k], by_query[k], tolerance);
    }
  }
  for (int64_t j = 0; j < x2.size(); ++j)
    random.Expect("softmin's dx2", j, dx2[j], by_x2[j], tolerance * rows);
  for (int64_t j = 0; j < columns; ++j) random.Expect("dbias", j, dbias[j], by_bias[j], tolerance * rows * t);
}

// Cold and large enough to skip pairs. The rows lie evenly on a line, and only one matters to each query.
void CheckSkipping() {
  constexpr int64_t kRows = 2048;
  Random random(0);
  const GivenAttributes settings{{{"p", "2"}, {"squared", "1"}, {"has_bias", "1"}}};
  Buffer x1(DType::kFloat32, {kRows, 1}), x2 = x1, dx1 = x1, dx2 = x1, every(DType::kBool, {}),
                                          sums(DType::kInt64, {kRows, 3});
  Buffer bias = random.Filled(DType::kFloat32, {kRows}, 0), y = bias,
         dy = random.Filled(DType::kFloat32, {kRows});
  Buffer temperature(DType::kFloat32, {}), dtemperature(DType::kFloat32, {1}),
      dbias(DType::kFloat32, {kRows, 1}), ty = y;
  for (int64_t i = 0; i < kRows; ++i) x1.Set(i, i * 77 % kRows * 4 + 0.5), x2.Set(i, i * 4);
  every.Set(0, 1), temperature.Set(0, 0.1);
  const auto launch = [&](Entry* entry, std::vector<Buffer*> rest) {
    rest.insert(rest.begin(), {&x1, &x2, &every, &every, &temperature, &bias});
    Launch(entry, rest, settings);
  };
  launch(Softmin, {&y, &sums});
  launch(SoftminGrad, {&sums, &dy, &dx1, &dx2, &dtemperature, &dbias});
  Buffer t1 = dx1, t2 = random.Filled(DType::kFloat32, x2.shape, 0), hvp1 = x1, hvp2 = x2,
         hvp3 = dtemperature, hvp4 = dbias;
  Buffer t3 = random.Filled(DType::kFloat32, {1}, 0);
  launch(SoftminTangent, {&sums, &t1, &t2, &t3, &t2, &ty});
  launch(SoftminCurvature, {&sums, &t1, &t2, &t3, &t2, &dy, &ty, &hvp1, &hvp2, &hvp3, &hvp4});
  for (int64_t i = 0; i < kRows; ++i) {
    random.Expect("cold softmin", i, y[i], 0.25, 1e-6);
    random.Expect("its dx2", i, dx2[i * 77 % kRows], -dy[i], 1e-6);
    random.Expect("its JVP", i, ty[i], dy[i], 1e-6);
    random.Expect("its HVP", i, hvp1[i], 2 * dy[i] * dy[i], 1e-5);
  }
}

}  // namespace cdist
