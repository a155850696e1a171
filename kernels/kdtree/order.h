// Orders rows so that those which lie together follow each other.
#pragma once

#include <optional>
#include <vector>

#include "kernels/metrics/block.h"

namespace cdist {
inline namespace CDIST_TARGET {

// A binary tree of cells, each of which is a run of the ordered rows. Cell 0 is the root.
class SpatialOrder {
 public:
  struct Cell {
    uint32_t begin, end;
    uint32_t to_second;  // Its parts are the next cell and the one this much later. A leaf has 0.

    int64_t size() const { return end - begin; }
    bool is_leaf() const { return to_second == 0; }
  };

  // `rows` has no picks. Of rows that are equal, the cells may hold only the first `most_copies`.
  SpatialOrder(const Rows& rows, RowMask mask, int64_t leaf_rows, int64_t most_copies = INT64_MAX);

  // The rows that are admitted and finite.
  int64_t size() const { return indices_.size(); }
  uint32_t IndexAt(int64_t place) const { return indices_[place]; }
  const uint32_t* indices() const { return indices_.data(); }

  // At most `limit` of them, from a place. `picks` has room for those.
  Rows RowsAt(int64_t place, int64_t limit, int64_t* picks) const {
    const int64_t count = std::min(limit, size() - place);
    std::copy_n(indices() + place, count, picks);
    return {rows.x, rows.features, rows.first, count, picks};
  }

  const Rows rows;
  std::vector<Cell> cells;
  std::vector<int64_t> masked, not_finite;  // The other rows, ascending.

 private:
  std::vector<uint32_t> indices_;
};

// That of x2 if the queries are the same rows, and otherwise a new one in `storage`.
inline const SpatialOrder& OrderOfQueries(const Rows& queries, RowMask mask, const SpatialOrder& x2,
                                          std::optional<SpatialOrder>& storage) {
  bool is_same = queries.x.data == x2.rows.x.data && queries.first == x2.rows.first &&
                 queries.count == x2.rows.count && x2.masked.empty();
  for (int64_t row = 0; is_same && row < queries.count; ++row) is_same = mask.Admits(row);
  return is_same ? x2 : storage.emplace(queries, mask, kLeafRows);
}

}  // namespace CDIST_TARGET
}  // namespace cdist
