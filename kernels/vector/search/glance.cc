#include "kernels/vector/search/shortcuts.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

// Calls add(query's features, row's features, parity) for each vector. Two parities make two chains of sums.
template <typename T, typename Add>
CDIST_INLINE void ForEachVector(const T* query, const T* row, int64_t features, Add add) {
  int64_t i = 0;
  for (; i + 2 * kLanes<T> <= features; i += 2 * kLanes<T>) {
    CDIST_UNROLL
    for (int line = 0; line < 2 * kVectorBytes; line += 64) PrefetchAhead(row + i + line / sizeof(T));
    add(Load(query + i), Load(row + i), 0);
    add(Load(query + i + kLanes<T>), Load(row + i + kLanes<T>), 1);
  }
  for (; i < features; i += kLanes<T>) {
    add(LoadFirst(query + i, features - i), LoadFirst(row + i, features - i), 0);
  }
}

// The squared distances from a query to kLanes rows, each off by under M units in its last place. Underflow
// only lowers them.
template <typename T>
Vector<T> RoughSquares(const T* query, const T* const* rows, int64_t features) {
  using V = Vector<T>;
  V squares[kLanes<T>];
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    V sums[2] = {};
    ForEachVector(query, rows[lane], features,
                  [&](V a, V b, int i) { sums[i] = MulAdd(a - b, a - b, sums[i]); });
    squares[lane] = sums[0] + sums[1];
  }
  return SumLanes(squares);
}

// No more than those from a unit query to the unit rows of these.
template <typename T>
Vector<T> RoughSquaresOfUnits(const T* query, const T* const* rows, int64_t features) {
  using V = Vector<T>;
  V products[kLanes<T>], squares[kLanes<T>];
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    V product[2] = {}, square[2] = {};
    ForEachVector(query, rows[lane], features, [&](V a, V b, int i) {
      product[i] = MulAdd(a, b, product[i]), square[i] = MulAdd(b, b, square[i]);
    });
    products[lane] = product[0] + product[1], squares[lane] = square[0] + square[1];
  }
  const V square = SumLanes(squares), cosine = SumLanes(products) / Sqrt(square);
  const T error = (features + 8) * std::numeric_limits<T>::epsilon();
  const auto is_in_range = (square > T(0x1p-60)) & (square < T(0x1p60));
  return is_in_range ? 2 * (1 - error - cosine) : V{};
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
  return queries <= kMostGlancing && !search.is_largest && IsEuclidean(search.job.metric) &&
         features >= 16 * queries && features <= kMostScreenedFeatures;
}

template <typename T>
int64_t Glance(const Distances& job, const Band& band, Neighbours<T>& found, int64_t* indices,
               int64_t count) {
  using Limits = std::numeric_limits<T>;
  constexpr int kWidth = kLanes<T>;
  const int64_t features = job.pairs.features;
  const T margin = 1 + 2 * kDistanceMargin + features * Limits::epsilon();
  T bounds[kMostGlancing];
  for (int64_t query = 0; query < band.queries.count; ++query) {
    bounds[query] = SquareOf(found.Limit(query), job.metric) * margin + Limits::min();
    if (!(bounds[query] < Limits::max() / 2)) return count;
  }

  std::vector<T> query_buffer, row_buffer;
  const T *queries[kMostGlancing], *rows[kWidth];
  Locate(band.queries, query_buffer, queries);
  int64_t left = 0;
  for (int64_t first = 0; first < count; first += kWidth) {
    const int64_t size = std::min<int64_t>(kWidth, count - first);
    Locate({job.x2, features, band.origin.x2, size, indices + first}, row_buffer, rows);
    std::fill(rows + size, rows + kWidth, rows[0]);
    const FloatMode mode(Denormals::kMayFlush);
    unsigned passed = 0;
    for (int64_t query = 0; query < band.queries.count; ++query) {
      const auto measure = job.normalises_x2 ? RoughSquaresOfUnits<T> : RoughSquares<T>;
      passed |= LaneBits(measure(queries[query], rows, features) <= bounds[query]) & ((1u << size) - 1);
    }
    for (; passed != 0; passed &= passed - 1) indices[left++] = indices[first + __builtin_ctz(passed)];
  }
  return left;
}

template int64_t Glance(const Distances&, const Band&, Neighbours<float>&, int64_t*, int64_t);
template int64_t Glance(const Distances&, const Band&, Neighbours<double>&, int64_t*, int64_t);

}  // namespace CDIST_TARGET
}  // namespace cdist
