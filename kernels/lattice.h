// A periodic cell in up to three dimensions, and the images of a point that lie near it.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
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

inline double Diagonal(const Basis& rows) {
  return std::sqrt(InnerProduct(rows[0], rows[0]) + InnerProduct(rows[1], rows[1]) +
                   InnerProduct(rows[2], rows[2]));
}

// The share of a box's volume that the rows span, among those that are not zero. It is NaN unless they are
// finite.
double Independence(const Basis& cell);

// For a very skewed cell it works in short, nearly perpendicular vectors of the same lattice, so that it
// costs no more. Shifts always count the caller's own vectors.
class Lattice {
 public:
  // The cell's rows that are not zero are independent. The home cell is placed to hold the points, if it can.
  Lattice(const Basis& cell, const std::vector<Triple>& points);

  // What takes the point into the home cell.
  Shift Home(const Triple& point) const;

  // Appends, in ascending order, the shifts that bring the point within `reach` of the home cell.
  void AppendImages(const Triple& point, double reach, std::vector<Shift>& shifts) const;
  double ImagesPerPoint(double reach) const;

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
  double Density() const;
  Shift InGivenVectors(const Triple& counts) const;

  Basis rows_, duals_;  // A dual's product with a point is the point's coordinate along that row.
  Triple middle_ = {}, per_length_;  // The home cell's coordinates, and the duals' lengths.
  Basis counts_ = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};  // Of the given vectors, in each of rows_.
};

}  // namespace cdist
