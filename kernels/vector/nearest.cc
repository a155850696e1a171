// nearest: keeps the k smallest distances of each row, and lets each block go.
#include <mutex>

#include "kernels/vector/block.h"

namespace cdist {
namespace {

template <typename T>
struct Candidate {
  T distance;
  int64_t index;

  // Distances are not negative and have one NaN, so their bits sort them, with NaN last.
  bool operator<(const Candidate& other) const {
    const auto key = [](const Candidate& c) {
      return __uint128_t(BitCast<UnsignedOf<T>>(c.distance)) << 64 | uint64_t(c.index);
    };
    return key(*this) < key(other);
  }
};

// The k best candidates of one row, as a heap with the worst on top. Places start out worse than any
// candidate.
template <typename T>
class Best {
  using V = Vector<T>;
  using Key = Lane<Mask<V>>;  // A value's bits, which sort as Candidate does.
  using Limits = std::numeric_limits<T>;

 public:
  static constexpr Candidate<T> kVacant{Limits::quiet_NaN(), INT64_MAX};

  Best(Candidate<T>* heap, int64_t k) : heap_(heap), k_(k) {}

  bool Offer(Candidate<T> candidate) {
    const bool is_better = candidate < heap_[0];
    if (is_better) ReplaceTop(candidate, k_);
    return is_better;
  }

  // The values are distances, or with `needs_roots` their squares, and inf fills their last vector. Their
  // indices are above all those offered before, so a tie loses, and most rows need no closer look.
  void Offer(const T* values, int64_t count, const int64_t* indices, bool needs_roots) {
    V even = Splat(kInfinity<T>), odd = even;
    for (int64_t column = 0; column < count; column += 2 * kLanes<T>) {
      even = Min(Load(values + column), even);
      if (column + kLanes<T> < count) odd = Min(Load(values + column + kLanes<T>), odd);
    }
    Key bound = Bound(needs_roots);
    const auto lanes_below = [&](V x) { return LaneBits(Mask<V>(x) < bound); };
    if (lanes_below(Min(even, odd)) == 0) return;
    // The lanes' minima are different columns, so k of them rule out everything above them.
    if (__builtin_popcount(lanes_below(even) | lanes_below(odd) << kLanes<T>) > k_) {
      const T enough = Above(KthLowest(even, odd));
      if (enough < kInfinity<T>) bound = std::min(bound, BitCast<Key>(enough));
    }
    for (int64_t column = 0; column < count; column += kLanes<T>) {
      for (unsigned lanes = lanes_below(Load(values + column)); lanes != 0; lanes &= lanes - 1) {
        const int64_t place = column + __builtin_ctz(lanes);
        if (place >= count) return;
        const T value = values[place];
        const bool is_kept = Offer({needs_roots ? std::sqrt(value) : value, indices[place]});
        bound = std::min(bound, is_kept ? Bound(needs_roots) : BitCast<Key>(value));
      }
    }
  }

  // Best first. It is a heap no longer.
  void Sort() {
    for (int64_t size = k_ - 1; size > 0; --size) ReplaceTop(std::exchange(heap_[size], heap_[0]), size);
  }

 private:
  // Above every square that has the same root.
  static T Above(T square) { return square * (1 + 4 * Limits::epsilon()) + Limits::min(); }

  // What a value must be below to matter.
  Key Bound(bool needs_roots) const {
    const T worst = heap_[0].distance;
    if (heap_[0].index == kVacant.index) return std::numeric_limits<Key>::max();
    return BitCast<Key>(needs_roots && worst > 0 ? Above(worst * worst) : worst);
  }

  T KthLowest(V even, V odd) const {
    if (k_ == 1) return Lowest(Min(even, odd));
    T all[2 * kLanes<T>];
    Store(all, even), Store(all + kLanes<T>, odd);
    const auto with_k_at_or_below = [&](V x) {
      Mask<V> count = {};
      for (T value : all) count -= value <= x;
      return count >= Key(k_) ? x : Splat(kInfinity<T>);
    };
    return Lowest(Min(with_k_at_or_below(even), with_k_at_or_below(odd)));
  }

  void ReplaceTop(Candidate<T> candidate, int64_t size) {
    int64_t hole = 0;
    for (int64_t child = 1; child < size; child = 2 * hole + 1) {
      child += heap_[child] < heap_[std::min(child + 1, size - 1)];
      if (!(candidate < heap_[child])) break;
      heap_[hole] = heap_[child];
      hole = child;
    }
    heap_[hole] = candidate;
  }

  Candidate<T>* heap_;
  int64_t k_;
};

// A task takes a band of `height` queries. Where bands are too few for the threads, x2 is cut into shares
// too.
struct Plan {
  int64_t height, shares;
};

Plan PlanTasks(const Pairs& pairs) {
  constexpr int64_t kCandidatesInCache = 1 << 16, kRowUnit = 8;
  const int64_t k = pairs.columns, entries = pairs.batch.Count();
  const int64_t wanted_tasks = std::max(8 * (ThreadCount() - 1), 1);
  // Each share fills its heaps anew, which only pays if it is much longer than k.
  const int64_t most_shares = std::max<int64_t>(pairs.x2_rows / (kMaxBlock * (k + 1)), 1);
  const int64_t wanted_bands = CeilDiv(wanted_tasks, entries * most_shares);  // In each batch entry.
  const int64_t tallest = std::min(
      {kMaxBlock, RoundUp(CeilDiv(pairs.rows, wanted_bands), kRowUnit), CeilDiv(kCandidatesInCache, k)});
  const int64_t height = EvenPart(pairs.rows, tallest, kRowUnit);
  return {height, std::min(CeilDiv(wanted_tasks, entries * CeilDiv(pairs.rows, height)), most_shares)};
}

template <typename T>
class Search {
  using Heaps = std::vector<Candidate<T>>;

 public:
  Search(const Distances& job, const uint8_t* mask, int64_t mask_step, int64_t* picks)
      : job_(job), pairs_(job.pairs), k_(pairs_.columns), mask_(mask), mask_step_(mask_step), picks_(picks) {}

  void Run() const {
    const Plan plan = PlanTasks(pairs_);
    const int64_t height = plan.height, shares = plan.shares, share = CeilDiv(pairs_.x2_rows, shares);
    const int64_t down = CeilDiv(pairs_.rows, height), bands = pairs_.batch.Count() * down;

    struct Merged {
      std::mutex mutex;
      Heaps heaps;
      int64_t shares = 0;
    };
    std::vector<Merged> merged(shares > 1 ? bands : 0);
    const double cycles = job_.metric.Cycles(pairs_.features) * (height + 8) * share + 50.0 * height * k_;
    ParallelFor(bands * shares, cycles, [&](int64_t begin, int64_t end) {
      Heaps heaps;
      for (int64_t task = begin; task < end; ++task) {
        const int64_t band = task / shares, row = band % down * height, column = task % shares * share;
        const Block block{pairs_.batch.Locate(band / down), row, std::min(height, pairs_.rows - row), 0, k_};
        Scan(block, column, std::min(column + share, pairs_.x2_rows), heaps);
        if (shares == 1) {
          Write(block, heaps);
          continue;
        }
        // Candidates are totally ordered, so the order of merging leaves no trace.
        Merged& all = merged[band];
        const std::lock_guard lock(all.mutex);
        all.heaps.resize(heaps.size(), Best<T>::kVacant);
        for (size_t i = 0; i < heaps.size(); ++i) RowOf(all.heaps, i / k_).Offer(heaps[i]);
        if (++all.shares == shares) Write(block, all.heaps);
      }
    });
  }

 private:
  Best<T> RowOf(Heaps& heaps, int64_t row) const { return {&heaps[row * k_], k_}; }

  // Fills the heaps of the block's rows from rows [next, end) of x2.
  void Scan(const Block& block, int64_t next, int64_t end, Heaps& heaps) const {
    heaps.assign(block.rows * k_, Best<T>::kVacant);
    const Rows first = pairs_.FirstRows(job_.x1, block);
    const Matrix<T> values = Scratch<BlockBuffer<T>>().matrix();
    bool needs_roots = job_.metric.p == 2 && !job_.metric.squared;
    const uint8_t* mask = mask_ + block.origin.mask;
    int64_t indices[kMaxBlock];
    while (next < end) {
      int64_t count = 0;
      for (; next < end && count < kMaxBlock; ++next) {
        indices[count] = next;
        count += mask[next * mask_step_] != 0;
      }
      if (count == 0) return;
      const bool has_gaps = indices[count - 1] - indices[0] >= count;
      const Rows second = has_gaps ? Rows{job_.x2, pairs_.features, block.origin.x2, count, indices}
                                   : Rows{job_.x2, pairs_.features, block.origin.x2 + indices[0], count};
      needs_roots = needs_roots && MeasureBeforeRoots(first, second, known_, values);
      if (!needs_roots) MeasureBlock(job_.metric, first, second, values, known_);
      for (int64_t row = 0; row < block.rows; ++row) Store(values[row] + count, Splat(kInfinity<T>));
      for (int64_t row = 0; row < block.rows; ++row) {
        RowOf(heaps, row).Offer(values[row], count, indices, needs_roots);
      }
    }
  }

  void Write(const Block& block, Heaps& heaps) const {
    for (int64_t row = 0; row < block.rows; ++row) RowOf(heaps, row).Sort();
    const int64_t offset = pairs_.RunOf(block, 0).offset, size = heaps.size();
    T distances[kMaxBlock];
    for (int64_t first = 0; first < size; first += kMaxBlock) {
      const int64_t count = std::min(kMaxBlock, size - first);
      for (int64_t i = 0; i < count; ++i) {
        const Candidate<T> found = heaps[first + i];
        const bool is_vacant = found.index == Best<T>::kVacant.index;
        distances[i] = is_vacant ? kInfinity<T> : found.distance;
        picks_[offset + first + i] = is_vacant ? -1 : found.index;
      }
      WriteFloats(distances, count, job_.y, offset + first);
    }
  }

  const Distances& job_;
  const Pairs& pairs_;
  const int64_t k_;
  const uint8_t* const mask_;
  const int64_t mask_step_;
  int64_t* const picks_;
  const KnownLengths<T> known_{job_};
};

}  // namespace

template <>
void FindNearest<kTarget>(const Distances& job, const uint8_t* mask, int64_t mask_step, int64_t* picks) {
  job.InDouble() ? Search<double>(job, mask, mask_step, picks).Run()
                 : Search<float>(job, mask, mask_step, picks).Run();
}

}  // namespace cdist
