// Which pairs of rows an operator visits, where their values are stored, and how they divide into blocks.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "base/tensor.h"
#include "kernels/runtime/tuning.h"

namespace cdist {

// Side operands have a value for each pair, usually by broadcasting. kScalar is a radius or a temperature,
// and kLogWeights is softmin's bias.
enum SideOperand { kX2Mask, kPairMask, kScalar, kLogWeights, kSideCount };

// Each shape broadcasts to [..., P, R] and has both those axes. An absent operand's shape is empty.
using SideShapes = std::array<Shape, kSideCount>;

// Where one batch entry starts: a row of x1 and of x2, and an element of y and of each side operand.
struct Origin {
  int64_t x1 = 0, x2 = 0, y = 0;
  std::array<int64_t, kSideCount> sides = {};

  Origin Plus(const Origin& step, int64_t times = 1) const {
    Origin sum{x1 + step.x1 * times, x2 + step.x2 * times, y + step.y * times};
    for (int side = 0; side < kSideCount; ++side) sum.sides[side] = sides[side] + step.sides[side] * times;
    return sum;
  }
};

struct Batch {
  struct Axis {
    int64_t size;
    Origin step;  // Zero for an operand that is broadcast along the axis.

    bool IsContinuedBy(const Origin& outer) const {
      const Origin end = Origin().Plus(step, size);
      return end.x1 == outer.x1 && end.x2 == outer.x2 && end.y == outer.y && end.sides == outer.sides;
    }
  };
  std::vector<Axis> axes;  // Innermost first.

  int64_t Count() const;
  Origin Locate(int64_t index) const;
  // Appends an axis, or merges it into the outermost one if the two are contiguous.
  void AddOuter(const Axis& axis);
  // The axes along which x1 varies if and only if `x1`, and likewise x2.
  Batch Varying(bool x1, bool x2) const;
};

// Some rows of a matrix: consecutive, or picked by index.
struct Rows {
  Array x;
  int64_t features, first, count;
  const int64_t* picks = nullptr;  // Relative to `first`.
  int shift = 0;                   // Values are read times 2^shift, saturating on overflow.
  bool is_paired = false;          // Row i meets only row i of the other side: see PairList.

  // The height of a block that has these as its first rows.
  int64_t Height() const { return is_paired ? 1 : count; }

  int64_t Index(int64_t row) const { return first + (picks != nullptr ? picks[row] : row); }
  int64_t Offset(int64_t row) const { return Index(row) * features; }

  // The same rows of another array.
  Rows In(Array other) const { return {other, features, first, count, picks, shift, is_paired}; }

  Rows Scaled(int more) const { return {x, features, first, count, picks, shift + more, is_paired}; }

  // The rows at the given places. `storage` receives their picks.
  Rows Select(const int64_t* places, int64_t size, int64_t* storage) const {
    for (int64_t i = 0; i < size; ++i) storage[i] = picks != nullptr ? picks[places[i]] : places[i];
    return {x, features, first, size, storage, shift};
  }

  // At most `limit` rows, starting at `row`.
  Rows Slice(int64_t row, int64_t limit) const {
    const int64_t rest = std::min(limit, count - row);
    if (picks != nullptr) return {x, features, first, rest, picks + row, shift};
    return {x, features, first + row, rest, nullptr, shift};
  }
};

// The rows at these ascending offsets from `first`. Consecutive rows get no picks, so are read in place.
inline Rows RowsAt(Array x, int64_t features, int64_t first, const int64_t* places, int64_t count) {
  const bool has_gaps = places[count - 1] - places[0] >= count;
  return has_gaps ? Rows{x, features, first, count, places} : Rows{x, features, first + places[0], count};
}

// Pairs that are consecutive in y, as row numbers in all of x1 and x2. Where batch entries are too small to
// fill a vector, a list of their pairs is measured as a block of one row.
struct PairList {
  int64_t first[kMaxListed], second[kMaxListed];
  bool is_consecutive = false;  // Both sides count up by 1, so only first[0] and second[0] are set.
};

// A rectangle of pairs within one batch entry, or a list whose first pair is at origin.y.
struct Block {
  Origin origin;
  int64_t row, rows, column, columns;
  const PairList* list = nullptr;
  const int64_t *row_picks = nullptr, *column_picks = nullptr;  // In kReduced, may replace the ranges.

  int64_t Row(int64_t i) const { return row_picks != nullptr ? row_picks[i] : row + i; }
  int64_t Column(int64_t i) const { return column_picks != nullptr ? column_picks[i] : column + i; }
};

// What y stores of one row of a block: `count` columns from `column`, at `offset`.
struct Run {
  int64_t column, count, offset;
};

enum class Layout {
  kAll,      // cdist: y[i, j] for each row j of x2.
  kAbove,    // pdist: those with i < j, end to end.
  kPicked,   // nearest: y[i, j] for row picks[i, j] of x2. Picks of -1 come last.
  kReduced,  // softmin: every pair, but y[i] is one value for each row, and no distance is stored.
};

struct Pairs {
  // `mapped` is as in base/shape.h, and `picks` has the shape of y. Unless `keeps_entries`, batch entries
  // that share one input may be joined into a single entry.
  Pairs(Layout layout, const Shape& x1, const Shape& x2, int64_t mapped, const Tensor* picks = nullptr,
        const SideShapes& sides = SideShapes(), bool keeps_entries = false);

  Layout layout;
  Batch batch;
  int64_t rows, columns, x2_rows, features;
  const int64_t* picks;

  // A side operand's strides in elements, by row of x1 and by row of x2. A stride of 0 broadcasts.
  struct Steps {
    int64_t row, column;
  };
  std::array<Steps, kSideCount> side_steps = {};

  int64_t CountPerEntry() const { return layout == Layout::kAbove ? rows * (rows - 1) / 2 : rows * columns; }
  int64_t Count() const { return CountPerEntry() * batch.Count(); }

  // The block of at most that size at that position, trimmed of rows and columns that y does not store. The
  // result may have no columns.
  Block BlockAt(Origin origin, int64_t row, int64_t max_rows, int64_t column, int64_t max_columns) const;

  Run RunOf(const Block& block, int64_t block_row) const {
    const int64_t row = block.row + block_row;
    if (layout != Layout::kAbove || block.list != nullptr) {
      return {0, block.columns, block.origin.y + row * columns + block.column};
    }
    const int64_t skipped = std::clamp<int64_t>(row + 1 - block.column, 0, block.columns);
    const int64_t row_start = row * (2 * rows - row - 1) / 2;
    return {skipped, block.columns - skipped, block.origin.y + row_start + block.column + skipped - row - 1};
  }

  Rows Listed(Array x, const Block& block, const int64_t* places, bool is_paired) const {
    if (block.list->is_consecutive) return {x, features, places[0], block.columns, nullptr, 0, is_paired};
    return {x, features, 0, block.columns, places, 0, is_paired};
  }

  Rows FirstRows(Array x1, const Block& block) const {
    if (block.list != nullptr) return Listed(x1, block, block.list->first, /*is_paired=*/true);
    if (block.row_picks != nullptr) return {x1, features, block.origin.x1, block.rows, block.row_picks};
    return {x1, features, block.origin.x1 + block.row, block.rows};
  }

  Rows SecondRows(Array x2, const Block& block) const {
    if (block.list != nullptr) return Listed(x2, block, block.list->second, /*is_paired=*/false);
    if (block.column_picks != nullptr)
      return {x2, features, block.origin.x2, block.columns, block.column_picks};
    if (layout != Layout::kPicked) return {x2, features, block.origin.x2 + block.column, block.columns};
    return {x2, features, block.origin.x2, block.columns, picks + RunOf(block, 0).offset};
  }

  // Lists of long rows are shorter, to stay in the L1 cache.
  int64_t ListLength() const { return features < kFewFeatures ? kMaxListed : kColumnUnit; }

  // Whether this many pairs are cheaper in a list than as a block of their own.
  bool SuitsAList(int64_t pairs) const;

  // Visits, in order, the picks of rows [begin, end) of one batch entry, as lists if a row has few.
  void ForEachBlockOfPicks(Origin origin, int64_t begin, int64_t end,
                           const std::function<void(const Block&)>& visit) const;

  // Whether the batch has several entries, each so small that ForEachList should visit them.
  bool IsThin() const {
    const bool stores_all = layout == Layout::kAll || layout == Layout::kAbove;
    return stores_all && batch.Count() > 1 && SuitsAList(CountPerEntry());
  }

  // Visits lists of whole batch entries, in parallel.
  void ForEachList(double cycles, const std::function<void(const Block&)>& visit) const;

  // Visits the batch entries by number: small ones in parallel, large ones serially, to bound memory.
  // Either way, spare threads help with the loops inside a visit.
  void ForEachEntry(const std::function<void(int64_t)>& visit) const;

  // Visits the blocks in parallel. They are sized for `threads`, and `cycles` is a rough cost of one pair.
  void ForEachBlock(double cycles, int threads, const std::function<void(const Block&)>& visit) const;

 private:
  // A batch of x1 against one x2 is just more rows, which makes fuller blocks. A batch of x2 against one
  // query is just more columns. Each method returns whether it could absorb the axis.
  bool JoinAsRows(const Batch::Axis& axis);
  bool JoinAsColumns(const Batch::Axis& axis);
};

// The size, a multiple of `unit`, that cuts `count` evenly into the fewest ranges of at most `limit`.
inline int64_t EvenSize(int64_t count, int64_t limit, int64_t unit) {
  return std::min(RoundUp(CeilDiv(count, CeilDiv(count, limit)), unit), limit);
}

}  // namespace cdist
