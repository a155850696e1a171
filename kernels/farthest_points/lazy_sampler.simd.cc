// Farthest-point sampling by lazy greedy evaluation. A row's distance only falls, so a stale one is an upper
// bound, and only rows that could be picked next are refreshed. Each then meets many picks at once, at a
// matrix product's speed. A row that falls below the final pick's distance is never refreshed again.
#include "kernels/farthest_points/samplers.h"

namespace cdist::CDIST_TARGET {
namespace {

template <typename T>
class LazySampler {
  struct Row : FarRow<T> {
    int64_t seen;  // How many picks `distance` accounts for. Later picks can only lower it.
  };

 public:
  LazySampler(Metric metric, const Rows& rows, Picks& picks)
      : metric_(metric),
        rows_(rows),
        picks_(picks),
        known_(NeedsLengths() ? KnownLengths<T>(rows) : KnownLengths<T>()) {
    known_.first = known_.second;
  }

  void Run(RowMask mask) {
    std::vector<Row> left;
    left.reserve(rows_.count);
    for (int64_t row = 0; row < rows_.count; ++row) {
      if (row == picks_.last() || !mask.Keeps(row) || !AreFinite<T>(rows_.Slice(row, 1))) continue;
      left.push_back({{kInfinity<T>, row}, 0});
    }
    PickBefore({0, -1}, left.data(), left.data() + left.size());
  }

 private:
  static constexpr int64_t kFewRows = 32;

  bool NeedsLengths() const { return IsEuclidean(metric_) && rows_.features >= kMinProductFeatures; }

  // Picks among these rows while one of them ranks before `rival`, the best bound of all other rows.
  void PickBefore(const FarRow<T> rival, Row* begin, Row* end) {
    const auto is_before = [](const Row& one, const Row& other) { return one.IsBefore(other); };
    while (!picks_.is_full()) {
      end = std::partition(begin, end, [&](const Row& row) { return row.IsBefore(rival); });
      if (begin == end) return;
      if (end - begin > kFewRows) {
        Row* const middle = begin + std::max<int64_t>((end - begin) / 4, kFewRows);
        std::nth_element(begin, middle, end, is_before);
        Refresh(begin, middle);
        PickBefore(*middle, begin, middle);
        continue;
      }
      Refresh(begin, end);
      Row* const best = std::min_element(begin, end, is_before);
      if (best->IsBefore(rival)) picks_.Add(best->index), best->distance = 0;
    }
  }

  void Refresh(Row* begin, Row* end) const {
    constexpr int64_t kWidth = 64;
    end = std::partition(begin, end, [&](const Row& row) { return row.seen < picks_.count; });
    if (begin == end) return;
    std::sort(begin, end, [](const Row& one, const Row& other) { return one.seen < other.seen; });
    const int64_t size = end - begin, unseen = picks_.count - begin[size / 2].seen;
    const double cycles = kWidth * (unseen + kRowUnit) * (rows_.features + 8) * 0.1;
    ParallelFor(CeilDiv(size, kWidth), cycles, [&](int64_t first, int64_t last) {
      for (int64_t i = first * kWidth; i < last * kWidth; i += kWidth)
        RefreshBlock(begin + i, std::min(kWidth, size - i));
    });
  }

  // The rows are sorted by `seen`.
  void RefreshBlock(Row* rows, int64_t count) const {
    const Matrix<T> values = Scratch<BlockBuffer<T>>().matrix();
    int64_t indices[kMaxBlock];
    T least[kMaxBlock] = {};
    for (int64_t i = 0; i < count; ++i) indices[i] = rows[i].index, least[i] = rows[i].distance;
    for (int64_t next = rows[0].seen; next < picks_.count; next += kMaxBlock) {
      const Rows first{rows_.x, rows_.features, rows_.first, std::min(kMaxBlock, picks_.count - next),
                       picks_.indices + next};
      MeasureBlock(metric_, first, {rows_.x, rows_.features, rows_.first, count, indices}, values, known_);
      for (int64_t pick = 0; pick < first.count; ++pick) {
        for (int64_t i = 0; i < count; i += kLanes<T>)
          Store(least + i, Min(Load(values[pick] + i), Load(least + i)));
      }
    }
    for (int64_t i = 0; i < count; ++i) rows[i].distance = least[i], rows[i].seen = picks_.count;
  }

  const Metric metric_;
  const Rows rows_;
  Picks& picks_;
  KnownLengths<T> known_;
};

}  // namespace

template <typename T>
void SampleLazily(Metric metric, const Rows& rows, RowMask mask, Picks& picks) {
  LazySampler<T>(metric, rows, picks).Run(mask);
}

template void SampleLazily<float>(Metric, const Rows&, RowMask, Picks&);
template void SampleLazily<double>(Metric, const Rows&, RowMask, Picks&);

}  // namespace cdist::CDIST_TARGET
