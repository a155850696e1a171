// One periodic system, as an ordinary ball query of its atoms against their images near the home cell.
#pragma once

#include "kernels/ball_query/ball_search.h"
#include "kernels/radius_graph/nearest_others.h"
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
  using Member = typename Ball<T>::Member;

 public:
  // No atom needs more than `most` neighbours.
  PeriodicImages(const Rows& atoms, const Basis& cell, double radius, int64_t most)
      : cell_(cell), points_(atoms.count), limit_(Radii{&radius, 0}.Of<T>({}, 0)) {
    ParallelFor(CeilDiv(atoms.count, kMaxBlock), 20 * kMaxBlock, [&](int64_t begin, int64_t end) {
      double values[3 * kMaxBlock];
      for (int64_t first = begin * kMaxBlock; first < end * kMaxBlock; first += kMaxBlock) {
        const int64_t count = atoms.Slice(first, kMaxBlock).count;
        ReadFloats(atoms.x, atoms.Offset(first), count * atoms.features, values);
        for (int64_t atom = 0; atom < count; ++atom) {
          for (int64_t axis = 0; axis < 3; ++axis)
            points_[first + atom][axis] = axis < atoms.features ? values[atom * atoms.features + axis] : 0;
        }
      }
    });
    ScaleGeometry(radius);
    const Lattice lattice(cell_, points_);
    if (most < INT64_MAX) radius_ = std::min(radius_, lattice.ReachOfSoMany(most, atoms.count));
    const double rounding = MoveHome(lattice);
    const std::vector<double> caps = CapReaches(most, rounding);
    if (!caps.empty()) radius_ = *std::max_element(caps.begin(), caps.end());
    const Triple margins = lattice.Margins(radius_ + RoundingError(0), rounding);
    const double expected = atoms.count * (1 + 2 * margins[0]) * (1 + 2 * margins[1]) * (1 + 2 * margins[2]);
    // Estimate the memory. Each thread holds the balls of one packet of atoms at a time.
    const double in_ball = atoms.count * lattice.FewestImagesWithin(radius_);
    const double listed = std::min<double>(atoms.count, kLanes<T> * ThreadCount()) * in_ball;
    const double edges = atoms.count * std::min<double>(in_ball, most);
    if (100 * expected + 32 * (listed + edges) > PhysicalMemory() || expected > kMaxIndexedRows / 8) {
      RefuseSize("periodic images and their edges");
    }
    // Shifting an atom by up to 2^30 cells adds rounding error, and a scaled position may underflow.
    const double moved = ListImages(lattice, margins);
    sure_reaches.resize(atoms.count);
    ParallelFor(atoms.count, 20, [&](int64_t begin, int64_t end) {
      for (int64_t atom = begin; atom < end; ++atom) {
        const double error =
            (RoundingError(reaches[atom]) + kRoundingOfMoves * moved) * to_query_ + Limits::min();
        const double reach = (caps.empty() ? radius_ : caps[atom]) * to_query_;
        reaches[atom] = reach + error, sure_reaches[atom] = reach - error;
      }
    });
  }

  // Drops the centre itself from the listed images (ball.first), and any that prove to be beyond the radius.
  // Unlisted members lie within sure_reaches, so they need no check. Gives distances in the caller's units.
  void Refine(int32_t centre, Ball<T>& ball) const {
    const int32_t* const owners = owners_.data();
    const bool is_home = is_home_[centre];
    const Shift home = is_home ? Shift{} : homes_[centre];
    const T limit = limit_, trusted = trusted_;
    const double from_query = from_geometry_ / to_query_;
    Member* const members = ball.first.data();
    const int64_t count = ball.first.size();
    // Each step is a loop of its own, so that its cache misses overlap.
    int64_t own_images = 0, kept = 0;
    for (int64_t first = 0; first < count; first += kMaxBlock) {
      int32_t doubtful[kMaxBlock], doubts = 0;
      Member* const run = members + first;
      const int64_t size = std::min(kMaxBlock, count - first);
      for (int64_t i = 0; i < size; ++i) {
        const int32_t owner = owners[run[i].index];
        doubtful[doubts] = i,
        doubts += !is_home | (owner < 0) | (owner == centre) | (run[i].distance < trusted);
      }
      for (int64_t i = 0; from_query != 1 && i < size; ++i) run[i].distance *= from_query;
      for (int64_t i = 0; i < doubts; ++i) {
        const int64_t image = run[doubtful[i]].index;
        __builtin_prefetch(&shifts_[image]), __builtin_prefetch(&points_[AtomOf(image)]);
      }
      for (int64_t i = 0; i < doubts; ++i) {
        Member& member = run[doubtful[i]];
        const int64_t atom = AtomOf(member.index);
        const Shift shift = Difference(shifts_[member.index], home);
        const bool is_own = atom == centre && IsZero(shift);
        member.distance =
            is_own ? NAN
                   : Length(Moved(Minus(points_[atom], points_[centre]), shift, cell_)) * from_geometry_;
        own_images += is_own;
      }
      for (int64_t i = 0; i < size; ++i) {
        if (run[i].distance <= limit) members[kept++] = run[i];
      }
    }
    ball.first.resize(kept);
    ball.count -= 1 + count - own_images - kept;
  }

  // Writes the atom of each member's image plus `first`, and its shift from the centre.
  template <typename Listed>
  void WriteEnds(const Listed* members, int64_t count, int64_t centre, int64_t first, int64_t features,
                 int64_t* neighbours, int32_t* shifts) const {
    const int32_t* const owners = owners_.data();
    const Shift *const of_images = shifts_.data(), home = is_home_[centre] ? Shift{} : homes_[centre];
    const int64_t unshifted = shifts_.size() - 1;
    for (int64_t i = 0; i < count; ++i, shifts += features) {
      const int64_t image = members[i].index, is_shifted = owners[image] >> 31;
      neighbours[i] = first + (owners[image] ^ is_shifted);
      const Shift shift = Difference(of_images[unshifted + ((image - unshifted) & is_shifted)], home);
      CDIST_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        if (axis < features) shifts[axis] = shift[axis];
      }
    }
  }

  // The next four are in query units.
  RawVector<T> centres, images;  // Three coordinates for each atom, and for each image.
  // Each atom's search radius, and the radius within which an image is a neighbour despite any rounding.
  RawVector<double> reaches, sure_reaches;

 private:
  int64_t AtomOf(int64_t image) const { return owners_[image] ^ (owners_[image] >> 31); }

  static Shift Difference(const Shift& a, const Shift& b) { return {a[0] - b[0], a[1] - b[1], a[2] - b[2]}; }

  static bool IsZero(const Shift& shift) { return (shift[0] | shift[1] | shift[2]) == 0; }

  // Returns a bound on how far any image was moved.
  double ListImages(const Lattice& lattice, const Triple& margins) {
    constexpr int64_t kAtoms = 512;
    const int64_t atoms = points_.size(), chunks = CeilDiv(atoms, kAtoms);
    std::vector<std::vector<Shift>> shifts(chunks);
    RawVector<int32_t> ends(atoms);  // Of each atom's shifts in its chunk.
    ParallelFor(chunks, 100 * kAtoms, [&](int64_t begin, int64_t end) {
      for (int64_t atom = begin * kAtoms; atom < std::min(end * kAtoms, atoms); ++atom) {
        if (atom % kAtoms == 0) shifts[atom / kAtoms].reserve(2 * kAtoms);
        lattice.AppendImages(points_[atom], margins, shifts[atom / kAtoms]);
        ends[atom] = shifts[atom / kAtoms].size();
      }
    });
    std::vector<int64_t> starts{0};
    for (const std::vector<Shift>& own : shifts) starts.push_back(starts.back() + own.size());
    shifts_.resize(starts.back() + 1), shifts_.back() = {};
    owners_.resize(starts.back()), images.resize(3 * starts.back());
    return ParallelMax(chunks, 100 * kAtoms, [&, lengths = RowLengths(cell_)](int64_t chunk) {
      double moved = 0;
      for (int64_t atom = chunk * kAtoms, next = 0; atom < std::min((chunk + 1) * kAtoms, atoms); ++atom) {
        for (; next < ends[atom]; ++next) {
          const int64_t image = starts[chunk] + next;
          const Shift shift = shifts_[image] = shifts[chunk][next];
          owners_[image] = IsZero(shift) && is_home_[atom] ? atom : ~atom;
          WriteQuery(Moved(points_[atom], shift, cell_), &images[3 * image]);
          moved = std::max(moved, InnerProduct(lengths, Sizes(shift)));
        }
      }
      return moved;
    });
  }

  static Triple Sizes(const Shift& shift) {
    return {std::fabs(shift[0]), std::fabs(shift[1]), std::fabs(shift[2])};
  }

  void WriteQuery(const Triple& point, T* to) const {
    to[0] = point[0] * to_query_, to[1] = point[1] * to_query_, to[2] = point[2] * to_query_;
  }

  // If the radius holds far more than `most` atoms, returns for each atom a shorter one that holds that many.
  // The distance to its `most`-th neighbour in the home cell is one, since other images only add neighbours.
  std::vector<double> CapReaches(int64_t most, double rounding) {
    const int64_t atoms = points_.size();
    if (most >= atoms / 8 || double(atoms) * most * 32 > PhysicalMemory()) return {};
    const Rows rows{{centres.data(), kDTypeOf<T>}, 3, 0, atoms};
    if (!AreBallsCrowded<T>(rows, most, radius_ * to_query_)) return {};
    const NearestOthers<T> nearest(rows, most, NAN);
    std::vector<double> caps(atoms);
    for (int64_t atom = 0; atom < atoms; ++atom) {
      const double kth = (nearest.distances[(atom + 1) * most - 1] + Limits::min()) / to_query_;
      caps[atom] = std::min(radius_, kth + 2 * (RoundingError(reaches[atom]) + rounding));
    }
    return caps;
  }

  // Scales so that sums of 2^30 cells, and the reciprocals of the rows, stay in range. Sets radius_.
  void ScaleGeometry(double radius) {
    const double farthest =
        ParallelMax(points_.size(), 5, [&](int64_t atom) { return Largest(points_[atom]); });
    double longest = 0, shortest = INFINITY;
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
    const int64_t atoms = points_.size();
    centres.resize(3 * atoms), homes_.resize(atoms), is_home_.resize(atoms), reaches.resize(atoms);
    const double farthest = ParallelMax(atoms, 50, [&](int64_t atom) {
      is_home_[atom] = IsZero(homes_[atom] = lattice.Home(points_[atom]));
      return reaches[atom] = Length(Moved(points_[atom], homes_[atom], cell_));
    });
    ScaleQuery(farthest);
    const double cells = ParallelMax(atoms, 30, [&](int64_t atom) {
      WriteQuery(Moved(points_[atom], homes_[atom], cell_), &centres[3 * atom]);
      return Largest(Sizes(homes_[atom]));
    });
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
  RawVector<Triple> points_;
  RawVector<Shift> homes_, shifts_;  // By atom, and by image with a zero at the end.
  RawVector<int32_t> owners_;        // Each image's atom, or ~atom if the image has been shifted.
  RawVector<uint8_t> is_home_;       // Whether homes_[atom] is zero, compact enough to stay in cache.
  const T limit_;                    // The radius, in the caller's units.
  T trusted_;                        // A shorter distance in query units may have lost digits to underflow.
  double radius_, from_geometry_, to_query_;  // The radius in geometry units, and factors from those.
};

}  // namespace cdist::CDIST_TARGET
