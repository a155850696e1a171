#include "kernels/radius_graph/lattice.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"

namespace cdist {
namespace {

double ScaleOf(const Triple& a) { return ScaleFor(Largest(a)); }

// Scales each row to a size near 1, so that products of rows neither overflow nor underflow.
Basis Normalised(const Basis& rows) {
  return {Times(rows[0], ScaleOf(rows[0])), Times(rows[1], ScaleOf(rows[1])),
          Times(rows[2], ScaleOf(rows[2]))};
}

// False if any component is NaN.
bool IsWithin(const Triple& a, double most) {
  return std::abs(a[0]) <= most && std::abs(a[1]) <= most && std::abs(a[2]) <= most;
}

// The component of `a` that is perpendicular to `b`, which may be zero.
Triple Across(const Triple& a, const Triple& b) {
  const double ratio = InnerProduct(b, b) > 0 ? InnerProduct(a, b) / InnerProduct(b, b) : 0;
  return {a[0] - ratio * b[0], a[1] - ratio * b[1], a[2] - ratio * b[2]};
}

// The component of a row that is perpendicular to both other rows.
Triple Height(const Basis& rows, int row) {
  const Triple &next = rows[(row + 1) % 3], &last = rows[(row + 2) % 3];
  return Across(Across(rows[row], next), Across(last, next));
}

}  // namespace

double Independence(const Basis& cell) {
  const Basis rows = Normalised(cell);
  const Triple sides[] = {rows[0], Across(rows[1], rows[0]), Height(rows, 2)};
  double ratio = 1;
  for (int i = 0; i < 3; ++i) ratio *= rows[i] == Triple{} ? 1 : Length(sides[i]) / Length(rows[i]);
  return ratio;
}

Lattice::Lattice(const Basis& cell, const RawVector<Triple>& points) : rows_(cell) {
  if (Independence(cell) < 0.4) Reduce();
  const Basis normalised = Normalised(rows_);
  for (int row = 0; row < 3; ++row) {
    const Triple height = Height(normalised, row);
    const double square = InnerProduct(height, height);
    for (int i = 0; i < 3; ++i) duals_[row][i] = square > 0 ? height[i] / square * ScaleOf(rows_[row]) : 0;
    per_length_[row] = Length(duals_[row]);
    double low = INFINITY, high = -INFINITY;
    for (const Triple& point : points)
      low = std::min(low, Coordinate(row, point)), high = std::max(high, Coordinate(row, point));
    // Centre the home cell on the points, unless they lie far out, where they would round more coarsely.
    if (high - low < 2 && std::abs(low) < 16) middle_[row] = (low + high) / 2;
  }
  if (std::count(rows_.begin(), rows_.end(), Triple{}) > 0) return;
  // The volume itself may be out of range, so it is taken in units of the first row.
  const double unit = Length(rows_[0]),
               width = Length(Across(normalised[1], normalised[0])) / ScaleOf(rows_[1]);
  const double volume = 3 / (4 * M_PI) * (width / unit) / (per_length_[2] * unit);
  radius_of_one_ = std::isnormal(volume) ? unit * std::cbrt(volume) : INFINITY;
}

// Greedy lattice reduction: subtracts other rows from each row for as long as that shortens it.
void Lattice::Reduce() {
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int row = 0; row < 3; ++row) {
      const int next = (row + 1) % 3, last = (row + 2) % 3;
      const auto shorten = [&](double of_next, double of_last) {
        Triple counts = {};
        counts[next] = rows_[next] == Triple{} ? 0 : of_next;
        counts[last] = rows_[last] == Triple{} ? 0 : of_last;
        has_changed |= Shorten(row, counts);
      };
      const auto overlap = [&](int other) {
        const Triple along = Times(rows_[other], ScaleOf(rows_[other]));
        return std::round(InnerProduct(rows_[row], along) / InnerProduct(rows_[other], along));
      };
      shorten(-overlap(next), 0), shorten(0, -overlap(last));
      shorten(1, 1), shorten(1, -1), shorten(-1, 1), shorten(-1, -1);
    }
  }
}

bool Lattice::Shorten(int row, Triple counts) {
  const Triple moved = Moved(rows_[row], counts, rows_);
  const Triple after = Times(moved, ScaleOf(rows_[row])), before = Times(rows_[row], ScaleOf(rows_[row]));
  if (!(InnerProduct(after, after) < 0.999 * InnerProduct(before, before))) return false;
  rows_[row] = moved, counts_[row] = Moved(counts_[row], counts, counts_);
  return true;
}

Shift Lattice::InGivenVectors(const Triple& counts) const {
  constexpr double kMax = (1 << 30) - 1;  // So that the difference of two shifts fits in int32.
  const Triple given = Moved({}, counts, counts_);
  if (!IsWithin(given, kMax)) {
    Refuse("RadiusGraph", "every position in 'x' must lie within 2^30 cells of the origin.");
  }
  return {int32_t(given[0]), int32_t(given[1]), int32_t(given[2])};
}

Shift Lattice::Home(const Triple& point) const {
  const Triple at{Coordinate(0, point), Coordinate(1, point), Coordinate(2, point)};
  if (IsWithin(at, 0.5)) return {};
  return InGivenVectors({-std::round(at[0]), -std::round(at[1]), -std::round(at[2])});
}

// The rounding adds at most one cell, since a long row's error could span countless short rows.
Triple Lattice::Margins(double reach, double rounding) const {
  Triple margins;
  for (int i = 0; i < 3; ++i) margins[i] = reach * per_length_[i] + std::min(rounding * per_length_[i], 1.0);
  return margins;
}

void Lattice::AppendImages(const Triple& point, const Triple& margins, std::vector<Shift>& shifts) const {
  Triple low, high;
  bool is_inner = true;
  for (int i = 0; i < 3; ++i) {
    const double coordinate = Coordinate(i, point), half = 0.500001 + margins[i];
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

// Every point of space is within half a diagonal of an image, so the images' cells cover the smaller ball.
double Lattice::FewestImagesWithin(double reach) const {
  const double ratio = std::max(reach - Length(RowLengths(rows_)) / 2, 0.0) / radius_of_one_;
  return ratio * ratio * ratio;
}

double Lattice::ReachOfSoMany(int64_t count, int64_t points) const {
  Triple lengths = RowLengths(rows_);
  double reach = Length(lengths) / 2 + radius_of_one_ * std::cbrt((count + 1.0) / points), sum = 0;
  // A point's own images along the shortest rows may be enough.
  std::sort(lengths.begin(), lengths.end());
  int directions = 0;
  for (double length : lengths) {
    if (length == 0) continue;
    const double steps = std::ceil(std::pow(count + 1.0, 1.0 / ++directions) / 2);
    reach = std::min(reach, steps * (sum += length));
  }
  return 1.001 * reach;
}

}  // namespace cdist
