// One periodic graph, as an ordinary ball query of its atoms against their images round the home cell.
#pragma once

#include "kernels/graph.h"
#include "kernels/vector/search/balls.h"

namespace cdist {
inline namespace CDIST_TARGET {

// Moving a position rounds it, so the query reaches a little further, and a pair that has been moved is
// measured again in double from the caller's own positions. The images are in the order of the edges.
template <typename T>
class Crystal {
 public:
  // No atom needs more than `most` neighbours.
  Crystal(const Rows& atoms, const Basis& cell, double radius, int64_t most)
      : cell_(cell), points_(atoms.count) {
    std::vector<double> values(atoms.count * atoms.features);
    ReadFloats(atoms.x, atoms.Offset(0), values.size(), values.data());
    for (int64_t axis = 0; axis < atoms.features; ++axis) {
      for (int64_t atom = 0; atom < atoms.count; ++atom)
        points_[atom][axis] = values[atom * atoms.features + axis];
    }
    const Lattice lattice(cell, points_);
    radius_ = std::min(radius, lattice.ReachOfSoMany(most, atoms.count));
    limit_ = Radii{&radius_, 0}.Of<T>({}, 0);
    const double reach = MoveHome(lattice), expected = atoms.count * lattice.ImagesPerPoint(reach);
    // Each thread lists the balls of a vector of atoms at a time.
    const double in_ball = atoms.count * lattice.FewestImagesWithin(radius_);
    const double listed = std::min<double>(atoms.count, kLanes<T> * ThreadCount()) * in_ball;
    const double edges = atoms.count * std::min<double>(in_ball, most);
    if (100 * expected + 32 * (listed + edges) > PhysicalMemory() || expected > kMostIndexedRows / 8) {
      RefuseSize("periodic images and their edges");
    }
    places.reserve(3.3 * expected), owners_.reserve(1.1 * expected), shifts_.reserve(1.1 * expected);
    for (int32_t atom = 0; atom < atoms.count; ++atom) {
      lattice.AppendImages(points_[atom], reach, shifts_);
      while (owners_.size() < shifts_.size()) {
        const Shift& shift = shifts_[owners_.size()];
        owners_.push_back(IsZero(shift) && is_home_[atom] ? atom : ~atom);
        for (double value : Moved(points_[atom], shift, cell)) places.push_back(value);
      }
    }
  }

  // Drops the images that are no neighbours, and the centre itself. Any that are not listed are sure.
  void Refine(int32_t centre, Ball<T>& ball) const {
    const int32_t* const owners = owners_.data();
    const bool is_home = is_home_[centre];
    const T limit = limit_;
    auto* next = ball.first.data();
    int64_t others = ball.first.size();
    for (const auto& member : ball.first) __builtin_prefetch(owners + member.index);
    for (auto [image, distance] : ball.first) {
      bool is_other = owners[image] != centre;
      if (!is_home || owners[image] < 0) {
        const Shift shift = ShiftOf(image, centre);
        const Triple edge = Moved(Minus(points_[AtomOf(image)], points_[centre]), shift, cell_);
        distance = std::sqrt(InnerProduct(edge, edge)), is_other = AtomOf(image) != centre || !IsZero(shift);
      }
      others -= !is_other;
      if (is_other && distance <= limit) *next++ = {image, distance};
    }
    ball.first.resize(next - ball.first.data());
    const int64_t dropped = 1 + others - ball.first.size();
    ball.count = std::max<int64_t>(ball.count - dropped, 0);  // A centre that overflowed has an empty ball.
  }

  int64_t AtomOf(int64_t image) const { return owners_[image] ^ (owners_[image] >> 31); }

  CDIST_INLINE Shift ShiftOf(int64_t image, int64_t centre) const {
    const Shift shift = owners_[image] < 0 ? shifts_[image] : Shift{},
                home = is_home_[centre] ? Shift{} : homes_[centre];
    return {shift[0] - home[0], shift[1] - home[1], shift[2] - home[2]};
  }

  std::vector<T> centres, places;  // Three values for each atom, and for each image.
  // Of each atom: how far its query reaches, and within what an image is a neighbour however it was rounded.
  std::vector<double> reaches, sure_reaches;

 private:
  static bool IsZero(const Shift& shift) { return (shift[0] | shift[1] | shift[2]) == 0; }

  // Returns how far from the home cell an image may matter.
  double MoveHome(const Lattice& lattice) {
    constexpr double kRounding = 8 * std::numeric_limits<T>::epsilon();
    const double side = Diagonal(cell_);
    double widest = 0;
    centres.reserve(3 * points_.size()), homes_.reserve(points_.size()), reaches.reserve(points_.size());
    for (const Triple& point : points_) {
      const Shift& home = homes_.emplace_back(lattice.Home(point));
      is_home_.push_back(IsZero(home));
      const Triple centre = Moved(point, home, cell_);
      for (double value : centre) centres.push_back(value);
      const double length = std::sqrt(InnerProduct(centre, centre));
      const double cells = 1.0 + std::max({std::abs(home[0]), std::abs(home[1]), std::abs(home[2])});
      // Moving a neighbour from as many as 2^30 cells away rounds it too.
      widest = std::max(widest, std::min(1e-14 * (side * cells + length), side));
      reaches.push_back(radius_ + kRounding * (length + radius_));
    }
    for (double& reach : reaches) sure_reaches.push_back(2 * radius_ - (reach += widest));
    return radius_ * (1 + kRounding) + widest;
  }

  const Basis cell_;
  std::vector<Triple> points_;
  std::vector<Shift> homes_, shifts_;  // Of each atom, and of each image.
  std::vector<int32_t> owners_;  // Each image's atom, inverted unless that stays where the caller put it.
  std::vector<bool> is_home_;    // Unlike the shifts, these stay in cache.
  T limit_;
  double radius_;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
