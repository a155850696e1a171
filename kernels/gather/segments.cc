#include "kernels/gather/segments.h"

#include <numeric>
#include <utility>

#include "kernels/runtime/pool.h"

namespace cdist {

// A counting sort. Each range of places has its own histogram, together no larger than the places.
Segments::Segments(const Indices& indices)
    : starts(indices.entries * indices.rows + 1), places(new int64_t[indices.size()]) {
  constexpr double kCyclesPerPlace = 5;
  const int64_t count = starts.size() - 1, size = indices.size();
  const int64_t ranges = std::clamp<int64_t>(size / (count + 1024), 1, ThreadCount());
  const std::unique_ptr<int64_t[]> histograms(new int64_t[ranges * count]);
  const auto for_each_range = [&](auto body) {
    ParallelFor(ranges, kCyclesPerPlace * size / ranges, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        body(size * i / ranges, size * (i + 1) / ranges, histograms.get() + i * count);
    });
  };
  for_each_range([&](int64_t begin, int64_t end, int64_t* histogram) {
    std::fill_n(histogram, count, 0);
    indices.ForEach(begin, end, [=](int64_t, int64_t row) {
      if (row != Indices::kEmpty) ++histogram[row];
    });
  });
  // Each count becomes the number of the segment's places in earlier ranges.
  ParallelFor(count, ranges, [&](int64_t begin, int64_t end) {
    for (int64_t range = 0; range < ranges; ++range) {
      for (int64_t row = begin; row < end; ++row)
        starts[row + 1] += std::exchange(histograms[range * count + row], starts[row + 1]);
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for_each_range([&](int64_t begin, int64_t end, int64_t* earlier) {
    indices.ForEach(begin, end, [&](int64_t place, int64_t row) {
      if (row != Indices::kEmpty) places[starts[row] + earlier[row]++] = place;
    });
  });
}

}  // namespace cdist
