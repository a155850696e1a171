// radius_graph. It runs twice: to count the edges, and then to write them where MindSpore has made room.
#pragma once

#include <vector>

#include "base/boundary.h"
#include "base/memory.h"
#include "kernels/radius_graph/lattice.h"
#include "kernels/runtime/target.h"

namespace cdist {

// How every kernel's inputs start. Whether the last two are given is an attribute.
struct Atoms {
  Tensor x, batch, cell;
};

// Each atom's cell, or its tangent, or where its gradient goes.
class Cells {
 public:
  Cells(const Atoms& atoms, const Tensor& cell, const Settings& settings);

  bool empty() const { return bases.empty(); }
  // It may be out of range.
  int64_t NumberOf(int64_t atom) const { return numbers_ == nullptr ? 0 : numbers_[atom]; }

  std::vector<Basis> bases;

 private:
  const int64_t* numbers_;
};

struct GraphSearch {
  struct Graph {
    int64_t first, count;
    const Basis* cell;  // Or null.
  };

  Tensor x;
  std::vector<Graph> graphs;
  double radius;
  int64_t most;  // Neighbours of each centre.
};

[[noreturn]] void RefuseSize(const char* what);

struct EdgeList {
  const int64_t* ends;  // Of each centre's edges.
  Tensor edges, distances, shifts;
};

template <Target>
void CountEdges(const GraphSearch& search, int64_t* counts);

template <Target>
void WriteEdges(const GraphSearch& search, const EdgeList& list);

}  // namespace cdist
