// With few features and a low temperature most terms are negligible, and a k-d tree finds which to skip.
#pragma once

#include "kernels/engine/partition.h"
#include "kernels/kdtree/tree.h"
#include "kernels/simd/radix_sort.h"
#include "kernels/softmin/terms.h"

namespace cdist::CDIST_TARGET {

// Whether most pairs are likely to have an exponent below `lowest`, relative to their query's largest. The
// answer depends on the data alone, so the thread count changes no bit.
template <typename T>
bool SkippingPays(const SoftminJob& softmin, const SoftminOperands<T>& operands, T lowest);

// The trees of one batch entry. A box's least distance and highest bias bound the exponents of all its rows.
// If that bound is far enough below any real pair of a query, the query can skip the box.
template <typename T>
class Skipping {
 public:
  Skipping(const SoftminJob& softmin, const SoftminOperands<T>& operands, Origin origin, T lowest);

  // Appends the rows that some query of the band needs. Unless the sums `are_known`, finds anchors first.
  void Gather(const Band& band, bool are_known, std::vector<uint32_t>& rows) const;

  // The queries at these places, less any with no pair. Those that are not finite follow the tree's. The sums
  // must be known.
  Rows QueriesAt(int64_t place, int64_t count, int64_t* picks) const;

  const KdOrder& queries() const { return queries_; }

 private:
  template <typename BoxDistance>
  class AnchorFinder;

  // One pair for each query of a packet.
  struct Anchors {
    Vector<T> distances, biases;
  };

  std::vector<uint8_t> KeptRows() const;
  std::pair<T, T> KnownAnchor(int64_t query) const;

  template <typename BoxDistance>
  CDIST_INLINE unsigned LanesThatNeed(const BoxDistance& box_distance, const Anchors& anchors, Vector<T> sum,
                                      T bias) const {
    // The same operations as in Exponent, each of which rounds monotonically, so the bound is exact.
    const Vector<T> exponent =
        MulAdd(anchors.distances - box_distance.Least(sum), Splat(rate_), bias - anchors.biases);
    return LanesAtOrBelow(Splat(lowest_), exponent) | LaneBits(anchors.distances == kInfinity<T>);
  }

  const SoftminJob& softmin_;
  const SoftminOperands<T>& operands_;
  const Origin origin_;
  const T rate_, lowest_;
  const KdOrder queries_;
  const KdTree<T> rows_;
  std::vector<T> biases_, highest_biases_;  // By place in the tree, and by node.
};

// A row reduction over only the rows that gather(band, indices) appends, in any order, for each band.
// `cycles` is a rough cost of one query.
template <typename T, typename Reduction, typename Gather>
void ReduceGathered(const DistanceJob& job, const Filter& filter, const Reduction& reduction, Origin origin,
                    const KdOrder& queries, int64_t height, double cycles, Gather gather) {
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
      const uint32_t* sorted = RadixSort(rows.data(), rows.size(), 0, job.pairs.x2_rows, spare.data());
      reduce::BlockPusher<T, Reduction> pusher(job, filter, unknown, band, reduction, state);
      for (size_t first = 0; first < rows.size(); first += kMaxBlock) {
        const int64_t count = std::min<int64_t>(kMaxBlock, rows.size() - first);
        std::copy_n(sorted + first, count, indices);
        pusher.Push(indices, count);
      }
      reduction.Write(band, state);
    }
  });
}

// ReduceRows, over only the pairs that may have an exponent above `lowest`.
template <typename T, typename Reduction>
void ReduceSignificantPairs(const SoftminJob& softmin, const SoftminOperands<T>& operands,
                            const Reduction& reduction, T lowest, bool are_sums_known) {
  const DistanceJob& job = softmin.job;
  if (!SkippingPays(softmin, operands, lowest)) return ReduceRows<T>(job, softmin.filter, reduction);
  job.pairs.ForEachEntry([&](int64_t entry) {
    const Origin origin = job.pairs.batch.Locate(entry);
    const Skipping<T> skipping(softmin, operands, origin, lowest);
    ReduceChosen<T>(job, softmin.filter, reduction, origin, skipping.queries().not_finite, job.pairs.x2_rows);
    ReduceChosen<T>(job, softmin.filter, reduction, origin, skipping.queries().masked, 0);
    ReduceGathered<T>(
        job, softmin.filter, reduction, origin, skipping.queries(), kSkippingBand, 2000,
        [&](const Band& band, std::vector<uint32_t>& rows) { skipping.Gather(band, are_sums_known, rows); });
  });
}

// ForEachBackwardTask, over only the pairs whose probabilities may not underflow.
template <typename T>
void ForEachSignificantTask(const SoftminJob& softmin, const SoftminOperands<T>& operands, double cycles,
                            InputArrays dx, const VisitTask& visit, const EndPartition& end_partition);

}  // namespace cdist::CDIST_TARGET
