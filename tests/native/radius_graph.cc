// radius_graph against every pair of atoms and images, on a grid whose sums are exact.
#include "tests/native/harness.h"

namespace cdist {

void CheckRadiusGraph(int seed) {
  Random random(seed);
  const int64_t atoms = random.OneOf({1, 9, 160}), side = 6, has_cell = random.Below(2);
  const GivenAttributes settings{{{"has_cell", std::to_string(has_cell)}, {"k", "0"}}};
  Buffer x(random.OneOf({DType::kFloat32, DType::kFloat64}), {atoms, 2}), batch(DType::kInt64, {1});
  Buffer cell(DType::kFloat32, {2, 2}), radius(DType::kFloat64, {}), ends(DType::kInt64, {atoms + 1}),
      size(DType::kInt64, {2});
  for (int64_t i = 0; i < x.size(); ++i) x.Set(i, random.Below(32) / 4.0);
  cell.Set(0, side), cell.Set(1, 0), cell.Set(2, 1), cell.Set(3, side), radius.Set(0, 1.25);
  Launch(RadiusGraphSize, {&x, &batch, &cell, &radius, &ends, &size}, settings);
  const int64_t count = size[1];
  Buffer sized(DType::kBool, {0, count}), edges(DType::kInt64, {2, count}), y(x.dtype, {count}),
      shifts(DType::kInt32, {count, 2 * has_cell});
  Launch(RadiusGraph, {&x, &batch, &cell, &radius, &ends, &sized, &edges, &y, &shifts}, settings);

  int64_t next = 0;
  double total = 0;
  for (int64_t pair = 0; pair < atoms * atoms; ++pair) {
    const int64_t centre = pair / atoms, other = pair % atoms;
    const double across = x[2 * other] - x[2 * centre], up = x[2 * other + 1] - x[2 * centre + 1];
    for (int a = -2 * has_cell; a <= 2 * has_cell; ++a) {
      for (int b = -has_cell; b <= has_cell; ++b) {
        const double u = across + a * side + b, v = up + b * side;
        if (u * u + v * v > 1.25 * 1.25 || (other == centre && a == 0 && b == 0)) continue;
        random.Expect("edges left", next, next < count, true);
        random.Expect("edges", next, edges[next] + edges[count + next] * atoms, pair);
        random.Expect("lengths", next, y[next], std::sqrt(u * u + v * v), 1e-6);
        if (has_cell) random.Expect("shifts", next, shifts[2 * next] * 10 + shifts[2 * next + 1], a * 10 + b);
        total += u * u + v * v, ++next;
      }
    }
  }
  random.Expect("edge count", 0, count, next);

  // Scaling everything scales each length, so the gradient's product with the inputs is the weighted sum.
  Buffer dx(DType::kFloat64, x.shape), dcell(DType::kFloat64, cell.shape);
  Launch(EdgeGrad, {&x, &batch, &cell, &edges, &shifts, &y, &dx, &dcell}, settings);
  double product = 0;
  for (int64_t i = 0; i < x.size(); ++i) product += dx[i] * x[i];
  for (int64_t i = 0; i < cell.size(); ++i) product += dcell[i] * cell[i];
  random.Expect("edge gradient", 0, product, total, 1e-5 * total);
}

}  // namespace cdist
