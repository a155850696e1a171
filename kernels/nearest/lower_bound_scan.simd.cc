// The lower-bound scan: bounds each distance from rows as they lie in memory, without packing them.
#include "kernels/nearest/search.h"

namespace cdist::CDIST_TARGET {
namespace {

// Points at each row's values: in place, or else converted into the buffer.
template <typename T>
void Locate(const Rows& rows, std::vector<T>& buffer, const T** starts) {
  const bool is_ready = rows.x.dtype == kDTypeOf<T>;
  if (!is_ready) buffer.resize(rows.count * rows.features);
  for (int64_t row = 0; row < rows.count; ++row) {
    if (!is_ready) ReadFloats(rows.x, rows.Offset(row), rows.features, &buffer[row * rows.features]);
    starts[row] = is_ready ? rows.x.As<T>() + rows.Offset(row) : &buffer[row * rows.features];
  }
}

}  // namespace

template <typename T>
int64_t LowerBoundScan(const DistanceJob& job, const Band& band, TopK<T>& found, int64_t* indices,
                       int64_t count) {
  constexpr int kWidth = kLanes<T>;
  const int64_t features = job.pairs.features;
  T limits[kMaxScanQueries];
  for (int64_t query = 0; query < band.queries.count; ++query) {
    limits[query] = found.Limit(query);
    if (!(limits[query] < kInfinity<T>)) return count;
  }
  Vector<T> (*lower_bounds)(const DistanceJob&, const T*, const T* const*) = nullptr;
  const Denormals denormals = WithNorm(job.metric, [&](auto norm) {
    if constexpr (decltype(norm)::kHasSearchBounds) lower_bounds = decltype(norm)::template LowerBounds<T>;
    return norm.kScanDenormals;
  });

  std::vector<T> query_buffer, row_buffer;
  const T *queries[kMaxScanQueries], *rows[kWidth];
  Locate(band.queries, query_buffer, queries);
  int64_t left = 0;
  for (int64_t first = 0; first < count; first += kWidth) {
    const int64_t size = std::min<int64_t>(kWidth, count - first);
    Locate({job.x2, features, band.origin.x2, size, indices + first}, row_buffer, rows);
    std::fill(rows + size, rows + kWidth, rows[0]);
    const FloatMode mode(denormals);
    unsigned passed = 0;
    for (int64_t query = 0; query < band.queries.count; ++query) {
      passed |= LaneBits(lower_bounds(job, queries[query], rows) <= limits[query]) & ((1u << size) - 1);
    }
    for (; passed != 0; passed &= passed - 1) indices[left++] = indices[first + __builtin_ctz(passed)];
  }
  return left;
}

template int64_t LowerBoundScan(const DistanceJob&, const Band&, TopK<float>&, int64_t*, int64_t);
template int64_t LowerBoundScan(const DistanceJob&, const Band&, TopK<double>&, int64_t*, int64_t);

}  // namespace cdist::CDIST_TARGET
