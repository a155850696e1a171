// A periodic lattice in up to three dimensions, and the images of a point that lie near its home cell.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "kernels/runtime/pool.h"

namespace cdist {

// Missing dimensions are 0. A Basis has a lattice vector in each row, and a zero row does not repeat.
using Triple = std::array<double, 3>;
using Basis = std::array<Triple, 3>;
using Shift = std::array<int32_t, 3>;

inline double InnerProduct(const Triple& a, const Triple& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

// start + counts @ rows. Negating start and counts negates this exactly, so reversed edges are equally long.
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

// The Euclidean length, even where its square overflows or underflows.
inline double Length(const Triple& a) {
  const double square = InnerProduct(a, a);
  if (square > 0x1p-900 && square < INFINITY) return std::sqrt(square);
  const double scale = ScaleFor(Largest(a));
  return std::sqrt(InnerProduct(Times(a, scale), Times(a, scale))) / scale;
}

inline Triple RowLengths(const Basis& rows) { return {Length(rows[0]), Length(rows[1]), Length(rows[2])}; }

// The volume of the nonzero rows over the product of their lengths: 1 if orthogonal, NaN if not finite.
double Independence(const Basis& cell);

// A very skewed cell is reduced to a short, nearly orthogonal basis, so that it needs no more images than a
// square one. Shifts always count the caller's own vectors. The rows' lengths may differ by any factor.
class Lattice {
 public:
  // The nonzero rows must be independent. The home cell is placed round the points, if they fit in one.
  Lattice(const Basis& cell, const RawVector<Triple>& points);

  // The shift that takes the point into the home cell.
  Shift Home(const Triple& point) const;

  // How many cells along each row cover the distance `reach`, plus a position error of `rounding`.
  Triple Margins(double reach, double rounding) const;
  // Appends, in ascending order, the shifts that bring the point within those margins of the home cell.
  void AppendImages(const Triple& point, const Triple& margins, std::vector<Shift>& shifts) const;

  // A lower bound on one point's images within `reach` of any other. 0 unless all three axes are periodic.
  double FewestImagesWithin(double reach) const;
  // A distance within which each of `points` points has at least `count` neighbours.
  double ReachOfSoMany(int64_t count, int64_t points) const;

 private:
  void Reduce();
  bool Shorten(int row, Triple counts);
  double Coordinate(int row, const Triple& point) const {
    return InnerProduct(duals_[row], point) - middle_[row];
  }
  Shift InGivenVectors(const Triple& counts) const;

  Basis rows_, duals_;  // A dual's product with a point is the point's coordinate along that row.
  Triple middle_ = {}, per_length_;  // The home cell's centre, and the duals' lengths.
  // The radius of a ball with the cell's volume, or inf if the volume is missing or out of range.
  double radius_of_one_ = INFINITY;
  Basis counts_ = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};  // rows_ = counts_ @ the given cell.
};

}  // namespace cdist
