#include "kernels/softmin/skipping.h"

#include <atomic>

#include "kernels/kdtree/traversal.h"
#include "kernels/runtime/cost_model.h"

namespace cdist {
inline namespace CDIST_TARGET {

template <typename T>
bool SkippingPays(const SoftminJob& softmin, const SoftminOperands<T>& operands, T lowest) {
  constexpr int64_t kQueries = 16;
  const Distances& job = softmin.job;
  const Pairs& pairs = job.pairs;
  const bool has_bounds = GapOf(job.metric) != Gap::kNone && operands.terms() != Terms::kExtreme;
  if (!has_bounds || softmin.filter.IsPerPair() ||
      !TreeMayPayForSoftmin({pairs.rows, pairs.x2_rows, pairs.features, 1}))
    return false;
  if (operands.HasBadBias()) return false;

  // Estimate from a sample of the first batch entry. Golden-ratio steps avoid aliasing with gridded data.
  const auto sample = [](int64_t count, int64_t wanted, auto is_admitted) {
    std::vector<int64_t> picks;
    for (uint32_t i = 0; i < 4 * wanted && int64_t(picks.size()) < wanted; ++i) {
      if (const int64_t row = uint64_t(i * 0x9e3779b9) * count >> 32; is_admitted(row)) picks.push_back(row);
    }
    return picks;
  };
  const std::vector<int64_t> queries =
      sample(pairs.rows, kQueries, [&](int64_t row) { return softmin.filter.Queries({}).Admits(row); });
  const std::vector<int64_t> rows =
      sample(pairs.x2_rows, kMaxBlock, [&](int64_t row) { return softmin.filter.X2Rows({}).Admits(row); });
  if (queries.empty() || rows.empty()) return true;
  const Matrix<T> costs = Scratch<BlockBuffer<T>>().matrix();
  MeasureBlock(job.metric, {job.x1, pairs.features, 0, int64_t(queries.size()), queries.data()},
               {job.x2, pairs.features, 0, int64_t(rows.size()), rows.data()}, costs);
  const T rate = operands.TemperatureOf({}).rate;
  int64_t weighty = 0;
  for (size_t query = 0; query < queries.size(); ++query) {
    T *own = costs[query], least = kInfinity<T>;
    for (size_t i = 0; i < rows.size(); ++i)
      least = std::min(least, own[i] = own[i] * rate - operands.Bias({}, rows[i]));
    weighty += std::count_if(own, own + rows.size(), [&](T cost) { return least - cost >= lowest; });
  }
  const bool pays = weighty < kMostWeightyShare * queries.size() * rows.size();
  shortcut_counts[kTree] += pays * pairs.rows;
  return pays;
}

// Finds for each query a pair whose term is nearly the largest. Any pair is valid, so costs may be rough.
template <typename T>
template <typename Gauge>
class Skipping<T>::Seeker {
  using V = Vector<T>;

 public:
  Seeker(const Skipping& skipping, const Gauge& gauge)
      : owner_(skipping), probe_(skipping.rows_, gauge), walk_(skipping.rows_, *this) {}

  Anchors Find(const Band& band) {
    probe_.Start(band.queries);
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      own_[lane] = owner_.softmin_.filter.excludes_self
                       ? band.RowInEntry(std::min<int64_t>(lane, band.queries.count - 1))
                       : -1;
    }
    least_cost_ = Splat(kInfinity<T>), best_ = {least_cost_, V{}};
    const FloatMode mode(Gauge::kDenormals);
    walk_.Run((1u << band.queries.count) - 1);
    return best_;
  }

  CDIST_INLINE V Cost(int64_t cell) const {
    return CostOf(probe_.gauge.Least(probe_.ToCell(cell)), owner_.highest_biases_[cell]);
  }
  CDIST_INLINE unsigned Wants(int64_t, V cost) const {
    return LaneBits(cost + T(kMostAboveAnchor) < least_cost_);
  }

  void Visit(SpatialOrder::Cell leaf) {
    // Every lane looks at every row, since that costs no more than masking lanes out.
    probe_.MeasureLeaf(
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
  Probe<T, Gauge> probe_;
  Walk<T, Seeker> walk_;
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
      lowest_(lowest - 1),  // The 1 covers a denormal distance read as 0, which is below any T.
      queries_(softmin.job.X1Rows(origin), softmin.filter.Queries(origin), kLeafRows),
      rows_(softmin.job.X2Rows(origin), {{AdmittedRows().data(), 1}}, kLeafRows),
      biases_(rows_.size()) {
  for (int64_t place = 0; place < rows_.size(); ++place)
    biases_[place] = operands.Bias(origin, rows_.IndexAt(place));
  highest_biases_ = rows_.template Summarise<T>(
      [&](SpatialOrder::Cell leaf) {
        return std::accumulate(biases_.begin() + leaf.begin, biases_.begin() + leaf.end, -kInfinity<T>,
                               [](T a, T b) { return std::max(a, b); });
      },
      [](T first, T second) { return std::max(first, second); });
}

template <typename T>
std::vector<uint8_t> Skipping<T>::AdmittedRows() const {
  const RowMask mask = softmin_.filter.X2Rows(origin_);
  std::vector<uint8_t> flags(softmin_.job.pairs.x2_rows);
  for (size_t row = 0; row < flags.size(); ++row)
    flags[row] = mask.Admits(row) && operands_.Bias(origin_, row) > -kInfinity<T>;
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
  alignas(kVectorBytes) T panels[kSkippingBand * kMostTreeFeatures];
  Anchors anchors[kSkippingBand / kLanes<T>];
  PackPanels(band.queries, {0, features}, panels);
  for (int64_t i = 0; are_known && i < vectors * kLanes<T>; ++i) {
    const auto [distance, bias] = KnownAnchor(band.RowInEntry(std::min(i, band.queries.count - 1)));
    anchors[i / kLanes<T>].distances[i % kLanes<T>] = distance,
                                         anchors[i / kLanes<T>].biases[i % kLanes<T>] = bias;
  }
  rows.insert(rows.end(), rows_.not_finite.begin(), rows_.not_finite.end());
  if (rows_.size() == 0) return;
  WithGauge<T>(softmin_.job.metric, features, [&](auto gauge) {
    Seeker<decltype(gauge)> seeker(*this, gauge);
    for (int64_t i = 0; !are_known && i < vectors; ++i)
      anchors[i] = seeker.Find({origin_, band.queries.Part(i * kLanes<T>, kLanes<T>)});
    const auto panel = [&](int64_t i) { return InLanes<T>{panels + i * features * kLanes<T>, kLanes<T>}; };
    // `active` has a bit for each packet of queries that needs the node's parent.
    const auto append = [&](const auto& self, int64_t cell, uint32_t active) -> void {
      for (uint32_t left = active; left != 0; left &= left - 1) {
        const int i = __builtin_ctz(left);
        active ^= uint32_t(LanesThatFeel(gauge, anchors[i], gauge.ToBox(panel(i), rows_.Box(cell)),
                                         highest_biases_[cell]) == 0)
                  << i;
      }
      const SpatialOrder::Cell own = rows_.cells[cell];
      if (active == 0) return;
      if (!own.is_leaf()) return self(self, cell + 1, active), self(self, cell + own.to_second, active);
      const uint64_t all = (uint64_t(1) << own.size()) - 1;
      uint64_t felt = 0;
      for (; active != 0 && felt != all; active &= active - 1) {
        const int i = __builtin_ctz(active);
        for (int64_t place = own.begin; place < own.end; ++place) {
          felt |= uint64_t(LanesThatFeel(gauge, anchors[i], gauge.Between(panel(i), rows_.Row(place)),
                                         biases_[place]) != 0)
                  << (place - own.begin);
        }
      }
      for (; felt != 0; felt &= felt - 1) rows.push_back(rows_.IndexAt(own.begin + __builtin_ctzll(felt)));
    };
    const FloatMode mode(gauge.kDenormals);
    append(append, 0, UINT32_MAX >> (32 - vectors));
  });
}

template <typename T>
void Skipping<T>::OrderAnchors() {
  anchor_distances_.resize(queries_.size() + kLanes<T>), anchor_biases_.resize(anchor_distances_.size());
  for (int64_t place = 0; place < queries_.size(); ++place) {
    std::tie(anchor_distances_[place], anchor_biases_[place]) = KnownAnchor(queries_.IndexAt(place));
  }
}

// In both orders, rows that are not finite follow the tree's. Only a NaN query needs such rows of x2.
template <typename T>
Block Skipping<T>::Narrow(const Block& block, int64_t (&storage)[2][kMaxBlock]) const {
  const int64_t begin = block.column, end = begin + block.columns,
                ordered = std::min(block.row + block.rows, queries_.size());
  Block left{origin_, 0, 0, 0, 0, nullptr, storage[0], storage[1]};
  bool is_felt[kMaxShareColumns] = {}, feels_all = false;
  int64_t cells[kMaxShareColumns], cell_count = 0;  // Nodes that together cover the block's columns.
  const auto cover = [&](const auto& self, int64_t cell) -> void {
    const SpatialOrder::Cell own = rows_.cells[cell];
    if (own.end <= begin || own.begin >= end) return;
    if (own.is_leaf() || (own.begin >= begin && own.end <= end)) return void(cells[cell_count++] = cell);
    self(self, cell + 1), self(self, cell + own.to_second);
  };
  cover(cover, 0);
  WithGauge<T>(softmin_.job.metric, queries_.rows.features, [&](auto gauge) {
    const FloatMode mode(gauge.kDenormals);
    for (int64_t place = block.row; place < ordered; place += kLanes<T>) {
      const Anchors anchors{Load(&anchor_distances_[place]), Load(&anchor_biases_[place])};
      const unsigned used = (1u << std::min<int64_t>(kLanes<T>, ordered - place)) - 1;
      const auto feel = [&](const auto& self, int64_t cell) -> unsigned {
        const SpatialOrder::Cell own = rows_.cells[cell];
        const Vector<T> sum = gauge.ToBox(queries_.RowsFrom(place), rows_.Box(cell));
        const unsigned lanes = used & LanesThatFeel(gauge, anchors, sum, highest_biases_[cell]);
        if (lanes == 0) return 0;
        if (!own.is_leaf()) return self(self, cell + 1) | self(self, cell + own.to_second);
        for (int64_t i = std::max<int64_t>(own.begin, begin); i < std::min<int64_t>(own.end, end); ++i)
          is_felt[i - begin] = true;
        return lanes;
      };
      const unsigned nan_rows = used & LaneBits(anchors.distances == kInfinity<T>);
      feels_all |= nan_rows != 0;
      unsigned lanes = nan_rows;
      for (int64_t i = 0; i < cell_count; ++i) lanes |= feel(feel, cells[i]);
      for (; lanes != 0; lanes &= lanes - 1)
        storage[0][left.rows++] = queries_.IndexAt(place + __builtin_ctz(lanes));
    }
  });
  const int64_t last_stray =
      std::min<int64_t>(block.row + block.rows, queries_.size() + queries_.not_finite.size());
  for (int64_t place = std::max(block.row, queries_.size()); place < last_stray; ++place) {
    const int64_t query = queries_.not_finite[place - queries_.size()];
    if (KnownAnchor(query).first > -kInfinity<T>) storage[0][left.rows++] = query, feels_all = true;
  }
  for (int64_t place = begin;
       left.rows > 0 && place < std::min<int64_t>(end, rows_.size() + rows_.not_finite.size()); ++place) {
    storage[1][left.columns] =
        place < rows_.size() ? rows_.IndexAt(place) : rows_.not_finite[place - rows_.size()];
    left.columns += feels_all | is_felt[place - begin];
  }
  return left;
}

template <typename T>
void ForEachWeightyShare(const SoftminJob& softmin, const SoftminOperands<T>& operands, double cycles,
                         InputArrays dx, const std::function<void(const Share&)>& visit,
                         const EndStripe& end_stripe) {
  const Pairs& pairs = softmin.job.pairs;
  if (!SkippingPays(softmin, operands, kUnderflow<T>))
    return ForEachShare(pairs, cycles, dx, visit, end_stripe);
  Pairs one_entry = pairs;
  one_entry.batch = {};
  std::atomic<int64_t> stripes = 0;
  // Entries run serially, since they may add to the same rows.
  for (int64_t entry = 0; entry < pairs.batch.Count(); ++entry) {
    const Origin origin = pairs.batch.Locate(entry);
    const int64_t earlier = stripes;
    Skipping<T> skipping(softmin, operands, origin, kUnderflow<T>);
    skipping.OrderAnchors();
    const InputArrays own{{dx.first.As<T>() + origin.x1 * pairs.features, dx.first.dtype},
                          {dx.second.As<T>() + origin.x2 * pairs.features, dx.second.dtype}};
    const auto narrow = [&](Share share) {
      int64_t picks[2][kMaxBlock];
      share.block = skipping.Narrow(share.block, picks), share.stripe += earlier, share.start = origin;
      if (share.block.columns > 0) visit(share);
    };
    ForEachShare(one_entry, cycles, own, narrow,
                 [&](int64_t stripe) { ++stripes, end_stripe(earlier + stripe); });
  }
}

template class Skipping<float>;
template class Skipping<double>;
template bool SkippingPays(const SoftminJob&, const SoftminOperands<float>&, float);
template bool SkippingPays(const SoftminJob&, const SoftminOperands<double>&, double);
template void ForEachWeightyShare(const SoftminJob&, const SoftminOperands<float>&, double, InputArrays,
                                  const std::function<void(const Share&)>&, const EndStripe&);
template void ForEachWeightyShare(const SoftminJob&, const SoftminOperands<double>&, double, InputArrays,
                                  const std::function<void(const Share&)>&, const EndStripe&);

}  // namespace CDIST_TARGET
}  // namespace cdist
