// radius_graph runs twice: to count the edges, and then to write them into outputs of that size. With
// max_edges the size is known, so it runs once.
#pragma once

#include <vector>

#include "base/boundary.h"
#include "base/memory.h"
#include "kernels/radius_graph/lattice.h"
#include "kernels/runtime/target.h"

namespace cdist {

// In `batch`, marks a row that is masked.
inline constexpr int64_t kMaskedRow = INT64_MIN;

// The unit cells, or their tangents. There are none without the attribute has_cell.
std::vector<Basis> ReadCells(const Tensor& cell, const Settings& settings);

struct RadiusGraphJob {
  // One molecule, cloud or crystal: a range of atoms with the same value in `batch`.
  struct System {
    int64_t first, count;
    const Basis* cell;  // Null unless the system is periodic.
  };

  Tensor x;  // The atoms: the caller's rows, less any that are masked.
  std::vector<System> systems;
  double radius;
  int64_t most;         // The most neighbours of one centre.
  const int64_t* rows;  // Each atom's row among the caller's, or null if none is masked.
};

[[noreturn]] void RefuseSize(const char* what);

struct EdgeList {
  Tensor edges, distances, shifts;
};

template <Target>
void CountEdges(const RadiusGraphJob& search, int64_t* counts);

// Atom i's edges go from starts[i] to starts[i + 1].
template <Target>
void WriteEdges(const RadiusGraphJob& search, const int64_t* starts, const EdgeList& list);

// Searches once, fills the rest of the list with empty edges, and refuses more edges than it holds.
template <Target>
void WritePaddedEdges(const RadiusGraphJob& search, const EdgeList& list);

}  // namespace cdist
