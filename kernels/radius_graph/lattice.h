// A periodic cell in up to three dimensions, and the images of a point that lie near it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

namespace cdist {

// Missing dimensions are 0.
using Triple = std::array<double, 3>;
using Basis = std::array<Triple, 3>;
using Shift = std::array<int32_t, 3>;

inline double InnerProduct(const Triple& a, const Triple& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

// start + counts @ rows. Negating both negates it exactly, so an edge and its reverse have one length.
template <typename Counts>
inline Triple Moved(const Triple& start, const Counts& counts, const Basis& rows) {
  const auto along = [&](int i) {
    return start[i] + (counts[0] * rows[0][i] + counts[1] * rows[1][i] + counts[2] * rows[2][i]);
  };
  return {along(0), along(1), along(2)};
}

inline Triple Minus(const Triple& a, const Triple& b) { return {a[0] - b[0], a[1] - b[1], a[2] - b[2]}; }

inline Triple Times(const Triple& a, double factor) { return {a[0] * factor, a[1] * factor, a[2] * factor}; }

inline double Largest(const Triple& a) { return std::max({std::abs(a[0]), std::abs(a[1]), std::abs(a[2])}); }

// The power of two that brings a size to [1, 2), or as near as a normal double can. Scaling by it is exact.
inline double ScaleFor(double size) {
  int64_t bits;
  std::memcpy(&bits, &size, sizeof bits);
  bits = std::max<int64_t>(2046 - (bits >> 52 & 2047), 1) << 52;
  std::memcpy(&size, &bits, sizeof bits);
  return size;
}

// Even where its square overflows or underflows.
inline double Length(const Triple& a) {
  const double square = InnerProduct(a, a);
  if (square > 0x1p-900 && square < INFINITY) return std::sqrt(square);
  const double scale = ScaleFor(Largest(a));
  return std::sqrt(InnerProduct(Times(a, scale), Times(a, scale))) / scale;
}

inline Triple RowLengths(const Basis& rows) { return {Length(rows[0]), Length(rows[1]), Length(rows[2])}; }

// The share of a box's volume that the rows span, among those that are not zero. It is NaN unless they are
// finite.
double Independence(const Basis& cell);

// For a very skewed cell it works in short, nearly perpendicular vectors of the same lattice, so that it
// costs no more. Shifts always count the caller's own vectors. The rows' sizes may be any distance apart.
class Lattice {
 public:
  // The cell's rows that are not zero are independent. The home cell is placed to hold the points, if it can.
  Lattice(const Basis& cell, const std::vector<Triple>& points);

  // What takes the point into the home cell.
  Shift Home(const Triple& point) const;

  // How many cells along each row cover `reach`, and an error of `rounding` in the positions.
  Triple Margins(double reach, double rounding) const;
  // Appends, in ascending order, the shifts that bring the point within those margins of the home cell.
  void AppendImages(const Triple& point, const Triple& margins, std::vector<Shift>& shifts) const;

  // Of one point, round any other. It is 0 unless all three directions repeat.
  double FewestImagesWithin(double reach) const;
  // Each of the points has at least `count` neighbours within this distance.
  double ReachOfSoMany(int64_t count, int64_t points) const;

 private:
  void Reduce();
  bool Shorten(int row, Triple counts);
  double Coordinate(int row, const Triple& point) const {
    return InnerProduct(duals_[row], point) - middle_[row];
  }
  Shift InGivenVectors(const Triple& counts) const;

  Basis rows_, duals_;  // A dual's product with a point is the point's coordinate along that row.
  Triple middle_ = {}, per_length_;  // The home cell's coordinates, and the duals' lengths.
  // That of a ball that holds one image of a point on average, or inf if that gives no bound.
  double radius_of_one_ = INFINITY;
  Basis counts_ = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};  // Of the given vectors, in each of rows_.
};

}  // namespace cdist
