// The searches and sampling at sizes where they skip pairs, against cdist.
#include <algorithm>
#include <tuple>

#include "tests/native/harness.h"

namespace cdist {
namespace {

struct Sizes {
  int64_t rows, columns, features, k;
};

// The smallest sizes that reach each algorithm, since an emulator runs them too.
constexpr Sizes kSizes[] = {
    {290, 600, 3, 1},    // The k-d tree.
    {130, 2300, 37, 2},  // The quantised filter.
    {2, 3000, 35, 3},    // The lower-bound scan.
    {3, 2000, 2, 90},    // Reservoirs.
    {170, 700, 1, 6},    // The k-d tree, with longer lists.
};

enum Kind { kPlain, kLattice, kUlpsApart, kShell, kOutliers, kMixedScales, kDenormal, kNotFinite, kKinds };

Buffer Points(Random& random, Kind kind, DType dtype, int64_t rows, int64_t features, bool are_queries) {
  const bool is_double = dtype == DType::kFloat64, is_float16 = dtype == DType::kFloat16;
  const double ulp = is_double ? 0x1p-52 : dtype == DType::kFloat32 ? 0x1p-23 : 0x1p-7;
  const double denormal = is_double ? 1e-310 : is_float16 ? 1e-5 : 1e-39;
  const int exponents = is_double ? 900 : is_float16 ? 14 : 120;
  Buffer points(dtype, {rows, features});
  for (int64_t row = 0; row < rows; ++row) {
    const bool is_scaled = kind == kMixedScales || (kind == kOutliers && random.Below(50) == 0);
    const double scale = is_scaled           ? std::exp2(random.Uniform() * exponents)
                         : kind == kDenormal ? denormal
                                             : 1;
    for (int64_t i = row * features; i < (row + 1) * features; ++i) {
      const double x = random.Uniform();
      points.Set(i, kind == kLattice     ? random.Below(5)
                    : kind == kUlpsApart ? 1 + random.Below(40) * ulp
                    : kind == kShell     ? (are_queries ? x * ulp : std::copysign(1, x))
                                         : x * scale);
    }
    if (kind == kNotFinite && random.Below(9) == 0) {
      points.Set(row * features, random.OneOf<double>({NAN, INFINITY, -INFINITY}));
    }
  }
  return points;
}

}  // namespace

void CheckSearch(int seed) {
  Random random(seed);
  const auto [rows, columns, features, k] = kSizes[seed % std::size(kSizes)];
  const Kind kind = Kind(seed % kKinds);
  const DType dtype =
      random.OneOf({DType::kFloat32, DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16});
  const DType wide = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  const double p = features > 2 ? 2 : random.OneOf<double>({2, 2, 1, INFINITY});
  const bool is_cosine = p == 2 && random.Below(4) == 0, is_largest = random.Below(8) == 0;
  const bool is_dot = p == 2 && !is_cosine && seed % 3 == 1;
  const bool has_radius = random.Below(3) == 0;
  const GivenAttributes metric{{{"p", std::to_string(p)},
                                {"squared", std::to_string(p == 2 && random.Below(3) == 0)},
                                {"cosine", std::to_string(is_cosine)},
                                {"dot", std::to_string(is_dot)},
                                {"largest", std::to_string(is_largest)},
                                {"has_radius", std::to_string(has_radius)}}};
  Buffer x1 = Points(random, kind, dtype, rows, features, true);
  Buffer x2 = Points(random, kind, dtype, columns, features, false), mask(DType::kBool, {columns});
  const int64_t gaps = random.OneOf({2, 1000});
  for (int64_t j = 0; j < columns; ++j) mask.Set(j, random.Below(gaps) != 0);
  const auto distances_of = [&, features = features, columns = columns](int64_t row) {
    Buffer query(dtype, {1, features}), all(wide, {1, columns});
    std::memcpy(query.bytes.data(), &x1.bytes[row * query.bytes.size()], query.bytes.size());
    Launch(Cdist, {&query, &x2, &all}, metric);
    return all;
  };
  Buffer pairs(DType::kBool, {random.OneOf<int64_t>({1, rows, rows}), random.OneOf<int64_t>({1, columns})});
  for (int64_t i = 0; i < pairs.size(); ++i) pairs.Set(i, i == 0 || i * 0x9e3779b1 >> 20 & 3);
  Buffer radius(DType::kFloat64, {}), y(wide, {rows, k}), picks(DType::kInt64, y.shape);
  radius.Set(0, std::fmin(distances_of(0)[1], INFINITY));
  Launch(NearestAmong, {&x1, &x2, &mask, &pairs, &radius, &y, &picks}, metric);

  Buffer ball_y(wide, y.shape), members(DType::kInt64, y.shape), counts(DType::kInt64, {rows});
  if (has_radius) Launch(BallQuery, {&x1, &x2, &mask, &pairs, &radius, &ball_y, &members, &counts}, metric);

  for (int64_t row = 0; row < rows; row += CeilDiv(rows, 24)) {
    const Buffer all = distances_of(row);
    std::vector<std::tuple<bool, double, int64_t>> order;
    for (int64_t j = 0; j < columns; ++j) {
      const bool is_kept = pairs[row % pairs.shape[0] * pairs.shape[1] + j % pairs.shape[1]] != 0;
      if (mask[j] == 0 || !is_kept || (has_radius && !(all[j] <= radius[0]))) continue;
      order.emplace_back(std::isnan(all[j]), std::isnan(all[j]) ? 0 : is_largest ? -all[j] : all[j], j);
    }
    const int64_t found = std::min<int64_t>(k, order.size());
    if (has_radius) random.Expect("ball's count", row, counts[row], order.size());
    for (int64_t i = 0; has_radius && i < found; ++i) {
      random.Expect("ball's members", row * k + i, members[row * k + i], std::get<2>(order[i]));
    }
    std::partial_sort(order.begin(), order.begin() + found, order.end());
    for (int64_t i = 0; i < k; ++i) {
      const int64_t pick = i < found ? std::get<2>(order[i]) : -1;
      random.Expect("search's picks", row * k + i, picks[row * k + i], pick);
      if (pick >= 0) random.Expect("search's bits", row * k + i, y.Bits(row * k + i) == all.Bits(pick), true);
    }
  }
}

void CheckSampling(int seed) {
  Random random(seed);
  const DType dtype = random.OneOf({DType::kFloat32, DType::kFloat64, DType::kFloat16});
  const int64_t features = random.OneOf({1, 2, 3, 33}), rows = features > 3 ? 90 : 330, k = 60;
  const GivenAttributes metric{
      {{"p", std::to_string(random.OneOf<double>({2, 2, 1, INFINITY}))}, {"squared", "0"}}};
  Buffer x = Points(random, Kind(seed % kNotFinite), dtype, rows, features, false), mask(DType::kBool, {});
  Buffer start(DType::kInt64, {}), picks(DType::kInt64, {k}), row(dtype, {1, features});
  Buffer distances(dtype == DType::kFloat64 ? dtype : DType::kFloat32, {1, rows});
  mask.Set(0, 1), start.Set(0, random.Below(rows));
  Launch(FarthestPoints, {&x, &mask, &start, &picks}, metric);
  std::vector<double> least(rows, INFINITY);
  for (int64_t i = 0, pick = start[0]; i < k; ++i) {
    random.Expect("samples", i, picks[i], pick);
    std::memcpy(row.bytes.data(), &x.bytes[pick * row.bytes.size()], row.bytes.size());
    Launch(Cdist, {&row, &x, &distances}, metric);
    for (int64_t j = 0; j < rows; ++j) least[j] = j == pick ? -1 : std::min(least[j], distances[j]);
    pick = std::max_element(least.begin(), least.end()) - least.begin();
  }
}

}  // namespace cdist
