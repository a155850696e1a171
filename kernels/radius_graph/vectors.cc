// edge_vectors and its VJP. Both are linear, so each is the other's gradient.
#include <cmath>

#include "kernels/radius_graph/edges.h"

namespace cdist {
namespace {

constexpr const char* kName = "EdgeVectors";

// One coordinate of an edge's vector as a compensated sum, for float64, which has no wider type.
double Compensated(const Geometry& geometry, Edge edge, size_t features, size_t axis) {
  double sum = geometry.x[edge.neighbour * features + axis], error = 0;
  const auto add = [&](double term) {
    const double total = sum + term, taken = total - sum;
    error += (sum - (total - taken)) + (term - taken), sum = total;
  };
  add(-geometry.x[edge.centre * features + axis]);
  for (size_t row = 0; row < features; ++row) {
    const double side = geometry.cells[edge.cell][row][axis], term = edge.shift[row] * side;
    add(term), error += std::fma(edge.shift[row], side, -term);
  }
  return std::isfinite(error) ? sum + error : sum;
}

void WriteVectors(const Tensors& tensors, const Settings& settings) {
  const EdgeInputs in = First<EdgeInputs>(tensors);
  const Tensor& vectors = tensors.back();
  const EdgeReader edges(kName, in, settings);
  const Geometry geometry(in.x, in.cell, settings);
  const double empty_length = !settings.Flag("is_tangent");
  const int64_t chunk = kMaxChunk / (edges.features + 1) + 1;
  ParallelFor(edges.count, 5.0 * (edges.features + 1), [&](int64_t begin, int64_t end) {
    std::vector<double> rows(chunk * edges.features);
    WithVector(edges.features, [&](auto v) {
      for (int64_t first = begin; first < end; first += chunk) {
        double* next = rows.data();
        for (int64_t place = first; place < std::min(first + chunk, end); ++place) {
          Edge edge;
          if (!edges.Read(place, v.size(), edge)) {
            CDIST_FOR_AXES(i, v) v[i] = i == 0 ? empty_length : 0;
          } else if (vectors.dtype == DType::kFloat64 && edge.IsShifted()) {
            CDIST_FOR_AXES(i, v) v[i] = Compensated(geometry, edge, v.size(), i);
          } else {
            geometry.ReadVector(edge, v);
          }
          CDIST_FOR_AXES(i, v) { *next++ = v[i]; }
        }
        OnTarget([&](auto target) {
          WriteDoubles<target>(rows.data(), next - rows.data(), vectors, first * v.size());
        });
      }
    });
  });
}

void SumGradients(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor dy, dx, dcell;
  };
  const Rest rest = Last<Rest>(tensors);
  SumEdgeTerms({kName, First<EdgeInputs>(tensors), settings}, nullptr, rest.dy, rest.dx, rest.dcell,
               [](int64_t, const Edge&, const double* dy, auto& v) {
                 CDIST_FOR_AXES(i, v)
                 v[i] = dy[i];
               });
}

// Runs a kernel on each entry of the leading dimensions that vmap has added to every tensor.
template <void kKernel(const Tensors&, const Settings&)>
void LaunchMapped(const Tensors& tensors, const Settings& settings) {
  const int64_t mapped = settings.Int("mapped");
  const int64_t entries = ElementCount({tensors[0].shape.begin(), tensors[0].shape.begin() + mapped});
  ParallelFor(
      entries, 20.0 * First<EdgeInputs>(tensors).edges.Size(-1) + 1000, [&](int64_t begin, int64_t end) {
        for (int64_t entry = begin; entry < end; ++entry) {
          Tensors own = tensors;
          for (Tensor& tensor : own) {
            tensor.shape.erase(tensor.shape.begin(), tensor.shape.begin() + mapped);
            tensor.data = tensor.As<char>() + entry * ElementCount(tensor.shape) * Info(tensor.dtype).size;
          }
          kKernel(own, settings);
        }
      });
}

}  // namespace

CDIST_EXPORT_KERNEL(EdgeVectors, LaunchMapped<WriteVectors>)
CDIST_EXPORT_KERNEL(EdgeVectorsGrad, LaunchMapped<SumGradients>)

}  // namespace cdist
