#include "kernels/lattice.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"

namespace cdist {
namespace {

double Length(const Triple& a) { return std::sqrt(InnerProduct(a, a)); }

// The part of `a` that is perpendicular to `b`, which may be zero.
Triple Across(const Triple& a, const Triple& b) {
  const double share = InnerProduct(b, b) > 0 ? InnerProduct(a, b) / InnerProduct(b, b) : 0;
  return {a[0] - share * b[0], a[1] - share * b[1], a[2] - share * b[2]};
}

// The part of a row that is perpendicular to both others.
Triple Height(const Basis& rows, int row) {
  const Triple &next = rows[(row + 1) % 3], &last = rows[(row + 2) % 3];
  return Across(Across(rows[row], next), Across(last, next));
}

}  // namespace

double Independence(const Basis& cell) {
  const Triple sides[] = {cell[0], Across(cell[1], cell[0]), Height(cell, 2)};
  double share = 1;
  for (int i = 0; i < 3; ++i) share *= cell[i] == Triple{} ? 1 : Length(sides[i]) / Length(cell[i]);
  return share;
}

Lattice::Lattice(const Basis& cell, const std::vector<Triple>& points) : rows_(cell) {
  if (Independence(cell) < 0.4) Reduce();
  for (int row = 0; row < 3; ++row) {
    const Triple height = Height(rows_, row);
    const double square = InnerProduct(height, height);
    for (int i = 0; i < 3; ++i) duals_[row][i] = square > 0 ? height[i] / square : 0;
    per_length_[row] = Length(duals_[row]);
    double low = INFINITY, high = -INFINITY;
    for (const Triple& point : points)
      low = std::min(low, Coordinate(row, point)), high = std::max(high, Coordinate(row, point));
    // Far from the origin, the points are better moved: they would be rounded more coarsely.
    if (high - low < 2 && std::abs(low) < 16) middle_[row] = (low + high) / 2;
  }
}

void Lattice::Reduce() {
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int row = 0; row < 3; ++row) {
      const int next = (row + 1) % 3, last = (row + 2) % 3;
      const auto shorten = [&](double of_next, double of_last) {
        Triple counts = {};
        counts[next] = rows_[next] == Triple{} ? 0 : of_next,
        counts[last] = rows_[last] == Triple{} ? 0 : of_last;
        has_changed |= Shorten(row, counts);
      };
      const auto overlap = [&](int other) {
        return std::round(InnerProduct(rows_[row], rows_[other]) / InnerProduct(rows_[other], rows_[other]));
      };
      shorten(-overlap(next), 0), shorten(0, -overlap(last));
      shorten(1, 1), shorten(1, -1), shorten(-1, 1), shorten(-1, -1);
    }
  }
}

bool Lattice::Shorten(int row, Triple counts) {
  const Triple moved = Moved(rows_[row], counts, rows_);
  if (!(InnerProduct(moved, moved) < 0.999 * InnerProduct(rows_[row], rows_[row]))) return false;
  rows_[row] = moved, counts_[row] = Moved(counts_[row], counts, counts_);
  return true;
}

Shift Lattice::InGivenVectors(const Triple& counts) const {
  constexpr double kMost = 1 << 30;  // So that the difference of two fits too.
  const Triple given = Moved({}, counts, counts_);
  if (!(std::max({std::abs(given[0]), std::abs(given[1]), std::abs(given[2])}) < kMost)) {
    Refuse("RadiusGraph", "every position in 'x' must lie within 2^30 cells of the origin.");
  }
  return {int32_t(given[0]), int32_t(given[1]), int32_t(given[2])};
}

Shift Lattice::Home(const Triple& point) const {
  const Triple at{Coordinate(0, point), Coordinate(1, point), Coordinate(2, point)};
  if (std::max({std::abs(at[0]), std::abs(at[1]), std::abs(at[2])}) <= 0.5) return {};
  return InGivenVectors({-std::round(at[0]), -std::round(at[1]), -std::round(at[2])});
}

void Lattice::AppendImages(const Triple& point, double reach, std::vector<Shift>& shifts) const {
  Triple low, high;
  bool is_inner = true;
  for (int i = 0; i < 3; ++i) {
    const double coordinate = Coordinate(i, point), half = 0.500001 + reach * per_length_[i];
    low[i] = -half - coordinate, high[i] = half - coordinate;
    is_inner &= low[i] > -1 && high[i] < 1;
  }
  if (is_inner) return shifts.push_back({});
  for (int i = 0; i < 3; ++i) low[i] = std::ceil(low[i]), high[i] = std::floor(high[i]);
  InGivenVectors(low), InGivenVectors(high);  // Refuses counts that are too large to step through.
  const size_t first = shifts.size();
  for (double a = low[0]; a <= high[0]; ++a) {
    for (double b = low[1]; b <= high[1]; ++b) {
      for (double c = low[2]; c <= high[2]; ++c) shifts.push_back(InGivenVectors({a, b, c}));
    }
  }
  std::sort(shifts.begin() + first, shifts.end());
}

double Lattice::ImagesPerPoint(double reach) const {
  double count = 1;
  for (double each : per_length_) count *= 1 + 2 * reach * each;
  return count;
}

// Images in a ball of radius 1, on average.
double Lattice::Density() const {
  if (std::count(rows_.begin(), rows_.end(), Triple{}) > 0) return 0;
  return 4 * M_PI / 3 * per_length_[2] / (Length(rows_[0]) * Length(Across(rows_[1], rows_[0])));
}

// No place is farther from an image than half the diagonal, so the images' own regions cover a smaller ball.
double Lattice::FewestImagesWithin(double reach) const {
  return Density() > 0 ? Density() * std::pow(std::max(reach - Diagonal(rows_) / 2, 0.0), 3) : 0;
}

double Lattice::ReachOfSoMany(int64_t count, int64_t points) const {
  const int directions = 3 - std::count(rows_.begin(), rows_.end(), Triple{});
  if (directions == 0) return INFINITY;
  if (Density() > 0) return 1.001 * (Diagonal(rows_) / 2 + std::cbrt((count + 1.0) / (points * Density())));
  const double steps = std::ceil(std::pow(count + 1.0, 1.0 / directions) / 2);  // To a point's own images.
  return 1.001 * steps * (Length(rows_[0]) + Length(rows_[1]) + Length(rows_[2]));
}

}  // namespace cdist
