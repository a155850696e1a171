// The loop that every row reduction shares. It plans the tasks, applies the filter, and measures and discards
// one block at a time, so the P x R matrix never exists.
//
//              x2: split 0          split 1
//            +------+------+    +------+------+
//   a band   |block |block |    |block |block |     each task:  Start, then Push for each row of each block
//   of x1    +------+------+    +------+------+
//                 State     <-Merge-  State         then Write
//
// A reduction is one struct that derives from ReductionDefaults and adds:
// - State: what a band of queries has accumulated so far;
// - Start(band, state), Push(row, incoming, state), Merge(later, state) and Write(band, state).
#pragma once

#include <vector>

#include "kernels/metrics/block.h"
#include "kernels/metrics/unit_rows.h"
#include "kernels/pairs/masking.h"

namespace cdist::CDIST_TARGET {

// The queries that one task serves, all of one batch entry.
struct Band {
  Origin origin;
  Rows queries;

  int64_t RowInEntry(int64_t query) const { return queries.Index(query) - origin.x1; }

  // Writes one value for each query.
  void WriteResults(const double* values, Array y) const {
    const int64_t run = queries.picks == nullptr ? queries.count : 1;
    for (int64_t query = 0; query < queries.count; query += run)
      WriteFloats(values + query, run, y, origin.y + RowInEntry(query));
  }
};

// The distance of a pair that the filter drops: a NaN whose bits are above those of any distance.
template <typename T>
CDIST_INLINE T LeftOut() {
  return BitCast<T>(std::numeric_limits<UnsignedOf<T>>::max() >> 1);
}

// One query's distances to some rows of x2.
template <typename T>
struct Incoming {
  T* values;  // Dropped pairs, and the last vector's padding, are LeftOut. Push may overwrite them.
  const int64_t* indices;
  int64_t count;
  bool are_squares;
  bool are_in_order;  // The indices ascend, and exceed all that were pushed for this query before.
};

struct ReductionDefaults {
  // The size of one query's state, which sets the sizes of bands and splits.
  int64_t ValuesPerRow() const { return 1; }

  // Set if the result depends on where x2 is split. The splits then follow the shapes, not the thread count.
  static constexpr bool kNeedsFixedSplits = false;

  // Whether Push accepts squared Euclidean distances, which saves the roots.
  bool TakesSquares() const { return false; }

  // May drop rows of x2 that cannot matter to the band, before they are measured. Returns how many remain.
  template <typename State>
  int64_t Prune(const Band&, int64_t* /*indices*/, int64_t count, State&) const {
    return count;
  }

  // Called before a block's rows are pushed, with its distances as measured, before any mask.
  template <typename T, typename State>
  void Prepare(const Band&, const int64_t* /*indices*/, int64_t /*count*/, Matrix<T>, State&) const {}
};

// The pairs that a reduction visits: all of a job's, or some of one batch entry's.
struct Scope {
  Batch batch;
  Origin origin;
  int64_t rows, x2_rows;
  const int64_t* chosen = nullptr;  // The `rows` queries, ascending. Null means the first `rows`.

  static Scope Whole(const Pairs& pairs) { return {pairs.batch, {}, pairs.rows, pairs.x2_rows}; }
};

// Measures a block, and returns whether it holds squares, which it may only if `wants_squares`.
template <typename T>
bool MeasureToPush(Metric metric, const Rows& first, const Rows& second, const KnownLengths<T>& known,
                   bool wants_squares, Matrix<T> values) {
  const bool are_squares = wants_squares && IsEuclidean(metric) && !metric.squared &&
                           Euclidean::MeasureBeforeRoots(first, second, known, values);
  if (!are_squares) MeasureBlock(metric, first, second, values, known);
  for (int64_t row = 0; row < first.count; ++row) Store(values[row] + second.count, Splat(LeftOut<T>()));
  return are_squares;
}

// These rows of x2 as the kernels measure them: normalised into `storage`, if the job has left that undone.
template <typename T>
Rows UnitsOfX2(const DistanceJob& job, const Rows& rows, std::vector<T>& storage) {
  if (!job.normalises_x2) return rows;
  storage.resize(std::max<size_t>(storage.size(), rows.count * rows.features));
  const Array units{storage.data(), kDTypeOf<T>};
  Normalise<kTarget>(rows, units);
  return {units, rows.features, 0, rows.count};
}

namespace reduce {

// A task takes a band of `height` queries. If there are too few bands for the threads, x2 is split too.
struct Plan {
  int64_t height, splits;
};

inline Plan PlanTasks(const Scope& scope, int64_t values_per_row, double pair_cycles, bool fixes_splits) {
  const int64_t threads = ThreadCount(), entries = scope.batch.Count(),
                wanted_tasks = std::max<int64_t>(8 * (threads - 1), 1);
  // Each split fills a fresh state, which only pays if measuring the split costs much more than that.
  const double weight = fixes_splits ? 1 : std::max(pair_cycles / 20, 1.0);
  int64_t most_splits = std::max<int64_t>(
      std::min<int64_t>(weight * scope.x2_rows / (values_per_row + 1), scope.x2_rows) / kMaxBlock, 1);
  if (fixes_splits)
    most_splits = std::min(most_splits, CeilDiv(kFixedTasks, entries * CeilDiv(scope.rows, kColumnUnit)));
  if (!fixes_splits && most_splits > threads) most_splits -= most_splits % threads;
  // Each band packs x2 again, so bands are made thin only if threads would otherwise have very few tasks.
  const int64_t splits = entries * most_splits;
  const int64_t wanted_bands = std::max(CeilDiv(std::min<int64_t>(wanted_tasks, 2 * threads), splits),
                                        std::min(CeilDiv(wanted_tasks, splits), scope.rows / 64));
  const int64_t tallest = std::min({kMaxBlock, RoundUp(CeilDiv(scope.rows, wanted_bands), kRowUnit),
                                    CeilDiv(kBandValues, values_per_row)});
  const int64_t height = EvenSize(scope.rows, tallest, kRowUnit);
  const int64_t wanted_splits = CeilDiv(wanted_tasks, entries * CeilDiv(scope.rows, height));
  return {height, fixes_splits ? most_splits : std::min(wanted_splits, most_splits)};
}

// Starts a band's state, and then measures, masks and pushes blocks of x2.
template <typename T, typename Reduction>
class BlockPusher {
 public:
  BlockPusher(const DistanceJob& job, const Filter& filter, const KnownLengths<T>& known, const Band& band,
              const Reduction& reduction, typename Reduction::State& state)
      : job_(job), filter_(filter), known_(known), band_(band), reduction_(reduction), state_(state) {
    reduction.Start(band, state);
  }

  // The indices must ascend, and exceed those of earlier calls.
  void Push(const int64_t* indices, int64_t count) {
    const Rows& first = band_.queries;
    const Matrix<T> values = Scratch<BlockBuffer<T>>().matrix();
    const RowMask query_mask = filter_.Queries(band_.origin);
    Rows second = RowsAt(job_.x2, first.features, band_.origin.x2, indices, count);
    const bool are_consecutive = second.picks == nullptr;
    second = UnitsOfX2(job_, second, units_);
    are_squares_ = MeasureToPush(job_.metric, first, second, known_, are_squares_, values);
    reduction_.Prepare(band_, indices, count, values, state_);
    for (int64_t row = 0; row < first.count; ++row) {
      if (filter_.IsPerPair()) {
        const auto flags = [&](int64_t query) {
          return filter_.PairsOf(band_.origin, band_.RowInEntry(query));
        };
        PrefetchFlags(flags(std::min(row + kRowUnit, first.count - 1)) + indices[0], count);
        ApplyFlags(flags(row), indices, count, are_consecutive, LeftOut<T>(), values[row]);
      }
      const int64_t own = band_.RowInEntry(row);
      if (!query_mask.Keeps(own)) continue;
      if (filter_.excludes_self && own >= indices[0] && own <= indices[count - 1]) {
        const int64_t place = PlaceOf(own, indices, count);
        if (indices[place] == own) values[row][place] = LeftOut<T>();
      }
      reduction_.Push(row, {values[row], indices, count, are_squares_, /*are_in_order=*/true}, state_);
    }
  }

 private:
  // The place of the last element <= `index`. The binary search is branchless, since it is unpredictable.
  static int64_t PlaceOf(int64_t index, const int64_t* indices, int64_t count) {
    int64_t place = 0;
    for (; count > 1; count -= count / 2) place += (indices[place + count / 2] <= index) * (count / 2);
    return place;
  }

  const DistanceJob& job_;
  const Filter& filter_;
  const KnownLengths<T>& known_;
  const Band& band_;
  const Reduction& reduction_;
  typename Reduction::State& state_;
  bool are_squares_ = reduction_.TakesSquares();
  std::vector<T> units_;
};

// Pushes rows [next, end) of x2 to the queries of a band.
template <typename T, typename Reduction>
void PushRange(const DistanceJob& job, const Filter& filter, const KnownLengths<T>& known, const Band& band,
               int64_t next, int64_t end, const Reduction& reduction, typename Reduction::State& state) {
  BlockPusher<T, Reduction> pusher(job, filter, known, band, reduction, state);
  const RowMask x2_mask = filter.X2Rows(band.origin);
  int64_t indices[kMaxBlock];
  while (next < end) {
    int64_t count = 0;
    while (next < end && count < kLanes<T> / 2) {
      const int64_t kept = count;
      for (; next < end && count < kMaxBlock; ++next) {
        indices[count] = next;
        count += x2_mask.Keeps(next);
      }
      if (count > kept) count = kept + reduction.Prune(band, indices + kept, count - kept, state);
    }
    if (count > 0) pusher.Push(indices, count);
  }
}

}  // namespace reduce

template <typename T, typename Reduction>
void ReduceRows(const DistanceJob& job, const Filter& filter, const Reduction& reduction, const Scope& scope,
                const KnownLengths<T>& known) {
  using State = typename Reduction::State;
  const reduce::Plan plan =
      reduce::PlanTasks(scope, reduction.ValuesPerRow(), CyclesPerPair(job), Reduction::kNeedsFixedSplits);
  const int64_t height = plan.height, splits = plan.splits, width = CeilDiv(scope.x2_rows, splits);
  const int64_t down = CeilDiv(scope.rows, height), bands = scope.batch.Count() * down;
  const auto band_at = [&](int64_t index) {
    const Origin origin = scope.origin.Plus(scope.batch.Locate(index / down));
    const int64_t row = index % down * height, count = std::min(height, scope.rows - row);
    const int64_t features = job.pairs.features;
    return Band{origin, scope.chosen != nullptr
                            ? RowsAt(job.x1, features, origin.x1, scope.chosen + row, count)
                            : Rows{job.x1, features, origin.x1 + row, count}};
  };

  std::vector<State> partials(splits > 1 ? bands * splits : 0);
  const double state_cycles = 50.0 * height * reduction.ValuesPerRow();
  const double cycles = CyclesPerPair(job) * (height + kRowUnit) * width + state_cycles;
  ParallelFor(bands * splits, cycles, [&](int64_t begin, int64_t end) {
    State whole;
    for (int64_t task = begin; task < end; ++task) {
      const Band band = band_at(task / splits);
      const int64_t first = task % splits * width, last = std::min(first + width, scope.x2_rows);
      reduce::PushRange(job, filter, known, band, first, last, reduction,
                        splits > 1 ? partials[task] : whole);
      if (splits == 1) reduction.Write(band, whole);
    }
  });
  ParallelFor(partials.size() / splits, state_cycles * splits, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      State* states = &partials[band * splits];
      for (int64_t later = 1; later < splits; ++later) reduction.Merge(states[later], states[0]);
      reduction.Write(band_at(band), states[0]);
    }
  });
}

// Reduces these ascending queries of one batch entry over the first `x2_rows` rows.
template <typename T, typename Reduction>
void ReduceChosen(const DistanceJob& job, const Filter& filter, const Reduction& reduction, Origin origin,
                  const std::vector<int64_t>& queries, int64_t x2_rows) {
  if (queries.empty()) return;
  ReduceRows<T>(job, filter, reduction, {{}, origin, int64_t(queries.size()), x2_rows, queries.data()}, {});
}

template <typename T, typename Reduction>
void ReduceRows(const DistanceJob& job, const Filter& filter, const Reduction& reduction) {
  ReduceRows(job, filter, reduction, Scope::Whole(job.pairs), KnownLengths<T>(job));
}

}  // namespace cdist::CDIST_TARGET
