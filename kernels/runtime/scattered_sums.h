// Adds many small terms into an array in parallel, without atomics.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/runtime/pool.h"

namespace cdist {

// Returns `size` sums. add(begin, end, sums) adds those of the `count` items, of about `terms` terms each.
//
// Each partition of the items has private sums, which are then added in order. The partitions depend on the
// sizes alone, so the thread count changes no bit. They run a wave at a time, so their sums stay in cache.
template <typename Add>
RawVector<double> SumScattered(int64_t count, int64_t terms, int64_t size, Add add) {
  constexpr int64_t kMostPartitions = 32, kTermsPerSum = 4;
  int64_t partitions = 1;
  while (partitions < kMostPartitions && 2 * partitions * kTermsPerSum * (size + 8192) <= count * terms)
    partitions *= 2;
  RawVector<double> total(size);
  Clear({{total.data(), DType::kFloat64}, {size}});
  if (partitions == 1) return add(0, count, total.data()), total;
  const int64_t wave = std::min<int64_t>(partitions, ThreadCount());
  const std::unique_ptr<double[]> sums(new double[wave * size]);
  for (int64_t done = 0; done < partitions; done += wave) {
    const int64_t now = std::min(wave, partitions - done);
    ParallelFor(now, 4.0 * terms * count / partitions, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        std::fill_n(&sums[i * size], size, 0);
        add((done + i) * count / partitions, (done + i + 1) * count / partitions, &sums[i * size]);
      }
    });
    ParallelFor(size, now, [&](int64_t begin, int64_t end) {
      for (const double* own = sums.get(); own < sums.get() + now * size; own += size) {
        for (int64_t i = begin; i < end; ++i) total[i] += own[i];
      }
    });
  }
  return total;
}

}  // namespace cdist
