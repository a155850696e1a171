#include "infer/shape.h"

#include <algorithm>
#include <iomanip>

#include "base/memory.h"

namespace cdist {

void CheckRank(const char* op, const char* name, const Shape& shape, int64_t min_rank, int64_t mapped) {
  const int64_t rank = int64_t(shape.size()) - mapped;
  if (HasRank(shape) && (rank < min_rank || rank > kMaxRank)) {
    Refuse(op, "the rank of '", name, "' must be in [", min_rank, ", ", kMaxRank, "], but got ", rank, ".");
  }
}

Shape Broadcast(const char* op, const char* subject, const Shape& left, const Shape& right, int64_t mapped) {
  if (!HasRank(left) || !HasRank(right)) return {kUnknownRank};
  const size_t rank = std::max(left.size(), right.size());
  Shape result = Align(left, rank, mapped);
  const Shape others = Align(right, rank, mapped);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t one = result[axis], other = others[axis];
    if (one != 1 && other != 1 && !MayEqual(one, other)) {
      Refuse(op, subject, " must broadcast, but got ", Text(left), " and ", Text(right), ".");
    }
    if (one == 1 || (one == kUnknownSize && other != 1)) result[axis] = other;
  }
  return result;
}

Shape CheckFitsMemory(const char* op, Shape output, int64_t item_size) {
  const double memory = PhysicalMemory();
  double bytes = item_size;
  for (int64_t size : output) bytes *= std::max<int64_t>(size, 0);
  if (bytes > memory) {
    Refuse(op, std::fixed, std::setprecision(1), "the output must fit in this machine's ", memory / kGiB,
           " GiB of memory, but got shape ", Text(output), ", which needs ", bytes / kGiB, " GiB.");
  }
  return output;
}

}  // namespace cdist
