#include "kernels/kdtree/tree.h"

#include "kernels/metrics/euclidean.h"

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
  ParallelFor(nodes.size(), 40.0 * features, [&](int64_t begin, int64_t end) {
    for (int64_t node = begin; node < end; ++node) {
      if (nodes[node].is_leaf()) Enclose(node);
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
  gap_scale_ = ChooseGapScale();
}

// Goes by the median of a few leaves, since padding or an outlier may make the whole cloud any size.
template <typename T>
T KdTree<T>::ChooseGapScale() const {
  constexpr int kSamples = 7;
  T widths[kSamples] = {};
  for (int sample = 0; sample < kSamples; ++sample) {
    int64_t node = sample * nodes.size() / kSamples;
    while (!nodes[node].is_leaf()) ++node;
    for (int64_t i = 0; i < rows.features; ++i)
      widths[sample] = std::max(widths[sample], Box(node)[2 * i + 1] - Box(node)[2 * i]);
  }
  T* const end = std::remove(widths, widths + kSamples, 0);
  T* const median = widths + (end - widths) / 2;
  if (end == widths) return 1;
  std::nth_element(widths, median, end);
  const int exponent = std::ilogb(*median);
  return TwoTo<T>(exponent < -kTrustedExponent<T> / 2 - 10 ? kRescueShift<T>
                  : exponent > kBias<T> / 2 - 2            ? -kRescueShift<T>
                                                           : 0);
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
