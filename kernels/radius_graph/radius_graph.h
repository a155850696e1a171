// radius_graph runs twice: to count the edges, and then to write them into outputs of that size.
#pragma once

#include <vector>

#include "base/boundary.h"
#include "base/memory.h"
#include "kernels/radius_graph/lattice.h"
#include "kernels/runtime/target.h"

namespace cdist {

// The first inputs of every kernel here. The attributes has_batch and has_cell say which are real.
struct Atoms {
  Tensor x, batch, cell;
};

// The unit cells, or their tangents, and the cell that each atom belongs to.
class Cells {
 public:
  Cells(const Atoms& atoms, const Tensor& cell, const Settings& settings);

  bool empty() const { return bases.empty(); }
  // Unchecked: the caller must test the number against bases.size().
  int64_t NumberOf(int64_t atom) const { return numbers_ == nullptr ? 0 : numbers_[atom]; }

  std::vector<Basis> bases;

 private:
  const int64_t* numbers_;
};

struct RadiusGraphJob {
  // One molecule, cloud or crystal: a range of atoms with the same value in `batch`.
  struct System {
    int64_t first, count;
    const Basis* cell;  // Null unless the system is periodic.
  };

  Tensor x;
  std::vector<System> systems;
  double radius;
  int64_t most;  // The most neighbours of one centre.
};

[[noreturn]] void RefuseSize(const char* what);

struct EdgeList {
  const int64_t* ends;  // Where each centre's edges end. ends[-1] is 0.
  Tensor edges, distances, shifts;
};

template <Target>
void CountEdges(const RadiusGraphJob& search, int64_t* counts);

template <Target>
void WriteEdges(const RadiusGraphJob& search, const EdgeList& list);

}  // namespace cdist
