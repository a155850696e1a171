// Entry points of gather and segment_sum.
#include <cstring>

#include "base/boundary.h"
#include "base/memory.h"
#include "kernels/gather/segments.h"
#include "kernels/runtime/scattered_sums.h"
#include "kernels/runtime/tuning.h"
#include "kernels/simd/scalars.h"

namespace cdist {
namespace {

int64_t CountOfAxes(const Tensor& tensor, size_t first, size_t end) {
  return ElementCount({tensor.shape.begin() + first, tensor.shape.begin() + end});
}

// `rows` is [*batch, N, *features]. Returns its indices, and the number of features in a row.
std::pair<Indices, int64_t> ReadIndices(const char* op, const Tensor& indices, const Tensor& rows,
                                        const Settings& settings) {
  const size_t axis = settings.Int("mapped") + settings.Int("batch_dims");
  const int64_t places = CountOfAxes(indices, axis, indices.shape.size());
  return {{op, indices, CountOfAxes(indices, 0, axis), places, rows.shape[axis]},
          CountOfAxes(rows, axis + 1, rows.shape.size())};
}

// `bytes` is a row's size: an int64_t, or a constant for a row so short that calling memcpy would dominate.
template <typename Bytes>
void CopyRows(const Indices& indices, const char* x, char* y, Bytes bytes) {
  ParallelFor(indices.size(), 3 + bytes / 8, [&](int64_t begin, int64_t end) {
    indices.ForEach(begin, end, [=](int64_t place, int64_t row) {
      if (bytes == 0) return;
      char* const to = y + place * bytes;
      row == Indices::kEmpty ? std::memset(to, 0, bytes) : std::memcpy(to, x + row * bytes, bytes);
    });
  });
}

template <int64_t... kShort>
void CopyRowsOf(int64_t bytes, const Indices& indices, const char* x, char* y) {
  const auto copy = [&](auto size) { return CopyRows(indices, x, y, size), true; };
  if (!((bytes == kShort && copy(std::integral_constant<int64_t, kShort>())) || ...)) copy(bytes);
}

void LaunchGather(const Tensors& tensors, const Settings& settings) {
  const Tensor &x = tensors[0], &y = tensors[2];
  const auto [indices, features] = ReadIndices("Gather", tensors[1], x, settings);
  AskForHugePages(y);
  CopyRowsOf<4, 8, 12, 16, 24>(features * Info(x.dtype).size, indices, x.As<char>(), y.As<char>());
}

// Adds each row straight to its segment, in the order in which the rows are stored.
template <int64_t kFeatures>
void Scatter(const Indices& indices, Array values, const Tensor& sums) {
  const auto add = [&](int64_t begin, int64_t end, double* to) {
    double rows[kMaxChunk * kFeatures];
    for (int64_t first = begin; first < end; first += kMaxChunk) {
      const int64_t stop = std::min(first + kMaxChunk, end);
      OnTarget([&](auto target) {
        ReadDoubles<target>(values, first * kFeatures, (stop - first) * kFeatures, rows);
      });
      indices.ForEach(first, stop, [&rows, to, first](int64_t place, int64_t row) {
        if (row == Indices::kEmpty) return;
#pragma GCC unroll 9
        for (int64_t i = 0; i < kFeatures; ++i)
          to[row * kFeatures + i] += rows[(place - first) * kFeatures + i];
      });
    }
  };
  const RawVector<double> wide = SumScattered(indices.size(), kFeatures, ElementCount(sums.shape), add);
  if (!wide.empty()) OnTarget([&](auto target) { WriteDoubles<target>(wide.data(), wide.size(), sums, 0); });
}

// False unless the rows have one of those widths.
template <int64_t... kShort>
bool SumShortRows(const Indices& indices, Array values, int64_t features, const Tensor& sums) {
  return ((features == kShort && (Scatter<kShort>(indices, values, sums), true)) || ...);
}

void SumLongRows(const Indices& indices, Array values, int64_t features, const Tensor& sums) {
  const Segments segments(indices);
  Clear(sums);
  if (segments.starts.back() > 0)
    OnTarget([&](auto target) { SumSegments<target>(segments, values, features, sums); });
}

// The tensors are (values, indices, an empty tensor whose width is the count, sums).
void LaunchSegmentSum(const Tensors& tensors, const Settings& settings) {
  const Tensor &values = tensors[0], &sums = tensors[3];
  const auto [indices, features] = ReadIndices("SegmentSum", tensors[1], sums, settings);
  if (SumShortRows<1, 2, 3, 4, 5, 6, 7, 8, 9>(indices, values, features, sums)) return;
  SumLongRows(indices, values, features, sums);
}

// For a graph on another device. The tensors are (indices, an empty tensor as wide as their range, zeros).
void LaunchCheck(const Tensors& tensors, const Settings& settings) {
  const std::string op = settings.String("op");
  const Indices indices{op.c_str(), tensors[0], 1, ElementCount(tensors[0].shape), tensors[1].Size(-1)};
  indices.ForEach(0, indices.size(), [](int64_t, int64_t) {});
  Clear(tensors[2]);
}

}  // namespace

CDIST_EXPORT_KERNEL(Gather, LaunchGather)
CDIST_EXPORT_KERNEL(SegmentSum, LaunchSegmentSum)
CDIST_EXPORT_KERNEL(CheckIndices, LaunchCheck)

}  // namespace cdist
