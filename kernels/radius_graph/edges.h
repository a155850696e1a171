// Reads an edge list back: each edge's vector, and sums of terms over the edges by atom and by cell.
#pragma once

#include <optional>

#include "kernels/radius_graph/radius_graph.h"
#include "kernels/runtime/pool.h"
#include "kernels/runtime/tuning.h"
#include "kernels/simd/scalars.h"

namespace cdist {

struct Edge {
  int64_t neighbour, centre, cell;
  Shift shift;

  bool IsShifted() const { return (shift[0] | shift[1] | shift[2]) != 0; }
};

// The first inputs of every kernel that reads edges.
struct EdgeInputs {
  Tensor x, batch, cell, edges, shifts;
};

class EdgeReader {
 public:
  EdgeReader(const char* op, const EdgeInputs& in, const Settings& settings)
      : count(in.edges.Size(-1)),
        rows(in.x.Size(-2)),
        features(in.x.Size(-1)),
        op_(op),
        cells_(!settings.Flag("has_cell")  ? 0
               : in.cell.shape.size() == 3 ? in.cell.shape[0]
                                           : 1),
        ends_(in.edges.As<int64_t>()),
        batch_(in.cell.shape.size() == 3 ? in.batch.As<int64_t>() : nullptr),
        shifts_(settings.Flag("has_cell") ? in.shifts.As<int32_t>() : nullptr) {}

  // Nothing if either end is -1. `width` is the number of features, as a constant if it can be.
  std::optional<Edge> At(int64_t place, int64_t width) const {
    Edge edge{ends_[place], ends_[count + place], 0, {}};
    if (uint64_t(edge.neighbour) >= uint64_t(rows) || uint64_t(edge.centre) >= uint64_t(rows)) {
      CheckEnd(edge.neighbour), CheckEnd(edge.centre);
      return std::nullopt;
    }
    if (shifts_ == nullptr) return edge;
    if (batch_ != nullptr && uint64_t(edge.cell = batch_[edge.centre]) >= uint64_t(cells_)) {
      Refuse(op_, "'batch' must be in [0, ", cells_, "), the number of cells, but got ", edge.cell, ".");
    }
    for (int axis = 0; axis < 3; ++axis) edge.shift[axis] = axis < width ? shifts_[place * width + axis] : 0;
    return edge;
  }

  const int64_t count, rows, features;

 private:
  void CheckEnd(int64_t end) const {
    if (end < -1 || end >= rows)
      Refuse(op_, "every index must be -1 or in [0, ", rows, "), but got ", end, ".");
  }

  const char* const op_;
  const int64_t cells_, *const ends_, *const batch_;
  const int32_t* const shifts_;
};

// Calls body(a vector of that many doubles). In three dimensions its size is a constant, so loops unroll.
template <typename Body>
void WithVector(int64_t features, Body body) {
  features == 3 ? body(Triple{}) : body(std::vector<double>(features));
}

// Positions and cells, or their tangents, in double.
struct Geometry {
  Geometry(const Tensor& positions, const Tensor& cell, const Settings& settings)
      : x(ReadScalars(positions)), cells(ReadCells(cell, settings)) {}

  template <typename V>
  [[gnu::always_inline]] void ReadVector(const Edge& edge, V& v, double scale = 1) const {
    const size_t size = v.size();
    for (size_t i = 0; i < size; ++i)
      v[i] = x[edge.neighbour * size + i] * scale - x[edge.centre * size + i] * scale;
    if (!edge.IsShifted()) return;
    const Triple counts{edge.shift[0] * scale, edge.shift[1] * scale, edge.shift[2] * scale};
    const Triple offset = Moved({}, counts, cells[edge.cell]);
    for (size_t i = 0; i < size; ++i) v[i] += offset[i];
  }

  const std::vector<double> x;
  const std::vector<Basis> cells;
};

// The VJP of the edges' vectors, into dx and dcell, which are float64. term(place, edge, its row of dy, v,
// spare) sets v to the gradient by that edge's vector.
//
// Each partition of the edges has private sums, which are added in order, so threads change no bit.
template <typename Term>
void SumEdgeTerms(const EdgeReader& edges, const Tensor& dy, const Tensor& dx, const Tensor& dcell,
                  Term term) {
  constexpr int64_t kMaxEdgePartitions = 32;
  const int64_t count = edges.count, of_x = ElementCount(dx.shape), size = of_x + ElementCount(dcell.shape);
  const int64_t width = ElementCount(dy.shape) / std::max<int64_t>(count, 1),
                chunk = kMaxChunk / (width + 1) + 1;
  int64_t partitions = 1;
  while (partitions < kMaxEdgePartitions && partitions * (size + 8192) < count * edges.features / 2)
    partitions *= 2;
  const std::unique_ptr<double[]> sums(new double[partitions * size]);
  ParallelFor(partitions, 30.0 * count / partitions, [&](int64_t begin, int64_t end) {
    std::vector<double> rows(chunk * width);
    WithVector(edges.features, [&](auto v) {
      auto spare = v;
      const size_t features = v.size();
      for (int64_t partition = begin; partition < end; ++partition) {
        double* const own = sums.get() + partition * size;
        std::fill_n(own, size, 0);
        const int64_t last = (partition + 1) * count / partitions;
        for (int64_t first = partition * count / partitions; first < last; first += chunk) {
          const int64_t stop = std::min(first + chunk, last);
          OnTarget([&](auto target) {
            ReadDoubles<target>(dy, first * width, (stop - first) * width, rows.data());
          });
          for (int64_t place = first; place < stop; ++place) {
            const std::optional<Edge> edge = edges.At(place, features);
            if (!edge) continue;
            term(place, *edge, rows.data() + (place - first) * width, v, spare);
            for (size_t i = 0; i < features; ++i) own[edge->neighbour * features + i] += v[i];
            for (size_t i = 0; i < features; ++i) own[edge->centre * features + i] -= v[i];
            if (!edge->IsShifted()) continue;
            double* const cell = own + of_x + edge->cell * features * features;
            for (size_t row = 0; row < features; ++row) {
              for (size_t i = 0; i < features; ++i) cell[row * features + i] += edge->shift[row] * v[i];
            }
          }
        }
      }
    });
  });
  ParallelFor(size, 2.0 * partitions, [&](int64_t begin, int64_t end) {
    for (int64_t partition = 1; partition < partitions; ++partition) {
      for (int64_t i = begin; i < end; ++i) sums[i] += sums[partition * size + i];
    }
    for (int64_t i = begin; i < end; ++i)
      (i < of_x ? dx.As<double>()[i] : dcell.As<double>()[i - of_x]) = sums[i];
  });
}

}  // namespace cdist
