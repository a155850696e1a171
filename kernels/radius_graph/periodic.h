// One periodic system, as an ordinary ball query of its atoms against their images near the home cell.
#pragma once

#include "kernels/ball_query/ball_search.h"
#include "kernels/radius_graph/radius_graph.h"

namespace cdist::CDIST_TARGET {

// Shifting a position rounds it, so the search uses a slightly larger radius, and Refine measures each
// shifted pair again in double from the caller's positions. Images are in edge order: by atom, then shift.
//
// Lengths come in three units, powers of two apart. *Geometry* units, for the lattice, differ from the
// caller's only near the ends of double's range. *Query* units, for the ball query, bring an extreme radius
// near 1, as far as the positions then still fit in T.
template <typename T>
class PeriodicImages {
  using Limits = std::numeric_limits<T>;

 public:
  // No atom needs more than `most` neighbours.
  PeriodicImages(const Rows& atoms, const Basis& cell, double radius, int64_t most)
      : cell_(cell), points_(atoms.count), limit_(Radii{&radius, 0}.Of<T>({}, 0)) {
    std::vector<double> values(atoms.count * atoms.features);
    ReadFloats(atoms.x, atoms.Offset(0), values.size(), values.data());
    for (int64_t axis = 0; axis < atoms.features; ++axis) {
      for (int64_t atom = 0; atom < atoms.count; ++atom)
        points_[atom][axis] = values[atom * atoms.features + axis];
    }
    ScaleGeometry(radius);
    const Lattice lattice(cell_, points_);
    if (most < INT64_MAX) radius_ = std::min(radius_, lattice.ReachOfSoMany(most, atoms.count));
    const Triple margins = lattice.Margins(radius_ + RoundingError(0), MoveHome(lattice));
    const double expected = atoms.count * (1 + 2 * margins[0]) * (1 + 2 * margins[1]) * (1 + 2 * margins[2]);
    // Estimate the memory. Each thread holds the balls of one packet of atoms at a time.
    const double in_ball = atoms.count * lattice.FewestImagesWithin(radius_);
    const double listed = std::min<double>(atoms.count, kLanes<T> * ThreadCount()) * in_ball;
    const double edges = atoms.count * std::min<double>(in_ball, most);
    if (100 * expected + 32 * (listed + edges) > PhysicalMemory() || expected > kMaxIndexedRows / 8) {
      RefuseSize("periodic images and their edges");
    }
    images.reserve(3.3 * expected), owners_.reserve(1.1 * expected), shifts_.reserve(1.1 * expected);
    for (int32_t atom = 0; atom < atoms.count; ++atom) {
      lattice.AppendImages(points_[atom], margins, shifts_);
      while (owners_.size() < shifts_.size()) {
        const Shift& shift = shifts_[owners_.size()];
        owners_.push_back(IsZero(shift) && is_home_[atom] ? atom : ~atom);
        for (double value : Moved(points_[atom], shift, cell_)) images.push_back(value * to_query_);
      }
    }
    // Shifting an atom by up to 2^30 cells adds rounding error, and a scaled position may underflow.
    const double moved = InnerProduct(RowLengths(cell_), WidestShifts());
    for (double& reach : reaches) {
      const double error = (RoundingError(reach) + kRoundingOfMoves * moved) * to_query_ + Limits::min();
      reach = radius_ * to_query_ + error, sure_reaches.push_back(radius_ * to_query_ - error);
    }
  }

  // Drops the centre itself from the listed images (ball.first), and any that prove to be beyond the radius.
  // Unlisted members lie within sure_reaches, so they need no check. Gives distances in the caller's units.
  void Refine(int32_t centre, Ball<T>& ball) const {
    const int32_t* const owners = owners_.data();
    const bool is_home = is_home_[centre];
    const T limit = limit_, trusted = trusted_;
    const double from_query = from_geometry_ / to_query_;
    auto* next = ball.first.data();
    int64_t others = ball.first.size();
    for (const auto& member : ball.first) __builtin_prefetch(owners + member.index);
    for (auto [image, distance] : ball.first) {
      bool is_other = owners[image] != centre;
      if (!is_home || owners[image] < 0 || distance < trusted) {
        const Shift shift = ShiftOf(image, centre);
        const Triple edge = Moved(Minus(points_[AtomOf(image)], points_[centre]), shift, cell_);
        distance = Length(edge) * from_geometry_, is_other = AtomOf(image) != centre || !IsZero(shift);
      } else {
        distance *= from_query;
      }
      others -= !is_other;
      if (is_other && distance <= limit) *next++ = {image, distance};
    }
    ball.first.resize(next - ball.first.data());
    ball.count -= 1 + others - ball.first.size();
  }

  int64_t AtomOf(int64_t image) const { return owners_[image] ^ (owners_[image] >> 31); }

  CDIST_INLINE Shift ShiftOf(int64_t image, int64_t centre) const {
    const Shift shift = owners_[image] < 0 ? shifts_[image] : Shift{},
                home = is_home_[centre] ? Shift{} : homes_[centre];
    return {shift[0] - home[0], shift[1] - home[1], shift[2] - home[2]};
  }

  // The next four are in query units.
  std::vector<T> centres, images;  // Three coordinates for each atom, and for each image.
  // Each atom's search radius, and the radius within which an image is a neighbour despite any rounding.
  std::vector<double> reaches, sure_reaches;

 private:
  static bool IsZero(const Shift& shift) { return (shift[0] | shift[1] | shift[2]) == 0; }

  Triple WidestShifts() const {
    int32_t a = 0, b = 0, c = 0;
    for (const Shift& shift : shifts_) {
      a = std::max(a, std::abs(shift[0])), b = std::max(b, std::abs(shift[1])),
      c = std::max(c, std::abs(shift[2]));
    }
    return {double(a), double(b), double(c)};
  }

  // Scales so that sums of 2^30 cells, and the reciprocals of the rows, stay in range. Sets radius_.
  void ScaleGeometry(double radius) {
    double farthest = 0, longest = 0, shortest = INFINITY;
    for (const Triple& point : points_) farthest = std::max(farthest, Largest(point));
    for (const Triple& row : cell_) {
      if (row != Triple{})
        longest = std::max(longest, Largest(row)), shortest = std::min(shortest, Largest(row));
    }
    const double scale =
        std::min(shortest < 0x1p-960 ? 0x1p64 : 1, 0x1p990 * ScaleFor(std::max(farthest, longest)));
    if (scale != 1) {
      for (Triple& point : points_) point = Times(point, scale);
      for (Triple& row : cell_) row = Times(row, scale);
    }
    from_geometry_ = 1 / scale;
    // A longer edge would not fit in T, or its shift in int32. Without a periodic axis, no edge is longer.
    radius_ = std::min(std::min<double>(radius, Limits::max()) * scale,
                       longest > 0 ? 0x1p1022 : 4 * (farthest * scale));
  }

  // How much rounding to T can change an edge as long as the radius, for a centre `length` from the origin.
  double RoundingError(double length) const {
    return 8 * Limits::epsilon() * (length + radius_) + Limits::denorm_min() / from_geometry_;
  }

  // Wraps the centres into the home cell, and returns a shift's rounding error. Leaves each centre's distance
  // from the origin in `reaches`, which the constructor then turns into its search radius.
  double MoveHome(const Lattice& lattice) {
    double farthest = 0, cells = 0;
    centres.reserve(3 * points_.size()), homes_.reserve(points_.size()), reaches.reserve(points_.size());
    for (const Triple& point : points_) {
      const Shift& home = homes_.emplace_back(lattice.Home(point));
      is_home_.push_back(IsZero(home));
      farthest = std::max(farthest, reaches.emplace_back(Length(Moved(point, home, cell_))));
      cells = std::max<double>(cells, std::max({std::abs(home[0]), std::abs(home[1]), std::abs(home[2])}));
    }
    ScaleQuery(farthest);
    for (size_t atom = 0; atom < points_.size(); ++atom) {
      for (double value : Moved(points_[atom], homes_[atom], cell_)) centres.push_back(value * to_query_);
    }
    return kRoundingOfMoves * (Length(RowLengths(cell_)) * (1 + cells) + farthest);
  }

  void ScaleQuery(double farthest) {
    const bool is_moderate = radius_ == 0 || (radius_ > 0x1p-20 && radius_ < 0x1p20);
    const double room = std::ldexp(ScaleFor(std::max(farthest, radius_)), Limits::max_exponent - 8);
    to_query_ = std::min(is_moderate ? 1 : std::clamp(ScaleFor(radius_), 0x1p-950, 0x1p950), room);
    trusted_ = to_query_ < from_geometry_ ? Limits::min() / Limits::epsilon() : 0;
  }

  static constexpr double kRoundingOfMoves = 1e-14;

  Basis cell_;
  std::vector<Triple> points_;
  std::vector<Shift> homes_, shifts_;  // By atom, and by image.
  std::vector<int32_t> owners_;        // Each image's atom, or ~atom if the image has been shifted.
  std::vector<bool> is_home_;          // Whether homes_[atom] is zero, compact enough to stay in cache.
  const T limit_;                      // The radius, in the caller's units.
  T trusted_;                          // A shorter distance in query units may have lost digits to underflow.
  double radius_, from_geometry_, to_query_;  // The radius in geometry units, and factors from those.
};

}  // namespace cdist::CDIST_TARGET
