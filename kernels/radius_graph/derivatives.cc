// The gradient and the Hessian-vector product of the edges' lengths, by positions and cells, in double.
//
// Let v be an edge's vector, u its direction and t its tangent. The length's JVP is u.t, the gradient by v is
// dy u, and the HVP is dy (t - u u.t) / |v|. All three are 0 for an edge of length 0.
#include <cmath>
#include <numeric>

#include "kernels/radius_graph/radius_graph.h"
#include "kernels/runtime/pool.h"
#include "kernels/runtime/tuning.h"
#include "kernels/simd/scalars.h"

namespace cdist {
namespace {

struct Edge {
  int64_t neighbour, centre, cell;
  Shift shift;
};

using Values = std::vector<double>;

// The inverse length of a vector that has been multiplied by `scale`, or 0 for a zero vector.
struct EdgeLength {
  double inverse, scale;
};

// Positions and cells, or their tangents.
class Geometry {
 public:
  Geometry(const Atoms& atoms, const Tensor& x, const Tensor& cell, const Settings& settings)
      : cells(atoms, cell, settings), x_(ReadScalars(x)), features_(x.Size(-1)) {}

  void ReadVector(const Edge& edge, double* to, double scale = 1) const {
    for (int64_t i = 0; i < features_; ++i)
      to[i] = x_[edge.neighbour * features_ + i] * scale - x_[edge.centre * features_ + i] * scale;
    if (cells.empty()) return;
    const Triple counts{edge.shift[0] * scale, edge.shift[1] * scale, edge.shift[2] * scale};
    const Triple offset = Moved({}, counts, cells.bases[edge.cell]);
    for (int64_t i = 0; i < features_; ++i) to[i] += offset[i];
  }

  // Reads the edge's vector, scaled to a length near 1 if need be, so that no product with it overflows.
  EdgeLength ReadScaled(const Edge& edge, Values& v) const {
    ReadVector(edge, v.data());
    double square = Square(v), scale = 1;
    if (!(square > 0x1p-40 && square < 0x1p40)) {
      if (!std::all_of(v.begin(), v.end(), [](double value) { return std::isfinite(value); })) {
        ReadVector(edge, v.data(), scale = 0x1p-34);  // A sum overflowed on the way.
      }
      double largest = 0;
      for (double value : v) largest = std::max(largest, std::abs(value));
      for (double& value : v) value *= ScaleFor(largest);
      square = Square(v), scale *= ScaleFor(largest);
    }
    return {square > 0 ? 1 / std::sqrt(square) : 0, scale};
  }

  const Cells cells;

 private:
  static double Square(const Values& v) { return std::inner_product(v.begin(), v.end(), v.begin(), 0.0); }

  const std::vector<double> x_;
  const int64_t features_;
};

struct Saved {
  Tensor x, batch, cell, edges, shifts, dy;
};

// Calls term(place, edge, dy, length, v, spare), which turns the scaled vector v into the edge's term for its
// neighbour. Each partition of the edges has private sums, added in order, so threads change no bit.
template <typename Term>
void SumEdgeTerms(const Saved& in, const Tensor& dx, const Tensor& dcell, const Settings& settings,
                  Term term) {
  constexpr int64_t kMaxEdgePartitions = 16;
  const Atoms atoms{in.x, in.batch, in.cell};
  const Geometry geometry(atoms, in.x, in.cell, settings);
  const int64_t count = in.dy.shape[0], rows = in.x.Size(-2), features = in.x.Size(-1),
                cells = geometry.cells.bases.size();
  const int64_t of_x = rows * features, size = of_x + ElementCount(dcell.shape);
  const int64_t partitions = std::clamp<int64_t>(count / (4 * size + 4096), 1, kMaxEdgePartitions);
  const auto edge_at = [&](int64_t place) {
    Edge edge{in.edges.As<int64_t>()[place], in.edges.As<int64_t>()[count + place], 0, {}};
    const bool has_atoms =
        uint64_t(edge.neighbour) < uint64_t(rows) && uint64_t(edge.centre) < uint64_t(rows);
    if (has_atoms && cells > 0) edge.cell = geometry.cells.NumberOf(edge.centre);
    if (!has_atoms || (cells > 0 && uint64_t(edge.cell) >= uint64_t(cells))) {
      Refuse("RadiusGraph", "the edges and 'batch' must not change before the backward pass.");
    }
    for (int64_t i = 0; cells > 0 && i < features; ++i)
      edge.shift[i] = in.shifts.As<int32_t>()[place * features + i];
    return edge;
  };
  std::vector<std::vector<double>> sums(partitions);
  ParallelFor(partitions, 50.0 * count / partitions, [&](int64_t begin, int64_t end) {
    std::vector<double> vector(features), spare(features);
    double dy[kMaxChunk];
    for (int64_t partition = begin; partition < end; ++partition) {
      sums[partition].resize(size);
      double* const own = sums[partition].data();
      const int64_t first = partition * count / partitions, last = (partition + 1) * count / partitions;
      for (int64_t place = first; place < last; ++place) {
        if ((place - first) % kMaxChunk == 0) {
          const Array from{in.dy.As<char>() + place * Info(in.dy.dtype).size, in.dy.dtype};
          OnTarget([&](auto target) { ReadDoubles<target>(from, std::min(kMaxChunk, last - place), dy); });
        }
        const Edge edge = edge_at(place);
        const EdgeLength length = geometry.ReadScaled(edge, vector);
        term(place, edge, dy[(place - first) % kMaxChunk], length, vector, spare);
        for (int64_t i = 0; i < features; ++i) {
          own[edge.neighbour * features + i] += vector[i], own[edge.centre * features + i] -= vector[i];
          for (int64_t row = 0; cells > 0 && row < features; ++row) {
            own[of_x + (edge.cell * features + row) * features + i] += edge.shift[row] * vector[i];
          }
        }
      }
    }
  });
  for (int64_t partition = 1; partition < partitions; ++partition) {
    for (int64_t i = 0; i < size; ++i) sums[0][i] += sums[partition][i];
  }
  std::copy_n(sums[0].begin(), of_x, dx.As<double>());
  std::copy(sums[0].begin() + of_x, sums[0].end(), dcell.As<double>());
}

void LaunchGrad(const Tensors& tensors, const Settings& settings) {
  struct Outputs {
    Tensor dx, dcell;
  };
  const Outputs out = Last<Outputs>(tensors);
  SumEdgeTerms(First<Saved>(tensors), out.dx, out.dcell, settings,
               [](int64_t, const Edge&, double dy, EdgeLength length, Values& v, Values&) {
                 for (double& value : v) value = length.inverse > 0 ? value * (dy * length.inverse) : 0;
               });
}

void LaunchHvp(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor tx, tcell, dx, dcell, ty;
  };
  const Saved in = First<Saved>(tensors);
  const Rest rest = Last<Rest>(tensors);
  const Geometry tangents({in.x, in.batch, in.cell}, rest.tx, rest.tcell, settings);
  SumEdgeTerms(in, rest.dx, rest.dcell, settings,
               [&](int64_t place, const Edge& edge, double dy, EdgeLength length, Values& v, Values& t) {
                 const auto [inverse, scale] = length;
                 tangents.ReadVector(edge, t.data());
                 const double ty = rest.ty.As<double>()[place] =
                     std::inner_product(v.begin(), v.end(), t.begin(), 0.0) * inverse;
                 // If dy / |v| is out of range, the scale is applied to the tangent instead.
                 const double first = std::isnormal(dy * inverse * scale) || dy == 0 ? 1 : scale;
                 const double weight = dy * inverse * (first == 1 ? scale : 1);
                 for (size_t i = 0; i < v.size(); ++i)
                   v[i] = inverse > 0 ? (t[i] - v[i] * inverse * ty) * first * weight : 0;
               });
}

}  // namespace

CDIST_EXPORT_KERNEL(EdgeGrad, LaunchGrad)
CDIST_EXPORT_KERNEL(EdgeCurvature, LaunchHvp)

}  // namespace cdist
