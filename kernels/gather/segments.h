// Indices into rows, and their inverse: the places that name each row.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "base/tensor.h"
#include "kernels/runtime/target.h"

namespace cdist {

// Indices [entries, places], int32 or int64, into rows [entries, rows]. Both are numbered across entries.
struct Indices {
  static constexpr int64_t kEmpty = -1;

  const char* op;
  Array values;
  int64_t entries, places, rows;

  int64_t size() const { return entries * places; }

  // Calls visit(place, its row or kEmpty) for a range of places, and refuses an index that is out of range.
  template <typename Visit>
  void ForEach(int64_t begin, int64_t end, Visit visit) const {
    const auto run = [&, rows = rows](const auto* indices) {
      for (int64_t place = begin; place < end;) {
        const int64_t entry = place / places, stop = std::min(end, (entry + 1) * places);
        for (; place < stop; ++place) {
          const int64_t index = indices[place];
          if (index < kEmpty || index >= rows) RefuseIndex(index);
          visit(place, index == kEmpty ? kEmpty : entry * rows + index);
        }
      }
    };
    values.dtype == DType::kInt32 ? run(values.As<int32_t>()) : run(values.As<int64_t>());
  }

  [[noreturn]] void RefuseIndex(int64_t index) const {
    Refuse(op, "every index must be -1 or in [0, ", rows, "), but got ", index, ".");
  }
};

// The places of segment i, in ascending order, are places[starts[i]] up to places[starts[i + 1]].
struct Segments {
  explicit Segments(const Indices& indices);

  std::vector<int64_t> starts;
  std::unique_ptr<int64_t[]> places;
};

// Writes the sum of each segment that is not empty.
template <Target>
void SumSegments(const Segments& segments, Array values, int64_t features, Array sums);

}  // namespace cdist
