#include "kernels/vector/search/rounding.h"

#include "kernels/vector/search/integer_product.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

// Or 0, for none. It reorders them.
template <typename T>
T MedianOfFinite(T* values, int64_t count) {
  count = std::remove_if(values, values + count, [](T value) { return !std::isfinite(value); }) - values;
  std::nth_element(values, values + count / 2, values + count);
  return count > 0 ? values[count / 2] : 0;
}

// Writes x, as one vector for each feature, and returns |x|^2.
template <typename T>
Vector<float> Centre(const Rows& rows, const Frame<T>& frame, float* x) {
  alignas(kVectorBytes) T panels[kPanelRows * kMaxSlab];
  Vector<float> square = {};
  for (int64_t first = 0; first < rows.features; first += kMaxSlab) {
    const int64_t count = std::min(kMaxSlab, rows.features - first);
    PackPanels(rows, {first, count}, panels);
    const FloatMode mode(Denormals::kMayFlush);
    Vector<float> sums[4] = {square};
    for (int64_t i = 0; i < count; ++i) {
      float* to = x + (first + i) * kPanelRows;
      for (int lane = 0; lane < kPanelRows; lane += kLanes<T>) {
        const T* from = panels + (lane < rows.count ? lane * count : 0) + i * kLanes<T>;
        const Vector<T> moved = (Load(from) - frame.centre[first + i]) * frame.scale;
        Store(to + lane, __builtin_convertvector(moved, Vector<float, kLanes<T>>));
      }
      // Rotating four sums hides the time that each takes.
      const Vector<float> sum = MulAdd(Load(to), Load(to), sums[0]);
      sums[0] = sums[1], sums[1] = sums[2], sums[2] = sums[3], sums[3] = sum;
    }
    square = SumPairwise(sums);
  }
  return square;
}

}  // namespace

template <typename T>
Frame<T>::Frame(const Rows& sample, bool is_centred) : centre(sample.features) {
  std::vector<T> values(sample.count * sample.features), column(sample.count), sizes(sample.count);
  for (int64_t row = 0; row < sample.count; ++row) {
    ReadFloats(sample.x, sample.Offset(row), sample.features, &values[row * sample.features]);
  }
  for (int64_t feature = 0; feature < sample.features; ++feature) {
    for (int64_t row = 0; row < sample.count; ++row) column[row] = values[row * sample.features + feature];
    centre[feature] = is_centred ? MedianOfFinite(column.data(), sample.count) : 0;
    for (int64_t row = 0; row < sample.count; ++row) {
      sizes[row] = std::max(sizes[row], std::abs(values[row * sample.features + feature] - centre[feature]));
    }
  }
  const T size = MedianOfFinite(sizes.data(), std::remove(sizes.begin(), sizes.end(), 0) - sizes.begin());
  // Even at the smallest scale, a row whose centring overflows is longer than kLongest.
  scale = TwoTo<T>(size > 0 ? std::clamp(-std::ilogb(size), 64 - kBias<T>, kBias<T> - 1) : 0);
}

template <typename T>
void RoundedRows::Fill(int64_t row, const Rows& rows, const Frame<T>& frame) {
  using V = Vector<float>;
  using Bits = Vector<uint32_t>;
  std::vector<float>& x = Scratch<std::vector<float>>();
  x.resize(2 * words_per_row * kPanelRows);
  Store(&x[(2 * words_per_row - 1) * kPanelRows], V{});  // For an odd number of features.
  const V length = rows.count > 0 ? Sqrt(Centre(rows, frame, x.data())) : V{};
  const Mask<V> is_rounded = (length >= kShortest) & (length < kLongest);
  const V factor = is_rounded ? kRoundedLength / length : V{};
  Integers square = {};
  {
    const FloatMode mode(Denormals::kMayFlush);
    // Adding this leaves the nearest integer in the low bits.
    const auto rounded = [&](int64_t feature) {
      return Bits(MulAdd(Load(&x[feature * kPanelRows]), factor, Splat(0x1.8p23f)));
    };
    int32_t* words = Words(row);
    for (int64_t i = 0, end = words_per_row; i < end; ++i) {
      const Integers word = Integers((rounded(2 * i) & 0xffff) | rounded(2 * i + 1) << 16) & is_rounded;
      Store(words + i * kPanelRows, word);
      square = AddProducts<false>(square, word, word);
    }
  }
  const V step = is_rounded ? 1 / factor : V{};
  Store(Steps(row), step);
  Store(Squares(row),
        length < kLongest ? step * step * __builtin_convertvector(square, V) : Splat(kInfinity<float>));
  std::fill(Squares(row + rows.count), Squares(row + kPanelRows), kInfinity<float>);
}

template struct Frame<float>;
template struct Frame<double>;
template void RoundedRows::Fill(int64_t, const Rows&, const Frame<float>&);
template void RoundedRows::Fill(int64_t, const Rows&, const Frame<double>&);

}  // namespace CDIST_TARGET
}  // namespace cdist
