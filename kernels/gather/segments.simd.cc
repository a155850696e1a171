#include "kernels/gather/segments.h"

#include "kernels/runtime/pool.h"
#include "kernels/simd/convert.h"

namespace cdist {
namespace {

constexpr int64_t kSummedSlab = 512;  // Features of a segment that one task sums.
constexpr int64_t kRowsAhead = 8;     // The rows lie scattered, so each is prefetched this early.

template <typename T>
CDIST_INLINE void AddRow(const T* row, int64_t count, double* sums) {
  constexpr int kCount = kLanes<double>;
  int64_t i = 0;
  for (; i + kCount <= count; i += kCount) {
    Vector<T, kCount> narrow;
    std::memcpy(&narrow, row + i, sizeof narrow);
    Store(sums + i, Load(sums + i) + __builtin_convertvector(narrow, Vector<double>));
  }
  for (; i < count; ++i) sums[i] += row[i];
}

// add(offset, count, sums) adds that run of the values.
template <typename Add>
void SumWith(const Segments& segments, Array values, int64_t features, Array sums, Add add) {
  const int64_t count = segments.starts.size() - 1, total = segments.starts.back();
  const int64_t slabs = CeilDiv(features, kSummedSlab), item_size = Info(values.dtype).size;
  const double cycles = 5 + double(total) / count * (5 + std::min(features, kSummedSlab) / 2);
  const int64_t* const places = segments.places.get();
  ParallelFor(count * slabs, cycles, [&](int64_t begin, int64_t end) {
    alignas(kVectorBytes) double sum[kSummedSlab];
    for (int64_t task = begin, slab = begin / count, segment = begin % count; task < end; ++task, ++segment) {
      if (segment == count) segment = 0, ++slab;
      const int64_t first = slab * kSummedSlab, width = std::min(kSummedSlab, features - first);
      const int64_t start = segments.starts[segment], stop = segments.starts[segment + 1];
      if (start == stop) continue;
      std::fill_n(sum, width, 0);
      for (int64_t i = start; i < stop; ++i) {
        const int64_t ahead = places[std::min(i + kRowsAhead, total - 1)] * features + first;
        for (int64_t byte = 0; byte < width * item_size; byte += 64)
          __builtin_prefetch(values.As<char>() + ahead * item_size + byte);
        add(places[i] * features + first, width, sum);
      }
      WriteFloats(sum, width, sums, segment * features + first);
    }
  });
}

template <typename T>
auto AddingFrom(const T* values) {
  return [values](int64_t offset, int64_t count, double* sums) { AddRow(values + offset, count, sums); };
}

}  // namespace

template <>
void SumSegments<kTarget>(const Segments& segments, Array values, int64_t features, Array sums) {
  const auto sum_with = [&](auto add) { SumWith(segments, values, features, sums, add); };
  if (values.dtype == DType::kFloat32) return sum_with(AddingFrom(values.As<float>()));
  if (values.dtype == DType::kFloat64) return sum_with(AddingFrom(values.As<double>()));
  sum_with([values](int64_t offset, int64_t count, double* to) {
    float row[kSummedSlab];
    ReadFloats(values, offset, count, row);
    AddRow(row, count, to);
  });
}

}  // namespace cdist
