// radius_graph against every pair of atoms and images, on a grid whose sums are exact; and what reads its
// edges.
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
  const auto scaled_sum = [&] {
    double product = 0;
    for (int64_t i = 0; i < x.size(); ++i) product += dx[i] * x[i];
    for (int64_t i = 0; i < cell.size(); ++i) product += dcell[i] * cell[i];
    return product;
  };
  random.Expect("edge gradient", 0, scaled_sum(), total, 1e-5 * total);

  Buffer padded(DType::kInt64, {2, count + 2}), lengths(x.dtype, {count + 2}),
      steps(DType::kInt32, {count + 2, 2 * has_cell}), vectors(x.dtype, {count + 2, 2});
  Launch(PaddedRadiusGraph, {&x, &batch, &cell, &radius, &padded, &lengths, &steps}, settings);
  Launch(EdgeVectors, {&x, &batch, &cell, &padded, &steps, &vectors}, settings);
  for (int64_t i = 0; i < count + 2; ++i) {
    random.Expect("padded centres", i, padded[count + 2 + i], i < count ? edges[count + i] : -1);
    random.Expect("padded lengths", i, lengths[i], i < count ? y[i] : 1.25);
    random.Expect("vectors", i, std::hypot(vectors[2 * i], vectors[2 * i + 1]), i < count ? y[i] : 1, 1e-6);
  }
  Launch(EdgeVectorsGrad, {&x, &batch, &cell, &padded, &steps, &vectors, &dx, &dcell}, settings);
  random.Expect("vector gradient", 0, scaled_sum(), total, 1e-5 * total);
}

// On whole numbers, whose sums are exact. The most places take several partitions and ranges.
void CheckGather(int seed) {
  Random random(seed);
  const int64_t entries = 1 + random.Below(2), rows = random.OneOf({0, 1, 50}),
                features = random.OneOf({1, 3, 10, 37, 600});
  const int64_t places = random.OneOf<int64_t>({0, 7, 50'000 / features});
  const GivenAttributes settings{{{"batch_dims", "1"}}};
  const DType dtype = random.OneOf({DType::kFloat16, DType::kFloat32, DType::kFloat64});
  Buffer x(dtype, {entries, rows, features}), sums = x, y(dtype, {entries, places, features});
  Buffer indices(random.OneOf({DType::kInt32, DType::kInt64}), {entries, places}),
      carrier(DType::kBool, {0, rows});
  for (int64_t i = 0; i < x.size(); ++i) x.Set(i, random.Below(5) - 2);
  std::vector<double> uses(entries * rows);
  for (int64_t i = 0; i < indices.size(); ++i) {
    indices.Set(i, random.Below(rows + 1) - 1);
    if (indices[i] >= 0) ++uses[i / places * rows + int64_t(indices[i])];
  }
  Launch(Gather, {&x, &indices, &y}, settings);
  Launch(SegmentSum, {&y, &indices, &carrier, &sums}, settings);
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t place = i / features, index = indices[place];
    random.Expect("gathered", i, y[i],
                  index < 0 ? 0 : x[(place / places * rows + index) * features + i % features]);
  }
  for (int64_t i = 0; i < x.size(); ++i) {
    const double want = x[i] * uses[i / features];
    random.Expect("segment sums", i, sums[i], want, dtype == DType::kFloat16 ? std::abs(want) / 2048 : 0);
  }
}

}  // namespace cdist
