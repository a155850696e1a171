// Each atom's k nearest other atoms, for max_neighbours.
#pragma once

#include "kernels/nearest/nearest.h"
#include "kernels/runtime/pool.h"
#include "kernels/simd/convert.h"

namespace cdist::CDIST_TARGET {

inline constexpr Metric kEdgeMetric{2, /*squared=*/false};

inline Filter Unfiltered(const Pairs& pairs, bool excludes_self) {
  return Filter(pairs, &RowMask::kAlways, &RowMask::kAlways, excludes_self);
}

template <typename T>
struct NearestOthers {
  // The atoms must be consecutive. A radius of NaN sets no limit.
  NearestOthers(const Rows& atoms, int64_t k, double radius)
      : distances(atoms.count * k), indices(atoms.count * k) {
    const Shape shape{atoms.count, atoms.features};
    const Tensor picks{{indices.data(), DType::kInt64}, {atoms.count, k}};
    const Array x{atoms.x.As<char>() + atoms.Offset(0) * Info(atoms.x.dtype).size, atoms.x.dtype};
    const DistanceJob job{
        kEdgeMetric, Pairs(Layout::kPicked, shape, shape, 0, &picks), x, x, {distances.data(), kDTypeOf<T>}};
    FindNearest<kTarget>(job, {Unfiltered(job.pairs, false), /*excludes_self=*/true, false, {&radius, 0}},
                         indices.data());
  }

  RawVector<T> distances;
  RawVector<int64_t> indices;
};

}  // namespace cdist::CDIST_TARGET
