#include "kernels/kdtree/order.h"

#include <atomic>
#include <mutex>
#include <numeric>

namespace cdist::CDIST_TARGET {
namespace {

using Node = KdOrder::Node;
using Nodes = std::vector<Node>;

// Builds the tree by midpoint splits of the widest side. Halving a range's box several times gives each row a
// Morton-like code, so one counting sort orders all those levels at once. A box that is still crowded, by a
// cluster or because of an outlier, is divided again within its own tight bounds.
template <typename T>
class Builder {
  using V = Vector<T>;

 public:
  Builder(const Rows& rows, uint32_t* indices, int64_t leaf_rows, int64_t most_copies)
      : rows_(rows),
        leaf_rows_(leaf_rows),
        most_copies_(most_copies),
        indices_(indices),
        sorted_(new uint32_t[rows.count]),
        codes_(new uint16_t[rows.count]) {}

  Nodes Divide(uint32_t begin, uint32_t end, int depth) const {
    constexpr int kMaxDepth = 16;  // Deeper ranges are not sorted, which costs only speed.
    Nodes nodes;
    if (end - begin <= leaf_rows_ || depth == kMaxDepth) return Halve(begin, end, nodes), nodes;
    const Box box = Enclose(begin, end);
    if (std::equal(box.low, box.low + rows_.features, box.high)) {
      return Halve(begin, begin + std::min<int64_t>(end - begin, most_copies_), nodes), nodes;
    }
    const int bits = std::min(63 - __builtin_clzll(end - begin), kMaxCodeBits);
    Encode(begin, end, box, bits);
    const std::vector<uint32_t> starts = SortByCodes(begin, end, bits);

    std::vector<int> crowded;
    for (int code = 0; code < 1 << bits; ++code) {
      if (starts[code + 1] - starts[code] > leaf_rows_) crowded.push_back(code);
    }
    std::vector<Nodes> subtrees(crowded.size());
    const double cycles = 50.0 * (end - begin) / (subtrees.size() + 1);
    ParallelFor(subtrees.size(), cycles, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        subtrees[i] = Divide(starts[crowded[i]], starts[crowded[i] + 1], depth + 1);
      }
    });
    const Nodes* next_subtree = subtrees.data();
    nodes.reserve(4 * (end - begin) / leaf_rows_);
    List(starts.data(), 1 << bits, next_subtree, nodes);
    return nodes;
  }

 private:
  struct Box {
    T low[kMaxTreeFeatures], high[kMaxTreeFeatures];
  };

  // Calls visit(place, count, panels) for a few vectors of rows at a time.
  template <typename Visit>
  CDIST_INLINE void ForEachBlock(int64_t begin, int64_t end, Visit visit) const {
    alignas(kVectorBytes) T panels[kMaxBlock * kMaxTreeFeatures];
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
    Box box;
    std::fill_n(box.low, features, kInfinity<T>), std::fill_n(box.high, features, -kInfinity<T>);
    std::mutex mutex;
    ParallelFor(end - begin, 12, [&](int64_t first, int64_t last) {
      V low[kMaxTreeFeatures], high[kMaxTreeFeatures];
      std::fill_n(low, features, Splat(kInfinity<T>)), std::fill_n(high, features, Splat(-kInfinity<T>));
      ForEachBlock(begin + first, begin + last, [&](int64_t, int64_t count, const T* panels) {
        for (int64_t row = 0; row < count; row += kLanes<T>) {
          for (int64_t i = 0; i < features; ++i) {
            const V x = Load(panels + row * features + i * kLanes<T>);
            low[i] = Min(x, low[i]), high[i] = Max(x, high[i]);
          }
        }
      });
      const std::lock_guard lock(mutex);
      for (int64_t i = 0; i < features; ++i)
        box.low[i] = std::min(box.low[i], Lowest(low[i])),
        box.high[i] = std::max(box.high[i], Highest(high[i]));
    });
    return box;
  }

  void Encode(int64_t begin, int64_t end, const Box& box, int bits) const {
    const int64_t features = rows_.features;
    T halves[kMaxTreeFeatures], steps[kMaxCodeBits];
    int64_t sides[kMaxCodeBits];
    for (int64_t i = 0; i < features; ++i) halves[i] = box.high[i] / 2 - box.low[i] / 2;
    for (int bit = 0; bit < bits; ++bit) {
      sides[bit] = std::max_element(halves, halves + features) - halves;
      steps[bit] = std::exchange(halves[sides[bit]], halves[sides[bit]] / 2);
    }
    const auto encode = [&](int64_t place, int64_t count, const T* panels) {
      uint16_t codes[kMaxBlock];
      for (int64_t row = 0; row < count; row += kLanes<T>) {
        V low[kMaxTreeFeatures];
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
    ParallelFor(end - begin, 20,
                [&](int64_t first, int64_t last) { ForEachBlock(begin + first, begin + last, encode); });
  }

  // A stable counting sort, with counts for each thread's share. Returns each code's start, and then the end.
  std::vector<uint32_t> SortByCodes(uint32_t begin, uint32_t end, int bits) const {
    const int64_t code_count = 1 << bits, size = end - begin;
    const int64_t shares =
        size < 4 * code_count ? 1 : std::min<int64_t>({size / (2 * code_count), ThreadCount(), 16});
    std::vector<uint32_t> starts(code_count + 1), next(shares * code_count);
    uint32_t *const sorted = sorted_.get(), *const indices = indices_;
    const uint16_t* const codes = codes_.get();
    const auto for_each_place = [&](auto visit) {
      ParallelFor(shares, 12.0 * size / shares, [&](int64_t first, int64_t last) {
        for (int64_t share = first; share < last; ++share) {
          uint32_t* const own = &next[share * code_count];
          const uint32_t stop = begin + (share + 1) * size / shares;
          for (uint32_t place = begin + share * size / shares; place < stop; ++place)
            visit(place, own[codes[place]]);
        }
      });
    };
    for_each_place([](uint32_t, uint32_t& count) { ++count; });
    for (uint32_t code = 0, start = starts[0] = begin; code < code_count; starts[++code] = start) {
      for (int64_t share = 0; share < shares; ++share)
        start += std::exchange(next[share * code_count + code], start);
    }
    for_each_place([=](uint32_t place, uint32_t& to) { sorted[to++] = indices[place]; });
    ParallelFor(size, 2, [=](int64_t first, int64_t last) {
      std::copy(sorted + begin + first, sorted + begin + last, indices + begin + first);
    });
    return starts;
  }

  // Appends, in preorder, the nodes over this many codes. A crowded code contributes its own subtree.
  void List(const uint32_t* starts, int codes, const Nodes*& next_subtree, Nodes& nodes) const {
    const uint32_t begin = starts[0], middle = starts[codes / 2], end = starts[codes];
    if (end - begin <= leaf_rows_) return nodes.push_back({begin, end, 0});
    if (codes == 1) {
      nodes.insert(nodes.end(), next_subtree->begin(), next_subtree->end());
      ++next_subtree;
      return;
    }
    const size_t own = nodes.size();
    const bool has_two_children = begin < middle && middle < end;
    if (has_two_children) nodes.push_back({begin, end, 0});
    if (begin < middle) List(starts, codes / 2, next_subtree, nodes);
    if (has_two_children) nodes[own].to_second = nodes.size() - own;
    if (middle < end) List(starts + codes / 2, codes / 2, next_subtree, nodes);
  }

  // Appends a subtree that halves the range as it stands, without sorting.
  void Halve(uint32_t begin, uint32_t end, Nodes& nodes) const {
    const size_t own = nodes.size();
    nodes.push_back({begin, end, 0});
    if (end - begin <= leaf_rows_) return;
    Halve(begin, begin + (end - begin) / 2, nodes);
    nodes[own].to_second = nodes.size() - own;
    Halve(begin + (end - begin) / 2, end, nodes);
  }

  const Rows rows_;
  const int64_t leaf_rows_, most_copies_;
  uint32_t* const indices_;
  const std::unique_ptr<uint32_t[]> sorted_;
  const std::unique_ptr<uint16_t[]> codes_;
};

}  // namespace

template <typename T>
void KdOrder::ListRows(RowMask mask) {
  // Rows are usually all kept and finite, which threads can confirm as they number them.
  std::atomic<bool> are_all_in = mask.KeepsAll(rows.count);
  ParallelFor(are_all_in ? rows.count : 0, 2.0 + rows.features, [&](int64_t begin, int64_t end) {
    std::iota(indices_.begin() + begin, indices_.begin() + end, begin);
    if (!AreFinite<T>(rows.Slice(begin, end - begin))) are_all_in = false;
  });
  if (are_all_in) return;
  indices_.clear();
  for (int64_t first = 0; first < rows.count; first += kMaxBlock) {
    const Rows block = rows.Slice(first, kMaxBlock);
    const bool are_finite = AreFinite<T>(block);
    for (int64_t row = first; row < first + block.count; ++row) {
      if (!mask.Keeps(row)) {
        masked.push_back(row);
      } else if (are_finite || AreFinite<T>(rows.Slice(row, 1))) {
        indices_.push_back(row);
      } else {
        not_finite.push_back(row);
      }
    }
  }
}

KdOrder::KdOrder(const Rows& rows, RowMask mask, int64_t leaf_rows, int64_t most_copies)
    : rows(rows), indices_(rows.count) {
  const auto build = [&](auto zero) {
    using T = decltype(zero);
    ListRows<T>(mask);
    nodes = Builder<T>(rows, indices_.data(), leaf_rows, most_copies).Divide(0, size(), 0);
  };
  rows.x.dtype == DType::kFloat64 ? build(0.0) : build(0.0f);
}

}  // namespace cdist::CDIST_TARGET
