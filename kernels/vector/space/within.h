// A row reduction over only those rows of x2 that a tree finds near each band of queries.
#pragma once

#include <numeric>

#include "kernels/vector/reduce.h"
#include "kernels/vector/space/tree.h"

namespace cdist {
inline namespace CDIST_TARGET {

// Sorts indices that are below `limit`, by their digits.
inline void SortIndices(std::vector<uint32_t>& indices, int64_t limit, std::vector<uint32_t>& spare) {
  constexpr int kMostDigitBits = 9;
  const int bits = 64 - __builtin_clzll(limit), width = CeilDiv(bits, CeilDiv(bits, kMostDigitBits));
  const uint32_t digits = 1 << width;
  spare.resize(indices.size());
  for (int shift = 0; shift < bits; shift += width, indices.swap(spare)) {
    uint32_t next[1 << kMostDigitBits], *const sorted = spare.data();
    std::fill_n(next, digits, 0);
    for (uint32_t index : indices) ++next[index >> shift & (digits - 1)];
    std::exclusive_scan(next, next + digits, next, 0u);
    for (uint32_t index : indices) sorted[next[index >> shift & (digits - 1)]++] = index;
  }
}

// Offers a reduction only the rows that gather(band, indices) appends for each band of queries, in any order.
// `cycles` is a rough cost of one query.
template <typename T, typename Reduction, typename Gather>
void ReduceGathered(const Distances& job, const Filter& filter, const Reduction& reduction, Origin origin,
                    const SpatialOrder& queries, int64_t height, double cycles, Gather gather) {
  ParallelFor(CeilDiv(queries.size(), height), height * cycles, [&](int64_t begin, int64_t end) {
    typename Reduction::State state;
    const KnownLengths<T> unknown;
    std::vector<uint32_t> rows, spare;
    int64_t picks[kMaxBlock], indices[kMaxBlock];
    for (int64_t place = begin * height; place < end * height; place += height) {
      const Band band{origin, queries.RowsAt(place, height, picks)};
      rows.clear();
      gather(band, rows);
      SortIndices(rows, job.pairs.x2_rows, spare);
      reduce::Offerer<T, Reduction> offerer(job, filter, unknown, band, reduction, state);
      for (size_t first = 0; first < rows.size(); first += kMaxBlock) {
        const int64_t count = std::min<int64_t>(kMaxBlock, rows.size() - first);
        std::copy_n(&rows[first], count, indices);
        offerer.Offer(indices, count);
      }
      reduction.Write(band, state);
    }
  });
}

}  // namespace CDIST_TARGET
}  // namespace cdist
