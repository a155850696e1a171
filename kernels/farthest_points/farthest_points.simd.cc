// farthest_points: chooses a sampler, and appends the rows that distance cannot rank.
#include "kernels/farthest_points/farthest_points.h"

#include "kernels/farthest_points/samplers.h"
#include "kernels/kdtree/box_distance.h"
#include "kernels/runtime/cost_model.h"

namespace cdist {
namespace {

template <typename T>
void SampleEntry(const Sampling& sampling, Origin origin, int64_t* indices) {
  const Metric metric = sampling.job.metric;
  const Rows rows = sampling.job.X2Rows(origin);
  const RowMask mask = sampling.filter.X2Rows(origin);
  const auto first_that = [&](auto suits) {
    int64_t row = 0;
    while (row < rows.count && !(mask.Keeps(row) && suits(row))) ++row;
    return row;
  };
  const auto is_finite = [&](int64_t row) { return AreFinite<T>(rows.Slice(row, 1)); };
  std::fill_n(indices, sampling.k, -1);
  int64_t start = sampling.starts[origin.sides[kScalar]], count = 0;
  if (!mask.Keeps(start)) start = first_that([](int64_t) { return true; });
  if (start == rows.count) return;
  if (!is_finite(start)) indices[count++] = start, start = first_that(is_finite);

  if (start < rows.count && count < sampling.k) {
    Picks picks{indices + count, 0, sampling.k - count};
    picks.Add(start);
    const bool takes_tree = HasBoxNorm(metric) && TreePaysForSampling(rows.count, rows.features);
    if (!picks.is_full()) (takes_tree ? SampleByKdTree<T> : SampleLazily<T>)(metric, rows, mask, picks);
    count += picks.count;
  }
  if (count == sampling.k) return;
  std::vector<bool> is_picked(rows.count);
  for (int64_t i = 0; i < count; ++i) is_picked[indices[i]] = true;
  for (const bool wants_finite : {true, false}) {  // First duplicates of picks, then rows with inf or NaN.
    for (int64_t row = 0; row < rows.count && count < sampling.k; ++row) {
      if (mask.Keeps(row) && !is_picked[row] && is_finite(row) == wants_finite) indices[count++] = row;
    }
  }
}

}  // namespace

template <>
void SampleFarthest<kTarget>(const Sampling& sampling, int64_t* picks) {
  const Pairs& pairs = sampling.job.pairs;
  const auto sample = sampling.job.InDouble() ? SampleEntry<double> : SampleEntry<float>;
  const auto sample_entry = [&](int64_t entry) {
    sample(sampling, pairs.batch.Locate(entry), picks + entry * sampling.k);
  };
  // Each pick depends on the one before, so every batch entry goes to one thread, however large.
  ParallelFor(pairs.batch.Count(), 20.0 * pairs.rows * (pairs.features + 1), [&](int64_t begin, int64_t end) {
    for (int64_t entry = begin; entry < end; ++entry) sample_entry(entry);
  });
}

}  // namespace cdist
