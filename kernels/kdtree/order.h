// Builds the k-d tree's structure: an order of the rows in which nearby rows are adjacent.
#pragma once

#include <optional>
#include <vector>

#include "kernels/metrics/block.h"

namespace cdist::CDIST_TARGET {

// A binary tree in preorder, with the root at 0. Each node is a range of the ordered rows.
class KdOrder {
 public:
  struct Node {
    uint32_t begin, end;
    uint32_t to_second;  // The children are the next node and the one this much later. 0 in a leaf.

    int64_t size() const { return end - begin; }
    bool is_leaf() const { return to_second == 0; }
  };

  // `rows` must have no picks. Of identical rows, the nodes may hold only the first `most_copies`.
  KdOrder(const Rows& rows, RowMask mask, int64_t leaf_rows, int64_t most_copies = INT64_MAX);

  // Counts the rows that the mask keeps and that are finite.
  int64_t size() const { return indices_.size(); }
  uint32_t IndexAt(int64_t place) const { return indices_[place]; }
  const uint32_t* indices() const { return indices_.data(); }

  // At most `limit` rows, starting at a place in the order. `picks` receives their indices.
  Rows RowsAt(int64_t place, int64_t limit, int64_t* picks) const {
    const int64_t count = std::min(limit, size() - place);
    std::copy_n(indices() + place, count, picks);
    return {rows.x, rows.features, rows.first, count, picks};
  }

  const Rows rows;
  std::vector<Node> nodes;
  std::vector<int64_t> masked, not_finite;  // The other rows, ascending.

 private:
  template <typename T>
  void ListRows(RowMask mask);

  RawVector<uint32_t> indices_;
};

// Returns x2's order if the queries are the same rows, and otherwise builds one in `storage`.
inline const KdOrder& OrderOfQueries(const Rows& queries, RowMask mask, const KdOrder& x2,
                                     std::optional<KdOrder>& storage) {
  const bool is_same = queries.x.data == x2.rows.x.data && queries.first == x2.rows.first &&
                       queries.count == x2.rows.count && x2.masked.empty();
  return is_same && mask.KeepsAll(queries.count) ? x2 : storage.emplace(queries, mask, kLeafRows);
}

}  // namespace cdist::CDIST_TARGET
