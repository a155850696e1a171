// Each atom's k nearest other atoms, for max_neighbours.
#pragma once

#include <atomic>

#include "kernels/metrics/block.h"
#include "kernels/nearest/nearest.h"
#include "kernels/runtime/pool.h"
#include "kernels/simd/convert.h"

namespace cdist::CDIST_TARGET {

inline constexpr Metric kEdgeMetric{2, /*squared=*/false};

inline Filter Unfiltered(const Pairs& pairs, bool excludes_self) {
  return Filter(pairs, &RowMask::kAlways, &RowMask::kAlways, excludes_self);
}

// Whether the mean ball holds so many more than k atoms that a k-nearest search is quicker than listing them.
// The pairs of a sample estimate that, and golden-ratio steps keep it from aliasing with the atoms' order.
template <typename T>
bool AreBallsCrowded(const Rows& atoms, int64_t k, double radius) {
  const int64_t blocks = CeilDiv(4 * std::sqrt(atoms.count), kMaxBlock);
  const int64_t size = std::min<int64_t>(kMaxBlock, 4 * std::sqrt(atoms.count));
  std::vector<int64_t> picks(blocks * size);
  for (uint32_t i = 0; i < picks.size(); ++i) picks[i] = uint64_t(i * 0x9e3779b9) * atoms.count >> 32;
  const auto block = [&](int64_t i) {
    return Rows{atoms.x, atoms.features, atoms.first, size, &picks[i * size]};
  };
  std::atomic<int64_t> hits = -int64_t(picks.size());  // Each meets itself.
  ParallelFor(blocks * blocks, 2.0 * size * size, [&](int64_t begin, int64_t end) {
    const Matrix<T> distances = Scratch<BlockBuffer<T>>().matrix();
    for (int64_t i = begin; i < end; ++i) {
      MeasureBlock(kEdgeMetric, block(i / blocks), block(i % blocks), distances);
      for (int64_t row = 0; row < size; ++row)
        hits += std::count_if(distances[row], distances[row] + size, [=](T d) { return d <= radius; });
    }
  });
  return double(hits) * atoms.count / picks.size() / picks.size() > 4 * k + 40;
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
