// Reads an edge list back: each edge's vector, and sums of terms over the edges by atom and by cell.
#pragma once

#include "kernels/radius_graph/radius_graph.h"
#include "kernels/runtime/scattered_sums.h"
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

  // False if either end is -1. `width` is the number of features, as a constant if it can be.
  [[gnu::always_inline]] bool Read(int64_t place, int64_t width, Edge& edge) const {
    edge = {ends_[place], ends_[count + place], 0, {}};
    if (uint64_t(edge.neighbour) >= uint64_t(rows) || uint64_t(edge.centre) >= uint64_t(rows)) {
      return CheckEnd(edge.neighbour), CheckEnd(edge.centre), false;
    }
    if (shifts_ == nullptr) return true;
    if (batch_ != nullptr && uint64_t(edge.cell = batch_[edge.centre]) >= uint64_t(cells_))
      RefuseCell(edge.cell);
    const int32_t* const shift = shifts_ + place * width;
    edge.shift = {shift[0], width > 1 ? shift[1] : 0, width > 2 ? shift[2] : 0};
    return true;
  }

  const int64_t count, rows, features;

 private:
  void CheckEnd(int64_t end) const {
    if (end < -1 || end >= rows)
      Refuse(op_, "every index must be -1 or in [0, ", rows, "), but got ", end, ".");
  }

  [[noreturn]] void RefuseCell(int64_t cell) const {
    Refuse(op_, "'batch' must be in [0, ", cells_, "), the number of cells, but got ", cell, ".");
  }

  const char* const op_;
  const int64_t cells_, *const ends_, *const batch_;
  const int32_t* const shifts_;
};

// Calls body(a vector of that many doubles). In three dimensions it is a Triple, so that loops unroll.
template <typename Body>
void WithVector(int64_t features, Body body) {
  features == 3 ? body(Triple{}) : body(std::vector<double>(features));
}

// Runs the statement after it for each index of such a vector, unrolled for a Triple.
#define CDIST_FOR_AXES(i, v) _Pragma("GCC unroll 3") for (size_t i = 0, i##_end = v.size(); i < i##_end; ++i)

// Positions and cells, or their tangents, in double.
struct Geometry {
  Geometry(const Tensor& positions, const Tensor& cell, const Settings& settings)
      : x(ReadScalars(positions)), cells(ReadCells(cell, settings)) {}

  template <typename V>
  [[gnu::always_inline]] void ReadVector(const Edge& edge, V& v, double scale = 1) const {
    const double *to = x.data() + edge.neighbour * v.size(), *from = x.data() + edge.centre * v.size();
    CDIST_FOR_AXES(i, v) v[i] = to[i] * scale - from[i] * scale;
    if (!edge.IsShifted()) return;
    const Triple counts{edge.shift[0] * scale, edge.shift[1] * scale, edge.shift[2] * scale};
    const Triple offset = Moved({}, counts, cells[edge.cell]);
    CDIST_FOR_AXES(i, v) v[i] += offset[i];
  }

  const std::vector<double> x;
  const std::vector<Basis> cells;
};

// Adds each term to its edge's neighbour, and subtracts it from the centre.
template <typename V>
void ScatterTerms(const Edge* edges, const V* terms, int64_t count, double* by_atom, double* by_cell) {
  for (int64_t j = 0; j < count; ++j) {
    const Edge& edge = edges[j];
    const V& v = terms[j];
    double *const to = by_atom + edge.neighbour * v.size(), *const from = by_atom + edge.centre * v.size();
    CDIST_FOR_AXES(i, v) to[i] += v[i];
    CDIST_FOR_AXES(i, v) from[i] -= v[i];
    if (!edge.IsShifted()) continue;
    double* const cell = by_cell + edge.cell * v.size() * v.size();
    CDIST_FOR_AXES(row, v) { CDIST_FOR_AXES(i, v) cell[row * v.size() + i] += edge.shift[row] * v[i]; }
  }
}

// The VJP of the edges' vectors, into dx and dcell, which are float64. term(place, edge, its row of dy, v)
// turns v into the gradient by that edge's vector. If there is a geometry, v starts as the vector.
//
// A chunk takes several short loops, since in one long loop few edges' loads and roots would overlap.
template <typename Term>
void SumEdgeTerms(const EdgeReader& reader, const Geometry* geometry, const Tensor& dy, const Tensor& dx,
                  const Tensor& dcell, Term term) {
  constexpr int64_t kEdgeChunk = 128;
  const int64_t of_x = ElementCount(dx.shape), of_cells = ElementCount(dcell.shape);
  const int64_t width = ElementCount(dy.shape) / std::max<int64_t>(reader.count, 1);
  const auto add = [&](int64_t begin, int64_t end, double* sums) {
    WithVector(reader.features, [&](auto zero) {
      std::vector<double> rows(std::min(kEdgeChunk, end - begin) * width);
      std::vector terms(std::min(kEdgeChunk, end - begin), zero);
      Edge edges[kEdgeChunk];
      int64_t places[kEdgeChunk];
      for (int64_t first = begin; first < end; first += kEdgeChunk) {
        const int64_t stop = std::min(first + kEdgeChunk, end);
        OnTarget([&](auto target) {
          ReadDoubles<target>(dy, first * width, (stop - first) * width, rows.data());
        });
        int64_t count = 0;
        for (int64_t place = first; place < stop; ++place) {
          if (reader.Read(place, zero.size(), edges[count])) places[count++] = place;
        }
        for (int64_t j = 0; geometry != nullptr && j < count; ++j) geometry->ReadVector(edges[j], terms[j]);
        for (int64_t j = 0; j < count; ++j)
          term(places[j], edges[j], rows.data() + (places[j] - first) * width, terms[j]);
        ScatterTerms(edges, terms.data(), count, sums, sums + of_x);
      }
    });
  };
  const RawVector<double> sums = SumScattered(reader.count, 2 * reader.features, of_x + of_cells, add);
  std::copy_n(sums.begin(), of_x, dx.As<double>());
  std::copy_n(sums.begin() + of_x, of_cells, dcell.As<double>());
}

}  // namespace cdist
