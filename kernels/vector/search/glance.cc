#include "kernels/vector/search/shortcuts.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

constexpr int64_t kMostQueries = 4, kBytesAhead = 2048;

// The squared differences of two rows, summed into the lanes of one vector.
template <typename T>
CDIST_INLINE Vector<T> PartialSquares(const T* query, const T* row, int64_t features) {
  Vector<T> even = {}, odd = {};
  const auto add = [](Vector<T> difference, Vector<T>& sum) { sum = MulAdd(difference, difference, sum); };
  int64_t i = 0;
  for (; i + 2 * kLanes<T> <= features; i += 2 * kLanes<T>) {
    CDIST_UNROLL
    for (int line = 0; line < 2 * kVectorBytes; line += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(uintptr_t(row + i) + kBytesAhead + line));
    }
    add(Load(query + i) - Load(row + i), even);
    add(Load(query + i + kLanes<T>) - Load(row + i + kLanes<T>), odd);
  }
  for (; i < features; i += kLanes<T>) {
    add(LoadFirst(query + i, features - i) - LoadFirst(row + i, features - i), even);
  }
  return even + odd;
}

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

bool GlancePays(const Search& search, int64_t queries) {
  const int64_t features = search.job.pairs.features;
  return queries <= kMostQueries && IsEuclidean(search.job.metric) && features >= 16 * queries &&
         features <= kMostScreenedFeatures;
}

template <typename T>
int64_t Glance(const Distances& job, const Band& band, Neighbours<T>& found, int64_t* indices,
               int64_t count) {
  using Limits = std::numeric_limits<T>;
  constexpr int kWidth = kLanes<T>;
  const int64_t features = job.pairs.features;
  // A sum here is off by under M units in its last place. Underflow only lowers it.
  const T margin = 1 + 2 * kDistanceMargin + features * Limits::epsilon();
  T bounds[kMostQueries];
  for (int64_t query = 0; query < band.queries.count; ++query) {
    const T limit = found.Limit(query);
    bounds[query] = (job.metric.squared ? limit : limit * limit) * margin + Limits::min();
    if (!(bounds[query] < Limits::max() / 2)) return count;
  }

  std::vector<T> query_buffer, row_buffer;
  const T *queries[kMostQueries], *rows[kWidth];
  Locate(band.queries, query_buffer, queries);
  int64_t left = 0;
  for (int64_t first = 0; first < count; first += kWidth) {
    const int64_t size = std::min<int64_t>(kWidth, count - first);
    Locate({job.x2, features, band.origin.x2, size, indices + first}, row_buffer, rows);
    const FloatMode mode(Denormals::kMayFlush);
    unsigned passed = 0;
    for (int64_t query = 0; query < band.queries.count; ++query) {
      Vector<T> sums[kWidth];
      for (int lane = 0; lane < kWidth; ++lane) {
        sums[lane] = lane < size ? PartialSquares(queries[query], rows[lane], features) : Splat(kInfinity<T>);
      }
      passed |= LaneBits(SumLanes(sums) <= bounds[query]);
    }
    for (; passed != 0; passed &= passed - 1) indices[left++] = indices[first + __builtin_ctz(passed)];
  }
  return left;
}

template int64_t Glance(const Distances&, const Band&, Neighbours<float>&, int64_t*, int64_t);
template int64_t Glance(const Distances&, const Band&, Neighbours<double>&, int64_t*, int64_t);

}  // namespace CDIST_TARGET
}  // namespace cdist
