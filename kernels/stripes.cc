#include "kernels/stripes.h"

#include <cstring>

#include "kernels/pool.h"

namespace cdist {
namespace {

// One input's blocks: each of its own batch entries, cut into parts.
struct Side {
  Batch batch;
  int64_t length, part;

  int64_t Parts() const { return CeilDiv(length, part); }
  int64_t Count() const { return batch.Count() * Parts(); }
};

// A power of two, which most thread counts divide. `other_rows` counts the other input's rows in one group.
int64_t CountStripes(const Pairs& pairs, double cycles, int64_t groups, int64_t other_rows) {
  constexpr int64_t kEnoughTasks = 64, kSpareElements = 2 << 20;
  constexpr double kWorthATask = 200'000;
  const int64_t pairs_per_row = pairs.Count() / (groups * other_rows);
  const int64_t limit = std::min({
      kEnoughTasks / groups,
      int64_t(std::min(cycles * pairs.Count() / groups / kWorthATask, double(kEnoughTasks))),
      // A copy must take many additions for each that summing it costs. The first few are worth more.
      std::max(pairs_per_row / 256, std::min<int64_t>(pairs_per_row / 32, 4)),
      // The copies take no more than half of y's memory, or a small constant.
      1 + std::max(pairs.Count() / 2, kSpareElements) / (groups * other_rows * pairs.features),
  });
  int64_t stripes = 1;
  while (2 * stripes <= limit) stripes *= 2;
  return stripes;
}

template <typename T>
void AddCopies(const T* __restrict copies, int64_t count, int64_t size, T* __restrict total) {
  constexpr int64_t kGroup = 16;  // A fixed count, which the compiler vectorises.
  ParallelFor(CeilDiv(size, kGroup), kGroup * count, [=](int64_t begin, int64_t end) {
    for (const T* copy = copies; copy < copies + count * size; copy += size) {
      int64_t i = begin * kGroup;
      for (; i + kGroup <= std::min(end * kGroup, size); i += kGroup) {
        T sums[kGroup];
        for (int64_t j = 0; j < kGroup; ++j) sums[j] = total[i + j] + copy[i + j];
        std::memcpy(total + i, sums, sizeof sums);
      }
      for (; i < std::min(end * kGroup, size); ++i) total[i] += copy[i];
    }
  });
}

template <typename T>
void ForEachShareIn(const Pairs& pairs, double cycles, Both dx,
                    const std::function<void(const Share&)>& visit) {
  // Batch entries in different groups have no row in common.
  const Batch groups = pairs.batch.Varying(true, true);
  const bool is_picked = pairs.layout == Layout::kPicked;
  Side first{pairs.batch.Varying(true, false), pairs.rows, is_picked ? 1 : kMaxBlock};
  Side second{pairs.batch.Varying(false, true), pairs.columns, kMaxShareColumns};
  const int64_t first_rows = first.batch.Count() * pairs.rows,
                second_rows = second.batch.Count() * pairs.x2_rows;
  const bool cuts_first = is_picked || first_rows >= second_rows;
  Side &cut = cuts_first ? first : second, &other = cuts_first ? second : first;
  Array Both::* const copied = cuts_first ? &Both::second : &Both::first;

  const int64_t other_rows = cuts_first ? second_rows : first_rows;
  const int64_t stripes = CountStripes(pairs, cycles, groups.Count(), other_rows);
  const int64_t parts = RoundUp(cut.Parts(), CeilDiv(stripes, cut.batch.Count()));
  cut.part = std::min(cut.part, RoundUp(CeilDiv(cut.length, parts), 4));
  other.part = EvenPart(other.length, other.part, 4);

  // Features do not meet in any sum, so they can be split to suit the threads.
  constexpr int64_t kFeatureUnit = 32;
  const int64_t wanted_splits = CeilDiv(std::max(4 * (ThreadCount() - 1), 1), groups.Count() * stripes);
  const int64_t span = RoundUp(CeilDiv(pairs.features, wanted_splits), kFeatureUnit);
  const int64_t splits = CeilDiv(pairs.features, span), tasks = groups.Count() * stripes * splits;

  const int64_t copy_size = groups.Count() * other_rows * pairs.features;
  const std::unique_ptr<T[]> copies(new T[(stripes - 1) * copy_size]);
  Clear({{copies.get(), dx.first.dtype}, {stripes - 1, copy_size}});

  ParallelFor(tasks, 1000 + cycles * pairs.Count() / tasks, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t stripe = task / splits % stripes, feature = task % splits * span;
      const Origin group = groups.Locate(task / splits / stripes);
      Share share{{}, feature, std::min(feature + span, pairs.features), dx};
      if (stripe > 0) (share.dx.*copied).data = copies.get() + (stripe - 1) * copy_size;
      for (int64_t own = stripe * cut.Count() / stripes; own < (stripe + 1) * cut.Count() / stripes; ++own) {
        for (int64_t across = 0; across < other.Count(); ++across) {
          const int64_t i = cuts_first ? own : across, j = cuts_first ? across : own;
          const Origin origin =
              group.Plus(first.batch.Locate(i / first.Parts())).Plus(second.batch.Locate(j / second.Parts()));
          share.block = pairs.BlockAt(origin, i % first.Parts() * first.part, first.part,
                                      j % second.Parts() * second.part, second.part);
          if (share.block.columns > 0) visit(share);
        }
      }
    }
  });
  if (stripes > 1) AddCopies(copies.get(), stripes - 1, copy_size, (dx.*copied).template As<T>());
}

}  // namespace

void ForEachShare(const Pairs& pairs, double cycles, Both dx,
                  const std::function<void(const Share&)>& visit) {
  if (pairs.Count() == 0 || pairs.features == 0) return;
  const auto run = dx.first.dtype == DType::kFloat64 ? ForEachShareIn<double> : ForEachShareIn<float>;
  run(pairs, cycles, dx, visit);
}

}  // namespace cdist
