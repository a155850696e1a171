// The loop that every row reduction shares. It plans the tasks, applies the mask, measures each block and
// lets it go, so the P x R matrix never exists.
//
//              x2: span 0           span 1
//            +------+------+    +------+------+
//   a band   |block |block |    |block |block |     each task:  Start, then Offer for each row of each block
//   of x1    +------+------+    +------+------+
//                 State     <-Merge-  State         then Write
//
// A reduction is one struct, with:
// - State: what a band of queries has gathered so far;
// - ValuesPerRow(): how much of that each query takes, which sizes the bands and the spans;
// - kTakesSquares: whether Offer can do without the roots of Euclidean distances;
// - Start(rows, state), Offer(row, offered, state), Merge(later, state) and Write(band, state).
#pragma once

#include <vector>

#include "kernels/vector/block.h"

namespace cdist {
inline namespace CDIST_TARGET {

// One query's distances to some rows of x2, whose indices are above all those offered to that state before.
template <typename T>
struct Offered {
  const T* values;  // Inf fills their last vector.
  const int64_t* indices;
  int64_t count;
  bool are_squares;
};

namespace reduce {

// A task takes a band of `height` queries. Where bands are too few for the threads, x2 is cut into spans
// too.
struct Plan {
  int64_t height, spans;
};

inline Plan PlanTasks(const Pairs& pairs, int64_t values_per_row) {
  const int64_t entries = pairs.batch.Count(), wanted_tasks = std::max(8 * (ThreadCount() - 1), 1);
  // Each span fills its state anew, which only pays if it is much longer than that.
  const int64_t most_spans = std::max<int64_t>(pairs.x2_rows / (kMaxBlock * (values_per_row + 1)), 1);
  const int64_t wanted_bands = CeilDiv(wanted_tasks, entries * most_spans);  // In each batch entry.
  const int64_t tallest = std::min({kMaxBlock, RoundUp(CeilDiv(pairs.rows, wanted_bands), kRowUnit),
                                    CeilDiv(kBandValues, values_per_row)});
  const int64_t height = EvenPart(pairs.rows, tallest, kRowUnit);
  return {height, std::min(CeilDiv(wanted_tasks, entries * CeilDiv(pairs.rows, height)), most_spans)};
}

// Offers rows [next, end) of x2 to the queries of a band.
template <typename T, typename Reduction>
void Scan(const Distances& job, RowMask mask, const KnownLengths<T>& known, const Block& band, int64_t next,
          int64_t end, const Reduction& reduction, typename Reduction::State& state) {
  const Rows first = job.pairs.FirstRows(job.x1, band);
  const Matrix<T> values = Scratch<BlockBuffer<T>>().matrix();
  const uint8_t* is_admitted = mask.data + band.origin.mask;
  bool are_squares = Reduction::kTakesSquares && IsEuclidean(job.metric) && !job.metric.squared;
  int64_t indices[kMaxBlock];
  reduction.Start(band.rows, state);
  while (next < end) {
    int64_t count = 0;
    for (; next < end && count < kMaxBlock; ++next) {
      indices[count] = next;
      count += is_admitted[next * mask.step] != 0;
    }
    if (count == 0) return;
    const bool has_gaps = indices[count - 1] - indices[0] >= count;
    const Rows second = has_gaps ? Rows{job.x2, first.features, band.origin.x2, count, indices}
                                 : Rows{job.x2, first.features, band.origin.x2 + indices[0], count};
    are_squares = are_squares && Euclidean::MeasureBeforeRoots(first, second, known, values);
    if (!are_squares) MeasureBlock(job.metric, first, second, values, known);
    for (int64_t row = 0; row < band.rows; ++row) Store(values[row] + count, Splat(kInfinity<T>));
    for (int64_t row = 0; row < band.rows; ++row) {
      reduction.Offer(row, {values[row], indices, count, are_squares}, state);
    }
  }
}

}  // namespace reduce

template <typename T, typename Reduction>
void ReduceRows(const Distances& job, RowMask mask, const Reduction& reduction) {
  using State = typename Reduction::State;
  const Pairs& pairs = job.pairs;
  const reduce::Plan plan = reduce::PlanTasks(pairs, reduction.ValuesPerRow());
  const int64_t height = plan.height, spans = plan.spans, span = CeilDiv(pairs.x2_rows, spans);
  const int64_t down = CeilDiv(pairs.rows, height), bands = pairs.batch.Count() * down;
  const auto band_at = [&](int64_t index) {
    const int64_t row = index % down * height;
    return Block{pairs.batch.Locate(index / down), row, std::min(height, pairs.rows - row), 0, pairs.columns};
  };

  const KnownLengths<T> known(job);
  std::vector<State> parts(spans > 1 ? bands * spans : 0);
  const double state_cycles = 50.0 * height * reduction.ValuesPerRow();
  const double cycles = CyclesPerPair(job) * (height + kRowUnit) * span + state_cycles;
  ParallelFor(bands * spans, cycles, [&](int64_t begin, int64_t end) {
    State whole;
    for (int64_t task = begin; task < end; ++task) {
      const Block band = band_at(task / spans);
      const int64_t first = task % spans * span, last = std::min(first + span, pairs.x2_rows);
      reduce::Scan(job, mask, known, band, first, last, reduction, spans > 1 ? parts[task] : whole);
      if (spans == 1) reduction.Write(band, whole);
    }
  });
  ParallelFor(parts.size() / spans, state_cycles * spans, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      State* states = &parts[band * spans];
      for (int64_t later = 1; later < spans; ++later) reduction.Merge(states[later], states[0]);
      reduction.Write(band_at(band), states[0]);
    }
  });
}

}  // namespace CDIST_TARGET
}  // namespace cdist
