#include "kernels/pairs/pairs.h"

#include <utility>

#include "kernels/runtime/cost_model.h"
#include "kernels/runtime/pool.h"

namespace cdist {

int64_t Batch::Count() const {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

Origin Batch::Locate(int64_t index) const {
  Origin origin;
  for (const Axis& axis : axes) {
    origin = origin.Plus(axis.step, index % axis.size);
    index /= axis.size;
  }
  return origin;
}

void Batch::AddOuter(const Axis& axis) {
  if (!axes.empty() && axes.back().IsContinuedBy(axis.step)) {
    axes.back().size *= axis.size;
  } else {
    axes.push_back(axis);
  }
}

Batch Batch::Varying(bool x1, bool x2) const {
  Batch subset;
  for (const Axis& axis : axes) {
    if ((axis.step.x1 != 0) == x1 && (axis.step.x2 != 0) == x2) subset.axes.push_back(axis);
  }
  return subset;
}

namespace {

// Steps through one operand's batch axes, from the innermost outwards.
class AxisSteps {
 public:
  // `extent` is what one batch entry holds: rows or elements.
  AxisSteps(const Shape& shape, size_t rank, int64_t mapped, int64_t extent)
      : shape_(shape.empty() ? Shape(rank, 1) : Align(shape, rank, mapped)), extent_(extent) {}

  // Returns the step along the axis, or 0 if the operand is broadcast. Only a real step also sets `size`.
  int64_t Step(int axis, int64_t& size) {
    if (shape_[axis] == 1) return 0;
    size = shape_[axis];
    return std::exchange(extent_, extent_ * size);
  }

 private:
  Shape shape_;
  int64_t extent_;
};

}  // namespace

Pairs::Pairs(Layout layout, const Shape& x1, const Shape& x2, int64_t mapped, const Tensor* picks,
             const SideShapes& sides, bool keeps_entries)
    : layout(layout),
      rows(x1.end()[-2]),
      columns(layout == Layout::kPicked ? picks->Size(-1) : x2.end()[-2]),
      x2_rows(x2.end()[-2]),
      features(x1.back()),
      picks(layout == Layout::kPicked ? picks->As<int64_t>() : nullptr) {
  const size_t rank = std::max(x1.size(), x2.size());
  AxisSteps first(x1, rank, mapped, rows), second(x2, rank, mapped, x2_rows);
  std::vector<AxisSteps> side_axes;
  for (int side = 0; side < kSideCount; ++side) {
    const bool exists = !sides[side].empty();
    const int64_t height = exists ? sides[side].end()[-2] : 1, width = exists ? sides[side].back() : 1;
    side_steps[side] = {height > 1 ? width : 0, width != 1};
    side_axes.emplace_back(sides[side], rank, mapped, height * width);
  }
  int64_t y_step = layout == Layout::kReduced ? rows : CountPerEntry();
  for (int index = int(rank) - 3; index >= 0; --index) {
    // Under vmap, a side operand may vary along an axis where neither input does, and then so do the picks.
    Batch::Axis axis{layout == Layout::kPicked ? picks->shape[index] : 1, {}};
    axis.step = {first.Step(index, axis.size), second.Step(index, axis.size), y_step};
    for (int side = 0; side < kSideCount; ++side)
      axis.step.sides[side] = side_axes[side].Step(index, axis.size);
    y_step *= axis.size;
    const bool may_join = batch.axes.empty() && !keeps_entries;
    if (axis.size != 1 && !(may_join && (JoinAsRows(axis) || JoinAsColumns(axis)))) batch.AddOuter(axis);
  }
}

bool Pairs::JoinAsRows(const Batch::Axis& axis) {
  if (axis.step.x1 == 0 || axis.step.x2 != 0) return false;
  // Each side operand must continue from one entry's last row to the next entry's first. Only the pair mask
  // and a radius can vary by row, and with one row in each entry they continue at any step.
  auto steps = side_steps;
  if (rows == 1) steps[kPairMask].row = axis.step.sides[kPairMask];
  if (rows == 1 && layout == Layout::kPicked) steps[kScalar].row = axis.step.sides[kScalar];
  for (int side = 0; side < kSideCount; ++side) {
    if (axis.step.sides[side] != rows * steps[side].row) return false;
  }
  side_steps = steps, rows *= axis.size;
  return true;
}

bool Pairs::JoinAsColumns(const Batch::Axis& axis) {
  if (layout != Layout::kAll || rows != 1 || axis.step.x1 != 0) return false;
  columns *= axis.size, x2_rows *= axis.size;
  return true;
}

Block Pairs::BlockAt(Origin origin, int64_t row, int64_t max_rows, int64_t column,
                     int64_t max_columns) const {
  const int64_t end = std::min(column + max_columns, columns);
  Block block{origin, row, std::min(max_rows, rows - row), column, end - column};
  if (layout == Layout::kAbove) {
    // The block may keep pairs below the diagonal. They mirror real pairs, so they add no new extremes.
    block.column = std::max(column, row);
    block.rows = std::min(block.rows, end - 1 - row);
    block.columns = block.rows > 0 ? end - block.column : 0;
  }
  if (layout == Layout::kPicked) {
    const int64_t* first = picks + RunOf(block, 0).offset;
    block.columns = std::find(first, first + block.columns, -1) - first;
  }
  return block;
}

bool Pairs::SuitsAList(int64_t pairs) const { return pairs <= ListLength() && ListPays(pairs, features); }

void Pairs::ForEachBlockOfPicks(Origin origin, int64_t begin, int64_t end,
                                const std::function<void(const Block&)>& visit) const {
  if (!SuitsAList(columns)) {
    const int64_t width = EvenSize(columns, kMaxTaskColumns, 4);
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t column = 0; column < columns; column += width) {
        if (const Block block = BlockAt(origin, row, 1, column, width); block.columns > 0) visit(block);
      }
    }
    return;
  }
  PairList list;
  Block block{{}, 0, 1, 0, 0, &list};
  for (int64_t row = begin; row < end; ++row) {
    const int64_t offset = origin.y + row * columns;
    if (block.columns == 0) block.origin.y = offset;
    int64_t column = 0, count = block.columns;
    for (; column < columns && picks[offset + column] >= 0; ++column, ++count) {
      list.first[count] = origin.x1 + row, list.second[count] = origin.x2 + picks[offset + column];
    }
    block.columns = count;
    // A list must be contiguous in y, so a pick of -1 ends it.
    const bool has_ended = column < columns || count + columns > ListLength() || row + 1 == end;
    if (has_ended && count > 0) visit(block), block.columns = 0;
  }
}

void Pairs::ForEachList(double cycles, const std::function<void(const Block&)>& visit) const {
  PairList entry;
  int64_t size = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = layout == Layout::kAbove ? row + 1 : 0; column < columns; ++column, ++size) {
      entry.first[size] = row, entry.second[size] = column;
    }
  }
  const int64_t entries = batch.Count(), per_list = ListLength() / size;
  ParallelFor(CeilDiv(entries, per_list), (5 * cycles + 10) * ListLength(), [&](int64_t begin, int64_t end) {
    PairList list;
    const Batch::Axis inner = batch.axes[0];
    const int64_t pairs = size;
    list.is_consecutive = batch.axes.size() == 1 && inner.step.x1 == 1 && inner.step.x2 == 1;
    int64_t x1 = 0, x2 = 0;
    for (int64_t index = begin * per_list, run = 0; begin < end; ++begin) {
      const int64_t first = index, last = std::min(index + per_list, entries);
      if (list.is_consecutive) list.first[0] = list.second[0] = first, index = last;
      for (int64_t count = 0; index < last; ++index, --run, count += pairs) {
        x1 += inner.step.x1, x2 += inner.step.x2;
        if (run == 0) {  // The innermost axis has wrapped round.
          const Origin origin = batch.Locate(index);
          x1 = origin.x1, x2 = origin.x2, run = inner.size - index % inner.size;
        }
        for (int64_t i = 0; i < pairs; ++i) {
          list.first[count + i] = x1 + entry.first[i], list.second[count + i] = x2 + entry.second[i];
        }
      }
      visit({{0, 0, first * pairs}, 0, 1, 0, (last - first) * pairs, &list});
    }
  });
}

void Pairs::ForEachEntry(const std::function<void(int64_t)>& visit) const {
  const auto visit_range = [&](int64_t begin, int64_t end) {
    for (int64_t entry = begin; entry < end; ++entry) visit(entry);
  };
  const int64_t entries = batch.Count(), values = (rows + x2_rows) * features;
  if (values >= kSmallEntryValues) return visit_range(0, entries);
  ParallelFor(entries, 100.0 * values, visit_range);
}

void Pairs::ForEachBlock(double cycles, int threads, const std::function<void(const Block&)>& visit) const {
  constexpr double kBlockOverhead = 300, kWorthSplitting = 200'000;
  if (Count() == 0) return;
  if (IsThin()) return ForEachList(cycles, visit);
  // A block on the diagonal measures a square to keep a triangle, so pdist's blocks have few rows.
  const int64_t max_rows = layout == Layout::kPicked  ? 1
                           : layout == Layout::kAbove ? std::min(RoundUp(CeilDiv(rows, 8), 32), kMaxBlock)
                                                      : kMaxBlock;
  int64_t height = EvenSize(rows, max_rows, kRowUnit), width = EvenSize(columns, kMaxBlock, kColumnUnit);
  const auto count = [&] { return batch.Count() * CeilDiv(rows, height) * CeilDiv(columns, width); };
  const auto cost = [&] { return kBlockOverhead + cycles * (std::min(height, rows) + kRowUnit) * width; };
  while (cost() > kWorthSplitting && std::max(height, width) > kColumnUnit && count() < 8 * (threads - 1)) {
    if (height > width) {
      height = RoundUp(height / 2, kRowUnit);
    } else {
      width = RoundUp(width / 2, kColumnUnit);
    }
  }
  const int64_t down = CeilDiv(rows, height), across = CeilDiv(columns, width);
  ParallelFor(count(), cost(), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      // With many features, go down y to keep x2's rows in cache. With few, go across to write y in order.
      const int64_t in_entry = index % (down * across);
      const int64_t i = features < kFewFeatures ? in_entry / across : in_entry % down,
                    j = features < kFewFeatures ? in_entry % across : in_entry / down;
      const Block block =
          BlockAt(batch.Locate(index / (down * across)), i * height, height, j * width, width);
      if (block.columns > 0) visit(block);
    }
  });
}

}  // namespace cdist
