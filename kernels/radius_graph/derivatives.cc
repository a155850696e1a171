// The gradient and the Hessian-vector product of the edges' lengths, by positions and cells, in double.
//
// Let v be an edge's vector, u its direction and t its tangent. The length's JVP is u.t, the gradient by v is
// dy u, and the HVP is dy (t - u u.t) / |v|. All three are 0 for an edge of length 0.
#include <cmath>

#include "kernels/radius_graph/edges.h"

namespace cdist {
namespace {

// The inverse length of a vector that has been multiplied by `scale`, or 0 for a zero vector.
struct EdgeLength {
  double inverse, scale;
};

template <typename V>
[[gnu::always_inline]] inline double Product(const V& a, const V& b) {
  double sum = 0;
  CDIST_FOR_AXES(i, a) sum += a[i] * b[i];
  return sum;
}

template <typename V>
[[gnu::noinline]] EdgeLength ReadExtreme(const Geometry& geometry, const Edge& edge, V& v) {
  const bool is_finite = std::all_of(v.begin(), v.end(), [](double value) { return std::isfinite(value); });
  const double scale = is_finite ? 1 : 0x1p-34;  // A sum overflowed on the way.
  geometry.ReadVector(edge, v, scale);
  double largest = 0;
  for (double value : v) largest = std::max(largest, std::abs(value));
  for (double& value : v) value *= ScaleFor(largest);
  return {largest > 0 ? 1 / std::sqrt(Product(v, v)) : 0, scale * ScaleFor(largest)};
}

// Scales the edge's vector to a length near 1 if need be, so that no product with it overflows.
template <typename V>
[[gnu::always_inline]] inline EdgeLength Measure(const Geometry& geometry, const Edge& edge, V& v) {
  const double square = Product(v, v);
  return square > 0x1p-40 && square < 0x1p40 ? EdgeLength{1 / std::sqrt(square), 1}
                                             : ReadExtreme(geometry, edge, v);
}

void LaunchGrad(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor dy, dx, dcell;
  };
  const EdgeInputs in = First<EdgeInputs>(tensors);
  const Rest rest = Last<Rest>(tensors);
  const Geometry geometry(in.x, in.cell, settings);
  SumEdgeTerms({"RadiusGraph", in, settings}, &geometry, rest.dy, rest.dx, rest.dcell,
               [&](int64_t, const Edge& edge, const double* dy, auto& v) {
                 const double inverse = Measure(geometry, edge, v).inverse,
                              weight = inverse > 0 ? *dy * inverse : 0;
                 CDIST_FOR_AXES(i, v) v[i] *= weight;
               });
}

void LaunchHvp(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor dy, tx, tcell, dx, dcell, ty;
  };
  const EdgeInputs in = First<EdgeInputs>(tensors);
  const Rest rest = Last<Rest>(tensors);
  const Geometry geometry(in.x, in.cell, settings), tangents(rest.tx, rest.tcell, settings);
  Clear(rest.ty);  // For the empty edges.
  SumEdgeTerms({"RadiusGraph", in, settings}, &geometry, rest.dy, rest.dx, rest.dcell,
               [&](int64_t place, const Edge& edge, const double* dy, auto& v) {
                 const auto [inverse, scale] = Measure(geometry, edge, v);
                 auto t = v;
                 tangents.ReadVector(edge, t);
                 const double ty = rest.ty.As<double>()[place] = Product(v, t) * inverse;
                 // If dy / |v| is out of range, the scale is applied to the tangent instead.
                 const double first = std::isnormal(*dy * inverse * scale) || *dy == 0 ? 1 : scale;
                 const double weight = *dy * inverse * (first == 1 ? scale : 1);
                 CDIST_FOR_AXES(i, v)
                 v[i] = inverse > 0 ? (t[i] - v[i] * inverse * ty) * first * weight : 0;
               });
}

}  // namespace

CDIST_EXPORT_KERNEL(EdgeGrad, LaunchGrad)
CDIST_EXPORT_KERNEL(EdgeCurvature, LaunchHvp)

}  // namespace cdist
