#include "kernels/spatial_order.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "kernels/pool.h"

namespace cdist {
namespace {

template <typename T>
struct Floats {
  const T* values;
  int64_t features;

  T At(uint32_t row, int64_t feature) const { return values[row * features + feature]; }
  bool IsFinite(T value) const { return std::isfinite(value); }
};

// Reads a half type by moving its bits. For float16 that is off by a constant factor, which no order minds.
struct Halves {
  const uint16_t* values;
  int64_t features;
  bool is_float16;

  float At(uint32_t row, int64_t feature) const {
    const uint32_t half = values[row * features + feature];
    const uint32_t bits = (half & 0x8000) << 16 | (half & 0x7fff) << (is_float16 ? 13 : 16);
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }
  bool IsFinite(float value) const { return std::abs(value) < (is_float16 ? 0x1p-96f : INFINITY); }
};

// Without branches, which would go either way at random. Testing many rows first overlaps their cache misses.
template <typename Test>
uint32_t* Partition(uint32_t* begin, uint32_t* end, Test comes_first) {
  for (uint32_t* places = begin; places < end;) {
    const int64_t count = std::min(kMaxBlock, end - places);
    bool is_first[kMaxBlock];
    for (int64_t i = 0; i < count; ++i) is_first[i] = comes_first(places[i]);
    for (int64_t i = 0; i < count; ++i) std::swap(places[i], *begin), begin += is_first[i];
    places += count;
  }
  return begin;
}

// Some of a range's rows, evenly spread but out of step with any lattice.
class Sample {
 public:
  static constexpr int kMost = 63;

  Sample(const uint32_t* begin, const uint32_t* end)
      : size(end - begin < 256    ? 9
             : end - begin < 8192 ? 21
                                  : kMost) {
    uint32_t fraction = 0;
    for (int i = 0; i < size; ++i) rows[i] = begin[uint64_t(end - begin) * (fraction += 0x9e3779b9) >> 32];
  }

  template <typename Points>
  int64_t WidestFeature(const Points& points) const {
    int64_t widest = 0;
    double greatest = 0;
    for (int64_t feature = 0; feature < points.features; ++feature) {
      auto low = points.At(rows[0], feature), high = low;
      for (int i = 1; i < size; ++i) {
        low = std::min(low, points.At(rows[i], feature)), high = std::max(high, points.At(rows[i], feature));
      }
      const double width = double(high) - low;
      widest = width > greatest ? feature : widest, greatest = std::max(width, greatest);
    }
    return widest;
  }

  template <typename Points>
  auto Quantile(const Points& points, int64_t feature, double share) const {
    decltype(points.At(0, 0)) values[kMost];
    for (int i = 0; i < size; ++i) values[i] = points.At(rows[i], feature);
    const int rank = std::min<int>(share * size, size - 1);
    auto found = std::numeric_limits<decltype(points.At(0, 0))>::lowest();
    for (int i = 0; i < size; ++i) {  // By counting, again to avoid branches.
      int below = 0;
      for (int j = 0; j < size; ++j) below += values[j] < values[i];
      found = std::max(found, below <= rank ? values[i] : found);
    }
    return found;
  }

 private:
  const int size;
  uint32_t rows[kMost];
};

// Divides the rows across their widest feature, near its median, and returns the second part.
template <typename Points>
uint32_t* Halve(const Points& points, uint32_t* begin, uint32_t* end) {
  constexpr int kMostRounds = 8;  // A poor division costs only speed.
  const int64_t size = end - begin, leeway = size / (size < 256 ? 6 : 16);
  uint32_t *const middle = begin + size / 2, *const lowest = middle - leeway,
                  *const highest = middle + leeway;
  if (size < 2) return middle;
  const int64_t feature = Sample(begin, end).WidestFeature(points);
  for (int round = 0; round < kMostRounds; ++round) {
    const auto pivot = Sample(begin, end).Quantile(points, feature, double(middle - begin) / (end - begin));
    uint32_t* const ties =
        Partition(begin, end, [=](uint32_t row) { return points.At(row, feature) < pivot; });
    if (ties > highest) {
      end = ties;
      continue;
    }
    if (ties >= lowest) return ties;
    begin = Partition(ties, end, [=](uint32_t row) { return points.At(row, feature) <= pivot; });
    if (begin >= lowest) return begin <= highest ? begin : middle;
  }
  return middle;
}

}  // namespace

SpatialOrder::SpatialOrder(const Rows& rows, RowMask mask, int64_t leaf_rows) {
  const auto build = [&](auto points) { Build(points, rows.count, mask, leaf_rows); };
  const int64_t offset = rows.Offset(0);
  if (rows.x.dtype == DType::kFloat64) {
    build(Floats<double>{rows.x.As<double>() + offset, rows.features});
  } else if (rows.x.dtype == DType::kFloat32) {
    build(Floats<float>{rows.x.As<float>() + offset, rows.features});
  } else {
    build(Halves{rows.x.As<uint16_t>() + offset, rows.features, rows.x.dtype == DType::kFloat16});
  }
}

template <typename Points>
void SpatialOrder::Build(const Points& points, int64_t count, RowMask mask, int64_t leaf_rows) {
  rows_.resize(count);
  int64_t kept = 0;
  for (int64_t row = 0; row < count; ++row) {
    bool is_kept = mask.Admits(row);
    for (int64_t feature = 0; feature < points.features; ++feature) {
      is_kept &= points.IsFinite(points.At(row, feature));
    }
    rows_[kept] = row;
    kept += is_kept;
  }
  while (kept > leaves() * leaf_rows) ++depth_;
  edges_.resize(leaves() + 1);
  edges_.back() = kept;

  // A level at a time, until the cells are small, and enough for the threads.
  int level = 0;
  for (; level < depth_ && (kept >> level > kCachedPoints || level < 3); ++level) {
    ForEachCell(level, 1, [&](int64_t cell) { Divide(points, cell, level, level + 1); });
  }
  ForEachCell(level, depth_ - level, [&](int64_t cell) {
    // Scattered over a large array, its rows would each take a cache line, and a page. So it works on a copy.
    const Cell rows = (*this)[cell];
    const std::vector<uint32_t> originals(rows.begin, rows.end);
    std::vector<std::decay_t<decltype(*points.values)>> values(rows.size() * points.features);
    for (int64_t i = 0; i < rows.size(); ++i) {
      for (int64_t feature = 0; feature < points.features; ++feature) {
        values[i * points.features + feature] = points.values[originals[i] * points.features + feature];
      }
    }
    std::iota(rows.begin, rows.end, 0);
    Points copy = points;
    copy.values = values.data();
    Divide(copy, cell, level, depth_);
    std::transform(rows.begin, rows.end, rows.begin, [&](uint32_t i) { return originals[i]; });
  });
}

void SpatialOrder::ForEachCell(int level, int levels_below, const std::function<void(int64_t)>& visit) {
  if (levels_below == 0) return;
  const int64_t first = int64_t(1) << level;
  ParallelFor(first, 10.0 * (edges_.back() >> level) * levels_below, [&](int64_t begin, int64_t end) {
    for (int64_t cell = first + begin; cell < first + end; ++cell) visit(cell);
  });
}

template <typename Points>
void SpatialOrder::Divide(const Points& points, int64_t cell, int level, int last_level) {
  if (level == last_level) return;
  const Cell rows = (*this)[cell];
  const int64_t middle_leaf = ((2 * cell + 1) << (depth_ - level - 1)) - leaves();
  edges_[middle_leaf] = Halve(points, rows.begin, rows.end) - rows_.data();
  Divide(points, 2 * cell, level + 1, last_level);
  Divide(points, 2 * cell + 1, level + 1, last_level);
}

}  // namespace cdist
