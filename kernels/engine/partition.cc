#include "kernels/engine/partition.h"

#include <cstdlib>
#include <tuple>

#include "kernels/runtime/pool.h"

namespace cdist {
namespace {

constexpr double kWorthATask = 200'000;

// One input's blocks: each of the batch entries that only this input has, cut into ranges of `size` rows.
struct InputBlocks {
  Batch batch;
  int64_t length, size;

  int64_t Ranges() const { return CeilDiv(length, size); }
  int64_t Count() const { return batch.Count() * Ranges(); }
  Origin Entry(int64_t index) const { return batch.Locate(index / Ranges()); }
  int64_t Start(int64_t index) const { return index % Ranges() * size; }
};

// Returns a power of two, to divide evenly among threads. `other_rows` counts one group's copied rows.
int64_t CountCopies(const Pairs& pairs, double cycles, int64_t groups, int64_t other_rows) {
  const int64_t pairs_per_row = pairs.Count() / (groups * other_rows);
  const int64_t copy_size = groups * other_rows * std::max<int64_t>(pairs.features, 1);
  // The copies may take kSpareElements, or half the size of the stored distances, or else three gradients.
  const int64_t spare = pairs.layout == Layout::kReduced ? 3 * copy_size + kSpareElements : pairs.Count() / 2;
  const int64_t limit = std::min({
      kMaxPartitions / groups,
      int64_t(std::min(cycles * pairs.Count() / groups / kWorthATask, double(kMaxPartitions))),
      // A copy must receive many additions to repay summing it. The first few copies need fewer.
      std::max(pairs_per_row / 256, std::min<int64_t>(pairs_per_row / 32, 4)),
      1 + std::max(spare, kSpareElements) / copy_size,
  });
  int64_t copies = 1;
  while (2 * copies <= limit) copies *= 2;
  return copies;
}

// Sums in double, so that the number of copies does not show in the error.
template <typename T>
void AddCopies(const T* copies, int64_t count, int64_t size, T* total) {
  constexpr int64_t kGroup = 256;
  ParallelFor(CeilDiv(size, kGroup), kGroup * count, [=](int64_t begin, int64_t end) {
    for (int64_t first = begin * kGroup; first < std::min(end * kGroup, size); first += kGroup) {
      const auto add_up = [=](auto length) {
        double sums[kGroup];
        for (int64_t i = 0; i < length; ++i) sums[i] = total[first + i];
        for (int64_t copy = 0; copy < count; ++copy) {
          for (int64_t i = 0; i < length; ++i) sums[i] += copies[copy * size + first + i];
        }
        for (int64_t i = 0; i < length; ++i) total[first + i] = sums[i];
      };
      // The compiler only vectorises a fixed length.
      first + kGroup <= size ? add_up(std::integral_constant<int64_t, kGroup>()) : add_up(size - first);
    }
  });
}

// Zeros whose pages take no memory until they are written. For size 0 there is only a null pointer.
template <typename T>
class LazyZeros {
 public:
  explicit LazyZeros(int64_t size)
      : data_(size > 0 ? static_cast<T*>(std::calloc(size, sizeof(T))) : nullptr) {
    if (size > 0 && data_ == nullptr) throw std::bad_alloc();
  }
  ~LazyZeros() { std::free(data_); }
  LazyZeros(const LazyZeros&) = delete;

  T* From(int64_t offset) const { return data_ == nullptr ? nullptr : data_ + offset; }

 private:
  T* const data_;
};

// The blocks, by group and partition. Batch entries in different groups have no row in common.
class Partitions {
 public:
  Partitions(const Pairs& pairs, double cycles, int64_t band)
      : pairs_(pairs),
        groups_(pairs.batch.Varying(true, true)),
        first_{pairs.batch.Varying(true, false), pairs.rows, pairs.layout == Layout::kPicked ? 1 : kMaxBlock},
        second_{pairs.batch.Varying(false, true), pairs.columns, kMaxTaskColumns},
        has_bands_(band > 0) {
    if (has_bands_) first_.size = band;
    const int64_t first_rows = first_.batch.Count() * pairs.rows;
    const int64_t second_rows = second_.batch.Count() * pairs.x2_rows;
    // Under vmap, entries may differ in a side operand alone. Then x1 is partitioned, and x2 is copied.
    const Batch repeats = pairs.batch.Varying(false, false);
    repeats_ = repeats.Count();
    // x2's blocks are shorter, so give more partitions. But stored distances are slow to read down columns.
    cuts_first_ =
        pairs.layout == Layout::kPicked || has_bands_ || repeats_ > 1 ||
        first_rows >= second_rows * (pairs.layout == Layout::kReduced ? kMaxBlock / kMaxTaskColumns : 1);
    owned_rows_ = cuts_first_ ? first_rows : second_rows;
    copied_rows_ = cuts_first_ ? second_rows : first_rows;
    for (const Batch::Axis& axis : repeats.axes) second_.batch.axes.push_back(axis);
    copies_ = count_ = CountCopies(pairs, cycles, groups(), copied_rows_);

    // Partitions share copies only while their blocks stay full, and each round has work to repay its wait.
    auto [cut, other] = cuts_first_ ? std::tie(first_, second_) : std::tie(second_, first_);
    const bool may_share = pairs.layout != Layout::kPicked && !has_bands_ && repeats_ == 1;
    const auto fits = [&, ranges = cut.Count(), others = other.Count()](int64_t count) {
      const int64_t rounds = count / copies_;
      return count * groups() <= kMaxPartitions && count <= ranges && 4 * rounds <= others &&
             cycles * pairs.Count() >= 10 * kWorthATask * groups() * count * rounds;
    };
    while (may_share && fits(2 * count_)) count_ *= 2;

    // Every partition gets the same number of ranges.
    const int64_t ranges = RoundUp(cut.Ranges(), CeilDiv(count_, cut.batch.Count()));
    cut.size = std::min(cut.size, RoundUp(CeilDiv(cut.length, ranges), 4));
    other.size = EvenSize(other.length, other.size, 4);
  }

  int64_t groups() const { return groups_.Count(); }
  int64_t count() const { return count_; }             // Partitions in each group.
  int64_t copies() const { return copies_; }           // Counts the gradient itself.
  int64_t rounds() const { return count_ / copies_; }  // Also how many partitions share a copy.

  // The gradient that every partition adds to, through a private copy, and its size.
  Array& Copied(InputArrays& dx) const { return cuts_first_ ? dx.second : dx.first; }
  int64_t CopySize() const { return groups() * copied_rows_ * pairs_.features; }

  // The gradient whose rows are divided between the partitions, and its size.
  Array& Owned(InputArrays& dx) const { return cuts_first_ ? dx.first : dx.second; }
  int64_t OwnedSize() const { return groups() * owned_rows_ * pairs_.features; }

  // The most blocks that add to one element.
  int64_t AdditionsToOwned() const { return (cuts_first_ ? second_ : first_).Count(); }
  int64_t AdditionsToCopy() const {
    return CeilDiv((cuts_first_ ? first_ : second_).Count(), copies_) * repeats_;
  }

  template <typename Visit>
  void ForEachBlock(int64_t group, int64_t partition, int64_t round, Visit visit) const {
    const Origin origin = groups_.Locate(group);
    const auto [cut, other] = cuts_first_ ? std::tie(first_, second_) : std::tie(second_, first_);
    const int64_t begin = partition * cut.Count() / count_, end = (partition + 1) * cut.Count() / count_;
    if (pairs_.layout == Layout::kPicked && other.batch.Count() == 1) {
      for (int64_t own = begin; own < end;) {
        const int64_t row = cut.Start(own), rows = std::min(end - own, pairs_.rows - row);
        pairs_.ForEachBlockOfPicks(origin.Plus(cut.Entry(own)), row, row + rows, visit);
        own += rows;
      }
      return;
    }
    for (int64_t own = begin; own < end; ++own) {
      if (has_bands_)
        visit(pairs_.BlockAt(origin.Plus(cut.Entry(own)), cut.Start(own), cut.size, 0, pairs_.columns));
      for (int64_t across = (partition + round) % rounds(); !has_bands_ && across < other.Count();
           across += rounds()) {
        const Block block = cuts_first_ ? BlockAt(origin, own, across) : BlockAt(origin, across, own);
        if (block.columns > 0) visit(block);
      }
    }
  }

 private:
  Block BlockAt(Origin group, int64_t i, int64_t j) const {
    const Origin origin = group.Plus(first_.Entry(i)).Plus(second_.Entry(j));
    return pairs_.BlockAt(origin, first_.Start(i), first_.size, second_.Start(j), second_.size);
  }

  const Pairs& pairs_;
  const Batch groups_;
  InputBlocks first_, second_;
  const bool has_bands_;
  bool cuts_first_;
  int64_t owned_rows_, copied_rows_, repeats_, count_, copies_;
};

// Adds each pair's row of `terms` to the row of `dx2` that `targets` names, unless that is -1.
template <typename T>
void AddByOwners(const T* terms, const int64_t* targets, int64_t count, int64_t features, int64_t x2_rows,
                 T* dx2, T* excess) {
  const int64_t owners = std::min(ThreadCount(), 16);  // Each reads every target.
  ParallelFor(owners, 2.0 * count, [=](int64_t begin, int64_t end) {
    const uint64_t low = begin * x2_rows / owners, width = end * x2_rows / owners - low;
    int32_t own[kMaxChunk];
    for (int64_t first = 0; first < count; first += kMaxChunk) {
      int64_t found = 0;
      for (int64_t pair = first, stop = std::min(first + kMaxChunk, count); pair < stop; ++pair)
        own[found] = pair, found += targets[pair] - low < width;
      for (int64_t j = 0; j < found; ++j) {
        const int64_t place = targets[own[j]] * features;
        __builtin_prefetch(dx2 + place, 1), __builtin_prefetch(excess + place, 1);
      }
      for (int64_t j = 0; j < found; ++j) {
        const int64_t place = targets[own[j]] * features;
        for (int64_t i = 0; i < features; ++i)
          AddKahan(terms[own[j] * features + i], dx2[place + i], excess[place + i]);
      }
    }
  });
}

// With more features or more partitions, threads have enough tasks anyway. Each row of x1 must occur once.
bool DefersTerms(const Pairs& pairs, const Partitions& partitions) {
  const int64_t entries = pairs.batch.Varying(true, true).Count() * pairs.batch.Varying(true, false).Count();
  return pairs.layout == Layout::kPicked && entries == pairs.batch.Count() && pairs.features > 0 &&
         pairs.features <= kMaxTreeFeatures && pairs.columns <= kMaxPlainAdditions * kMaxTaskColumns &&
         pairs.Count() >= kMinDeferredPairs && partitions.groups() * partitions.count() < kMaxPartitions / 2;
}

template <typename T>
void ForEachDeferringTask(const Pairs& pairs, double cycles, InputArrays dx, const VisitTask& visit) {
  const int64_t rows = pairs.batch.Count() * pairs.rows, k = pairs.columns, features = pairs.features;
  const int64_t x2_rows = pairs.batch.Varying(true, true).Count() * pairs.x2_rows;
  const int64_t wave = std::min(rows, kSpareElements / 4 / (k * features));
  RawVector<T> terms(wave * k * features), excess(x2_rows * features);
  RawVector<int64_t> targets(wave * k);
  Clear({{excess.data(), dx.first.dtype}, {x2_rows, features}});
  for (int64_t done = 0; done < rows; done += wave) {
    const int64_t count = std::min(wave, rows - done);
    const auto visit_block = [&](const Block& block) {
      visit({block, 0, features, {dx.first, {terms.data(), dx.first.dtype}}, {}, 0, {0, 0, done * k}, true});
    };
    ParallelFor(count, (cycles + 50) * k, [&](int64_t begin, int64_t end) {
      std::fill(terms.data() + begin * k * features, terms.data() + end * k * features, 0);
      for (int64_t run; begin < end; begin += run) {
        const Origin origin = pairs.batch.Locate((done + begin) / pairs.rows);
        const int64_t first = (done + begin) % pairs.rows;
        run = std::min(end - begin, pairs.rows - first);
        for (int64_t pair = begin * k; pair < (begin + run) * k; ++pair) {
          const int64_t pick = pairs.picks[done * k + pair];
          targets[pair] = pick < 0 ? -1 : origin.x2 + pick;
        }
        pairs.ForEachBlockOfPicks(origin, first, first + run, visit_block);
      }
    });
    AddByOwners(terms.data(), targets.data(), count * k, features, x2_rows, dx.second.As<T>(), excess.data());
  }
}

template <typename T>
void ForEachTaskIn(const Pairs& pairs, double cycles, InputArrays dx, const VisitTask& visit,
                   const EndPartition& end_partition, int64_t band) {
  const Partitions partitions(pairs, cycles, band);
  if (DefersTerms(pairs, partitions)) return ForEachDeferringTask<T>(pairs, cycles, dx, visit);
  const int64_t all_partitions = partitions.groups() * partitions.count();

  // No sum runs across features, so splitting them to suit the thread count changes no bit. Each split
  // repeats the weights, which is worth it for balance only if partitions are few.
  const int threads = ThreadCount();
  const int64_t wanted_splits =
      CeilDiv(all_partitions >= 8 ? threads : std::max(4 * (threads - 1), 1), all_partitions);
  const int64_t features = std::max<int64_t>(pairs.features, 1);  // Without features, softmin still has work.
  const int64_t width = RoundUp(CeilDiv(features, wanted_splits), kFeatureUnit);
  const int64_t splits = CeilDiv(features, width), tasks = all_partitions * splits;

  // Copy 0 is the gradient itself.
  const int64_t copy_count = partitions.copies() - 1, copy_size = partitions.CopySize();
  const std::unique_ptr<T[]> copies(new T[copy_count * copy_size]);
  Clear({{copies.get(), dx.first.dtype}, {copy_count, copy_size}});

  const auto excess_size = [](int64_t adds, int64_t size) { return adds > kMaxPlainAdditions ? size : 0; };
  const LazyZeros<T> owned_excess(excess_size(partitions.AdditionsToOwned(), partitions.OwnedSize()));
  const LazyZeros<T> copied_excess(
      excess_size(partitions.AdditionsToCopy(), partitions.copies() * copy_size));

  const auto run = [&](int64_t round, int64_t index) {
    const int64_t partition = index / splits % partitions.count(), feature = index % splits * width;
    const int64_t copy = partition / partitions.rounds(), number = round * all_partitions + index / splits;
    InputArrays targets = dx, excess = dx;
    partitions.Owned(excess).data = owned_excess.From(0);
    partitions.Copied(excess).data = copied_excess.From(copy * copy_size);
    if (copy > 0) partitions.Copied(targets).data = &copies[(copy - 1) * copy_size];
    partitions.ForEachBlock(index / splits / partitions.count(), partition, round, [&](const Block& block) {
      visit({block, feature, std::min(feature + width, pairs.features), targets, excess, number});
    });
    if (end_partition && feature == 0) end_partition(number);
  };
  for (int64_t round = 0; round < partitions.rounds(); ++round) {
    ParallelFor(tasks, 1000 + cycles * pairs.Count() / tasks, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) run(round, index);
    });
  }
  if (copy_count > 0) AddCopies(copies.get(), copy_count, copy_size, partitions.Copied(dx).As<T>());
}

}  // namespace

void ForEachBackwardTask(const Pairs& pairs, double cycles, InputArrays dx, const VisitTask& visit,
                         const EndPartition& end_partition, int64_t band) {
  if (pairs.Count() == 0 || pairs.x2_rows == 0) return;
  const bool shares_no_rows = pairs.batch.Varying(true, true).Count() == pairs.batch.Count();
  if (pairs.IsThin() && shares_no_rows) {
    return pairs.ForEachList(cycles, [&](const Block& list) { visit({list, 0, pairs.features, dx, {}}); });
  }
  const auto run = dx.first.dtype == DType::kFloat64 ? ForEachTaskIn<double> : ForEachTaskIn<float>;
  run(pairs, cycles, dx, visit, end_partition, band);
}

}  // namespace cdist
