#include "kernels/kdtree/tree.h"

#include <atomic>

namespace cdist::CDIST_TARGET {

template <typename T>
KdTree<T>::KdTree(const Rows& rows, RowMask mask, int64_t leaf_rows, int64_t most_copies)
    : KdOrder(rows, mask, leaf_rows, most_copies),
      stride_(RoundUp(size(), kLanes<T>) + kLanes<T>),
      columns_(new T[stride_ * rows.features]),
      boxes_(new T[2 * nodes.size() * rows.features]),
      lowest_indices_(nodes.size(), UINT32_MAX) {
  const int64_t features = rows.features;
  for (int64_t i = 1; i <= features; ++i) Store(&columns_[i * stride_ - kLanes<T>], Vector<T>{});
  ParallelFor(CeilDiv(size(), kMaxBlock), 6.0 * kMaxBlock * features, [&](int64_t begin, int64_t end) {
    alignas(kVectorBytes) T panels[kMaxBlock * kMaxTreeFeatures];
    int64_t picks[kMaxBlock];
    for (int64_t place = begin * kMaxBlock; place < end * kMaxBlock; place += kMaxBlock) {
      const Rows block = RowsAt(place, kMaxBlock, picks);
      PackPanels(block, {0, features}, panels);
      for (int64_t row = 0; row < block.count; row += kLanes<T>) {
        for (int64_t i = 0; i < features; ++i) {
          Store(&columns_[i * stride_ + place + row], Load(panels + row * features + i * kLanes<T>));
        }
      }
    }
  });
  std::atomic<int64_t> extreme_rows = 0;
  ParallelFor(nodes.size(), 40.0 * features, [&](int64_t begin, int64_t end) {
    for (int64_t node = begin; node < end; ++node) {
      if (!nodes[node].is_leaf()) continue;
      Enclose(node);
      if (IsExtreme(node)) extreme_rows += nodes[node].size();
    }
  });
  for (int64_t node = nodes.size() - 1; node >= 0; --node) {
    if (nodes[node].is_leaf()) continue;
    const T *first = Box(node + 1), *second = Box(node + nodes[node].to_second);
    lowest_indices_[node] = std::min(LowestIndex(node + 1), LowestIndex(node + nodes[node].to_second));
    T* box = &boxes_[2 * node * features];
    for (int64_t i = 0; i < 2 * features; i += 2) {
      box[i] = std::min(first[i], second[i]), box[i + 1] = std::max(first[i + 1], second[i + 1]);
    }
  }
  has_extreme_gaps_ = double(extreme_rows) * extreme_rows > 16 * size();
}

template <typename T>
bool KdTree<T>::IsExtreme(int64_t leaf) const {
  T width = 0;
  for (int64_t i = 0; i < rows.features; ++i)
    width = std::max(width, Box(leaf)[2 * i + 1] - Box(leaf)[2 * i]);
  return (width > 0 && width < TwoTo<T>(12 - kBias<T> / 2)) || width > TwoTo<T>(kBias<T> / 2 - 2);
}

template <typename T>
void KdTree<T>::Enclose(int64_t leaf) {
  const Node node = nodes[leaf];
  if (node.size() > 0)
    lowest_indices_[leaf] = *std::min_element(indices() + node.begin, indices() + node.end);
  for (int64_t i = 0; i < rows.features; ++i) {
    Vector<T> low = Splat(kInfinity<T>), high = -low;
    for (int64_t place = node.begin; place < node.end; place += kLanes<T>) {
      const Vector<T> x = Load(Column(i) + place);
      const auto is_own = FirstLanes<T>(node.end - place);
      low = is_own ? Min(x, low) : low, high = is_own ? Max(x, high) : high;
    }
    boxes_[2 * (leaf * rows.features + i)] = Lowest(low);
    boxes_[2 * (leaf * rows.features + i) + 1] = Highest(high);
  }
}

template class KdTree<float>;
template class KdTree<double>;

}  // namespace cdist::CDIST_TARGET
