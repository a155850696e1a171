#include "kernels/kdtree/order.h"

#include <numeric>

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

using Cell = SpatialOrder::Cell;
using Cells = std::vector<Cell>;

// Builds the tree by midpoint splits of the widest side. Halving a range's box several times gives each row a
// Morton-like code, so one counting sort orders all those levels at once. A box that is still crowded, by a
// cluster or because of an outlier, is divided again within its own tight bounds.
template <typename T>
class Divider {
  using V = Vector<T>;

 public:
  Divider(const Rows& rows, std::vector<uint32_t>& indices, int64_t leaf_rows, int64_t most_copies)
      : rows_(rows),
        leaf_rows_(leaf_rows),
        most_copies_(most_copies),
        indices_(indices.data()),
        sorted_(new uint32_t[indices.size()]),
        codes_(new uint16_t[indices.size()]) {}

  Cells Divide(uint32_t begin, uint32_t end, int depth) const {
    constexpr int kMostDepth = 16;  // Deeper ranges are not sorted, which costs only speed.
    Cells cells;
    if (end - begin <= leaf_rows_ || depth == kMostDepth) return Halve(begin, end, cells), cells;
    const Box box = Enclose(begin, end);
    if (std::equal(box.low, box.low + rows_.features, box.high)) {
      return Halve(begin, begin + std::min<int64_t>(end - begin, most_copies_), cells), cells;
    }
    const int bits = std::min(63 - __builtin_clzll(end - begin), kMostCodeBits);
    Encode(begin, end, box, bits);
    const std::vector<uint32_t> starts = SortByCodes(begin, end, bits);

    std::vector<int> crowded;
    for (int code = 0; code < 1 << bits; ++code) {
      if (starts[code + 1] - starts[code] > leaf_rows_) crowded.push_back(code);
    }
    std::vector<Cells> parts(crowded.size());
    ParallelFor(parts.size(), 20.0 * (end - begin) / (parts.size() + 1), [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        parts[i] = Divide(starts[crowded[i]], starts[crowded[i] + 1], depth + 1);
      }
    });
    const Cells* next_part = parts.data();
    cells.reserve(4 * (end - begin) / leaf_rows_);
    List(starts.data(), 1 << bits, next_part, cells);
    return cells;
  }

 private:
  struct Box {
    T low[kMostTreeFeatures], high[kMostTreeFeatures];
  };

  // Calls visit(place, count, panels) for a few vectors of rows at a time.
  template <typename Visit>
  CDIST_INLINE void ForEachBlock(int64_t begin, int64_t end, Visit visit) const {
    alignas(kVectorBytes) T panels[kMaxBlock * kMostTreeFeatures];
    int64_t picks[kMaxBlock];
    for (int64_t place = begin; place < end; place += kMaxBlock) {
      const int64_t count = std::min(kMaxBlock, end - place);
      std::copy_n(indices_ + place, count, picks);
      PackPanels({rows_.x, rows_.features, rows_.first, count, picks}, {0, rows_.features}, panels);
      visit(place, count, panels);
    }
  }

  Box Enclose(int64_t begin, int64_t end) const {
    const int64_t features = rows_.features;
    V low[kMostTreeFeatures], high[kMostTreeFeatures];
    std::fill_n(low, features, Splat(kInfinity<T>)), std::fill_n(high, features, Splat(-kInfinity<T>));
    ForEachBlock(begin, end, [&](int64_t, int64_t count, const T* panels) {
      for (int64_t row = 0; row < count; row += kLanes<T>) {
        for (int64_t i = 0; i < features; ++i) {
          const V x = Load(panels + row * features + i * kLanes<T>);
          low[i] = Min(x, low[i]), high[i] = Max(x, high[i]);
        }
      }
    });
    Box box;
    for (int64_t i = 0; i < features; ++i) box.low[i] = Lowest(low[i]), box.high[i] = Highest(high[i]);
    return box;
  }

  void Encode(int64_t begin, int64_t end, const Box& box, int bits) const {
    const int64_t features = rows_.features;
    T halves[kMostTreeFeatures], steps[kMostCodeBits];
    int64_t sides[kMostCodeBits];
    for (int64_t i = 0; i < features; ++i) halves[i] = box.high[i] / 2 - box.low[i] / 2;
    for (int bit = 0; bit < bits; ++bit) {
      sides[bit] = std::max_element(halves, halves + features) - halves;
      steps[bit] = std::exchange(halves[sides[bit]], halves[sides[bit]] / 2);
    }
    const auto encode = [&](int64_t place, int64_t count, const T* panels) {
      uint16_t codes[kMaxBlock];
      for (int64_t row = 0; row < count; row += kLanes<T>) {
        V low[kMostTreeFeatures];
        for (int64_t i = 0; i < features; ++i) low[i] = Splat(box.low[i]);
        Mask<V> code = {};
        for (int bit = 0; bit < bits; ++bit) {
          const int64_t side = sides[bit];
          const V middle = low[side] + steps[bit], x = Load(panels + row * features + side * kLanes<T>);
          code = x > middle ? code + code + 1 : code + code;
          low[side] = x > middle ? middle : low[side];
        }
        Store(codes + row, __builtin_convertvector(code, Vector<uint16_t, kLanes<T>>));
      }
      std::copy_n(codes, count, &codes_[place]);
    };
    ParallelFor(end - begin, 8,
                [&](int64_t first, int64_t last) { ForEachBlock(begin + first, begin + last, encode); });
  }

  // A stable counting sort. Returns where each code starts, followed by the end.
  std::vector<uint32_t> SortByCodes(uint32_t begin, uint32_t end, int bits) const {
    std::vector<uint32_t> starts((1 << bits) + 2);
    uint32_t *const next = starts.data() + 1, *const sorted = sorted_.get(), *const indices = indices_;
    const uint16_t* const codes = codes_.get();
    for (uint32_t place = begin; place < end; ++place) ++next[codes[place] + 1];
    starts[0] = next[0] = begin;
    std::partial_sum(starts.begin() + 1, starts.end(), starts.begin() + 1);
    for (uint32_t place = begin; place < end; ++place) sorted[next[codes[place]]++] = indices[place];
    std::copy(sorted + begin, sorted + end, indices + begin);
    return starts;
  }

  // Appends, in preorder, the nodes over this many codes. A crowded code contributes its own subtree.
  void List(const uint32_t* starts, int codes, const Cells*& next_part, Cells& cells) const {
    const uint32_t begin = starts[0], middle = starts[codes / 2], end = starts[codes];
    if (end - begin <= leaf_rows_) return cells.push_back({begin, end, 0});
    if (codes == 1) {
      cells.insert(cells.end(), next_part->begin(), next_part->end());
      ++next_part;
      return;
    }
    const size_t own = cells.size();
    const bool has_two_parts = begin < middle && middle < end;
    if (has_two_parts) cells.push_back({begin, end, 0});
    if (begin < middle) List(starts, codes / 2, next_part, cells);
    if (has_two_parts) cells[own].to_second = cells.size() - own;
    if (middle < end) List(starts + codes / 2, codes / 2, next_part, cells);
  }

  // Appends a subtree that halves the range as it stands, without sorting.
  void Halve(uint32_t begin, uint32_t end, Cells& cells) const {
    const size_t own = cells.size();
    cells.push_back({begin, end, 0});
    if (end - begin <= leaf_rows_) return;
    Halve(begin, begin + (end - begin) / 2, cells);
    cells[own].to_second = cells.size() - own;
    Halve(begin + (end - begin) / 2, end, cells);
  }

  const Rows rows_;
  const int64_t leaf_rows_, most_copies_;
  uint32_t* const indices_;
  const std::unique_ptr<uint32_t[]> sorted_;
  const std::unique_ptr<uint16_t[]> codes_;
};

}  // namespace

SpatialOrder::SpatialOrder(const Rows& rows, RowMask mask, int64_t leaf_rows, int64_t most_copies)
    : rows(rows), indices_(rows.count) {
  const auto build = [&](auto zero) {
    using T = decltype(zero);
    uint32_t* next = indices_.data();
    for (int64_t first = 0; first < rows.count; first += kMaxBlock) {
      const Rows block = rows.Part(first, kMaxBlock);
      const bool are_finite = AreFinite<T>(block);
      for (int64_t row = first; row < first + block.count; ++row) {
        if (!mask.Admits(row)) {
          masked.push_back(row);
        } else if (are_finite || AreFinite<T>(rows.Part(row, 1))) {
          *next++ = row;
        } else {
          not_finite.push_back(row);
        }
      }
    }
    indices_.resize(next - indices_.data());
    cells = Divider<T>(rows, indices_, leaf_rows, most_copies).Divide(0, size(), 0);
  };
  rows.x.dtype == DType::kFloat64 ? build(0.0) : build(0.0f);
}

}  // namespace CDIST_TARGET
}  // namespace cdist
