// A row reduction over only those rows of x2 that a tree finds near each band of queries.
#pragma once

#include "kernels/engine/reduce.h"
#include "kernels/kdtree/tree.h"
#include "kernels/simd/radix_sort.h"

namespace cdist {
inline namespace CDIST_TARGET {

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
      spare.resize(rows.size());
      const uint32_t* sorted = SortByDigits(rows.data(), rows.size(), 0, job.pairs.x2_rows, spare.data());
      reduce::Offerer<T, Reduction> offerer(job, filter, unknown, band, reduction, state);
      for (size_t first = 0; first < rows.size(); first += kMaxBlock) {
        const int64_t count = std::min<int64_t>(kMaxBlock, rows.size() - first);
        std::copy_n(sorted + first, count, indices);
        offerer.Offer(indices, count);
      }
      reduction.Write(band, state);
    }
  });
}

}  // namespace CDIST_TARGET
}  // namespace cdist
