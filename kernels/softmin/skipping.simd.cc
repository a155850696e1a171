#include "kernels/softmin/skipping.h"

#include <atomic>

#include "kernels/kdtree/traversal.h"
#include "kernels/runtime/cost_model.h"

namespace cdist::CDIST_TARGET {

template <typename T>
bool SkippingPays(const SoftminJob& softmin, const SoftminOperands<T>& operands, T lowest) {
  constexpr int64_t kQueries = 16;
  const DistanceJob& job = softmin.job;
  const Pairs& pairs = job.pairs;
  const bool has_bounds = HasBoxNorm(job.metric) && operands.terms() != Terms::kExtreme;
  if (!has_bounds || softmin.filter.IsPerPair() ||
      !TreeMayPayForSoftmin({pairs.rows, pairs.x2_rows, pairs.features, 1}))
    return false;
  if (operands.HasBadBias()) return false;

  // Estimate from a sample of the first batch entry. Golden-ratio steps avoid aliasing with gridded data.
  const auto sample = [](int64_t count, int64_t wanted, auto is_kept) {
    std::vector<int64_t> picks;
    for (uint32_t i = 0; i < 4 * wanted && int64_t(picks.size()) < wanted; ++i) {
      if (const int64_t row = uint64_t(i * 0x9e3779b9) * count >> 32; is_kept(row)) picks.push_back(row);
    }
    return picks;
  };
  const std::vector<int64_t> queries =
      sample(pairs.rows, kQueries, [&](int64_t row) { return softmin.filter.Queries({}).Keeps(row); });
  const std::vector<int64_t> rows =
      sample(pairs.x2_rows, kMaxBlock, [&](int64_t row) { return softmin.filter.X2Rows({}).Keeps(row); });
  if (queries.empty() || rows.empty()) return true;
  const Matrix<T> costs = Scratch<BlockBuffer<T>>().matrix();
  MeasureBlock(job.metric, {job.x1, pairs.features, 0, int64_t(queries.size()), queries.data()},
               {job.x2, pairs.features, 0, int64_t(rows.size()), rows.data()}, costs);
  const T rate = operands.TemperatureOf({}).rate;
  int64_t significant = 0;
  for (size_t query = 0; query < queries.size(); ++query) {
    T *own = costs[query], least = kInfinity<T>;
    for (size_t i = 0; i < rows.size(); ++i)
      least = std::min(least, own[i] = own[i] * rate - operands.Bias({}, rows[i]));
    significant += std::count_if(own, own + rows.size(), [&](T cost) { return least - cost >= lowest; });
  }
  const bool pays = significant < kMaxSignificantFraction * queries.size() * rows.size();
  shortcut_counts[kKdTree] += pays * pairs.rows;
  return pays;
}

// Finds for each query a pair whose term is nearly the largest. Any pair is valid, so costs may be rough.
template <typename T>
template <typename BoxDistance>
class Skipping<T>::AnchorFinder {
  using V = Vector<T>;

 public:
  AnchorFinder(const Skipping& skipping, const BoxDistance& box_distance)
      : owner_(skipping), packet_(skipping.rows_, box_distance), traversal_(skipping.rows_, *this) {}

  Anchors Find(const Band& band) {
    packet_.Start(band.queries);
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      own_[lane] = owner_.softmin_.filter.excludes_self
                       ? band.RowInEntry(std::min<int64_t>(lane, band.queries.count - 1))
                       : -1;
    }
    least_cost_ = Splat(kInfinity<T>), best_ = {least_cost_, V{}};
    const FloatMode mode(BoxDistance::kDenormals);
    traversal_.Run((1u << band.queries.count) - 1);
    return best_;
  }

  CDIST_INLINE V Cost(int64_t node) const {
    return CostOf(packet_.box_distance.Least(packet_.ToNode(node)), owner_.highest_biases_[node]);
  }
  CDIST_INLINE unsigned Wants(int64_t, V cost) const {
    return LaneBits(cost + T(kMaxAboveAnchor) < least_cost_);
  }

  void Visit(KdOrder::Node leaf) {
    // Every lane looks at every row, since that costs no more than masking lanes out.
    packet_.MeasureLeaf(
        leaf, Splat(kInfinity<T>), [&](int64_t place, V, V distances) __attribute__((always_inline)) {
          const T bias = owner_.biases_[place];
          const V cost =
              own_ == Lane<Mask<V>>(owner_.rows_.IndexAt(place)) ? least_cost_ : CostOf(distances, bias);
          best_ = {cost < least_cost_ ? distances : best_.distances,
                   cost < least_cost_ ? Splat(bias) : best_.biases};
          least_cost_ = Min(cost, least_cost_);
        });
  }

 private:
  CDIST_INLINE V CostOf(V distance, T bias) const {
    return MulAdd(distance, Splat(owner_.rate_), Splat(-bias));
  }

  const Skipping& owner_;
  Packet<T, BoxDistance> packet_;
  Traversal<T, AnchorFinder> traversal_;
  Anchors best_;
  V least_cost_;
  Mask<V> own_;
};

template <typename T>
Skipping<T>::Skipping(const SoftminJob& softmin, const SoftminOperands<T>& operands, Origin origin, T lowest)
    : softmin_(softmin),
      operands_(operands),
      origin_(origin),
      rate_(operands.TemperatureOf(origin).rate),
      lowest_(lowest - 1),  // The 1 covers a denormal distance read as 0, below any temperature.
      queries_(softmin.job.X1Rows(origin), softmin.filter.Queries(origin), kLeafRows),
      rows_(softmin.job.X2Rows(origin), {{KeptRows().data(), 1}}, kLeafRows),
      biases_(rows_.size()) {
  for (int64_t place = 0; place < rows_.size(); ++place)
    biases_[place] = operands.Bias(origin, rows_.IndexAt(place));
  highest_biases_ = rows_.template Summarise<T>(
      [&](KdOrder::Node leaf) {
        return std::accumulate(biases_.begin() + leaf.begin, biases_.begin() + leaf.end, -kInfinity<T>,
                               [](T a, T b) { return std::max(a, b); });
      },
      [](T first, T second) { return std::max(first, second); });
}

template <typename T>
std::vector<uint8_t> Skipping<T>::KeptRows() const {
  const RowMask mask = softmin_.filter.X2Rows(origin_);
  std::vector<uint8_t> flags(softmin_.job.pairs.x2_rows);
  for (size_t row = 0; row < flags.size(); ++row)
    flags[row] = mask.Keeps(row) && operands_.Bias(origin_, row) > -kInfinity<T>;
  return flags;
}

// The anchor's distance and bias. A NaN query gets inf, to need every pair, and an empty one -inf, for none.
template <typename T>
std::pair<T, T> Skipping<T>::KnownAnchor(int64_t query) const {
  const AnchoredSum& sum = softmin_.sums[origin_.y + query];
  return sum.sum > 0 ? std::pair<T, T>(sum.distance, sum.bias)
                     : std::pair<T, T>(sum.sum == 0 ? -kInfinity<T> : kInfinity<T>, 0);
}

template <typename T>
void Skipping<T>::Gather(const Band& band, bool are_known, std::vector<uint32_t>& rows) const {
  const int64_t features = band.queries.features, vectors = CeilDiv(band.queries.count, kLanes<T>);
  alignas(kVectorBytes) T panels[kSkippingBand * kMaxTreeFeatures];
  Anchors anchors[kSkippingBand / kLanes<T>];
  PackPanels(band.queries, {0, features}, panels);
  for (int64_t i = 0; are_known && i < vectors * kLanes<T>; ++i) {
    const auto [distance, bias] = KnownAnchor(band.RowInEntry(std::min(i, band.queries.count - 1)));
    anchors[i / kLanes<T>].distances[i % kLanes<T>] = distance;
    anchors[i / kLanes<T>].biases[i % kLanes<T>] = bias;
  }
  rows.insert(rows.end(), rows_.not_finite.begin(), rows_.not_finite.end());
  if (rows_.size() == 0) return;
  WithBoxDistance<T>(softmin_.job.metric, rows_, [&](auto box_distance) {
    AnchorFinder<decltype(box_distance)> finder(*this, box_distance);
    for (int64_t i = 0; !are_known && i < vectors; ++i)
      anchors[i] = finder.Find({origin_, band.queries.Slice(i * kLanes<T>, kLanes<T>)});
    const auto panel = [&](int64_t i) { return InLanes<T>{panels + i * features * kLanes<T>, kLanes<T>}; };
    // `active` has a bit for each packet of queries that needs the node's parent.
    const auto append = [&](const auto& self, int64_t node, uint32_t active) -> void {
      for (uint32_t left = active; left != 0; left &= left - 1) {
        const int i = __builtin_ctz(left);
        const Vector<T> sum = box_distance.ToBox(panel(i), rows_.Box(node));
        active ^= uint32_t(LanesThatNeed(box_distance, anchors[i], sum, highest_biases_[node]) == 0) << i;
      }
      const KdOrder::Node own = rows_.nodes[node];
      if (active == 0) return;
      if (!own.is_leaf()) return self(self, node + 1, active), self(self, node + own.to_second, active);
      const uint64_t all = (uint64_t(1) << own.size()) - 1;
      uint64_t needed = 0;
      for (; active != 0 && needed != all; active &= active - 1) {
        const int i = __builtin_ctz(active);
        for (int64_t place = own.begin; place < own.end; ++place) {
          const Vector<T> sum = box_distance.Between(panel(i), rows_.Row(place));
          const bool is_needed = LanesThatNeed(box_distance, anchors[i], sum, biases_[place]) != 0;
          needed |= uint64_t(is_needed) << (place - own.begin);
        }
      }
      for (; needed != 0; needed &= needed - 1)
        rows.push_back(rows_.IndexAt(own.begin + __builtin_ctzll(needed)));
    };
    const FloatMode mode(box_distance.kDenormals);
    append(append, 0, UINT32_MAX >> (32 - vectors));
  });
}

template <typename T>
Rows Skipping<T>::QueriesAt(int64_t place, int64_t count, int64_t* picks) const {
  const int64_t end = std::min<int64_t>(place + count, queries_.size() + queries_.not_finite.size());
  for (count = 0; place < end; ++place) {
    picks[count] =
        place < queries_.size() ? queries_.IndexAt(place) : queries_.not_finite[place - queries_.size()];
    count += KnownAnchor(picks[count]).first > -kInfinity<T>;
  }
  return {queries_.rows.x, queries_.rows.features, queries_.rows.first, count, picks};
}

template <typename T>
void ForEachSignificantTask(const SoftminJob& softmin, const SoftminOperands<T>& operands, double cycles,
                            InputArrays dx, const VisitTask& visit, const EndPartition& end_partition) {
  const Pairs& pairs = softmin.job.pairs;
  if (!SkippingPays(softmin, operands, kUnderflow<T>))
    return ForEachBackwardTask(pairs, cycles, dx, visit, end_partition);
  Pairs one_entry = pairs;
  one_entry.batch = {};
  std::atomic<int64_t> partitions = 0;
  // Entries run serially, since they may add to the same rows.
  for (int64_t entry = 0; entry < pairs.batch.Count(); ++entry) {
    const Origin origin = pairs.batch.Locate(entry);
    const int64_t earlier = partitions;
    const Skipping<T> skipping(softmin, operands, origin, kUnderflow<T>);
    const InputArrays own{{dx.first.As<T>() + origin.x1 * pairs.features, dx.first.dtype},
                          {dx.second.As<T>() + origin.x2 * pairs.features, dx.second.dtype}};
    const auto visit_band = [&](BackwardTask task) {
      int64_t queries[kSkippingBand], columns[kMaxTaskColumns];
      const Band band{origin, skipping.QueriesAt(task.block.row, task.block.rows, queries)};
      std::vector<uint32_t> rows;
      if (band.queries.count > 0) skipping.Gather(band, /*are_known=*/true, rows);
      task.partition += earlier, task.start = origin;
      for (size_t first = 0; first < rows.size(); first += kMaxTaskColumns) {
        const int64_t count = std::min<int64_t>(kMaxTaskColumns, rows.size() - first);
        std::copy_n(&rows[first], count, columns);
        task.block = {origin, 0, band.queries.count, 0, count, nullptr, queries, columns};
        visit(task);
      }
    };
    const auto end_own = [&](int64_t partition) { ++partitions, end_partition(earlier + partition); };
    ForEachBackwardTask(one_entry, cycles, own, visit_band, end_own, kSkippingBand);
  }
}

template class Skipping<float>;
template class Skipping<double>;
template bool SkippingPays(const SoftminJob&, const SoftminOperands<float>&, float);
template bool SkippingPays(const SoftminJob&, const SoftminOperands<double>&, double);
template void ForEachSignificantTask(const SoftminJob&, const SoftminOperands<float>&, double, InputArrays,
                                     const VisitTask&, const EndPartition&);
template void ForEachSignificantTask(const SoftminJob&, const SoftminOperands<double>&, double, InputArrays,
                                     const VisitTask&, const EndPartition&);

}  // namespace cdist::CDIST_TARGET
