#include "kernels/nearest/quantise.h"

#include <tuple>

#include "kernels/nearest/integer_microkernel.h"

namespace cdist::CDIST_TARGET {
namespace {

// Returns 0 if no value is finite. Reorders the values.
template <typename T>
T MedianOfFinite(T* values, int64_t count) {
  count = std::remove_if(values, values + count, [](T value) { return !std::isfinite(value); }) - values;
  std::nth_element(values, values + count / 2, values + count);
  return count > 0 ? values[count / 2] : 0;
}

using Floats = Vector<float>;

// Writes a centred, scaled row to x, padded with zeros. Returns each lane's sum of squares and largest size.
template <typename T>
CDIST_INLINE std::pair<Floats, Floats> Centre(const T* row, int64_t features, const Frame<T>& frame,
                                              float* x) {
  const T *const centre = frame.centre.data(), scale = frame.scale;
  Floats squares = {};
  Integers peaks = {};  // Magnitudes keep their order as integers.
  const auto move = [&](int64_t first, auto load) __attribute__((always_inline)) {
    CDIST_UNROLL
    for (int j = 0; j < kPanelRows; j += kLanes<T>) {
      const int64_t i = first + j;
      Store(x + i,
            __builtin_convertvector((load(row, i) - load(centre, i)) * scale, Vector<float, kLanes<T>>));
    }
    const Floats moved = Load(x + first);
    squares = MulAdd(moved, moved, squares), peaks = Max(Integers(Abs(moved)), peaks);
  };
  int64_t first = 0;
  for (; first + kPanelRows <= features; first += kPanelRows) {
    move(first, [](const T* from, int64_t i) { return Load(from + i); });
  }
  if (first < features)
    move(first, [=](const T* from, int64_t i) { return LoadFirst(from + i, features - i); });
  return {squares, Floats(peaks)};
}

// Writes the integers nearest to x * factor, and returns each lane's sum of squared errors. The row is cut
// into kPerWord runs, and a word takes one integer from each, so that nothing moves between lanes.
template <int kPerWord>
CDIST_INLINE Floats Quantise(const float* x, int64_t words, float factor, float* to) {
  using Bits = Vector<uint32_t>;
  constexpr int kWidth = 32 / kPerWord;
  constexpr float kRounder = 0x1.8p23;  // Adding it leaves the nearest integer in the low bits.
  Floats errors = {};
  for (int64_t i = 0; i < words; i += kPanelRows) {
    Bits word = {};
    Floats squares = {};
    CDIST_UNROLL
    for (int j = 0; j < kPerWord; ++j) {
      const Floats scaled = Load(x + j * words + i) * factor, rounded = scaled + kRounder;
      const Floats error = scaled - (rounded - kRounder);
      word |= (Bits(rounded) & ((1u << kWidth) - 1)) << j * kWidth, squares = MulAdd(error, error, squares);
    }
    Store(to + i, Floats(word));
    errors += FirstLanes<float>(words - i) ? squares : Floats{};
  }
  return errors;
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
void QuantisedRows::Fill(int64_t row, const Rows& rows, const Rows& next, const Frame<T>& frame,
                         bool are_queries) {
  struct Buffers {
    std::vector<T> converted;
    std::vector<float> x, words;
  };
  Buffers& buffers = Scratch<Buffers>();
  const int64_t features = rows.features, stride = RoundUp(words_per_row, kPanelRows);
  const int64_t padded = RoundUp(features, kPanelRows);
  const bool is_ready = rows.x.dtype == kDTypeOf<T>, in_8_bits = precision == Precision::kInt8;
  buffers.converted.resize(kPanelRows * features * !is_ready), buffers.x.resize(kPanelRows * (padded + 1));
  buffers.words.resize(kPanelRows * stride);
  const T* sources[kPanelRows];
  for (int64_t i = 0; i < rows.count; ++i) {
    if (!is_ready) ReadFloats(rows.x, rows.Offset(i), features, &buffers.converted[i * features]);
    sources[i] = is_ready ? rows.x.As<T>() + rows.Offset(i) : &buffers.converted[i * features];
  }
  // The prefetches are spread over both passes, so that memory is never idle.
  const auto look_ahead = [&](int64_t step) {
    if (step % 2 == 0 && step / 2 < next.count) Prefetch(next.Slice(step / 2, 1));
  };

  const FloatMode mode(Denormals::kMayFlush);
  Floats squares[kPanelRows] = {}, peaks[kPanelRows] = {}, errors[kPanelRows] = {};
  for (int64_t i = 0; i < rows.count; ++i) {
    look_ahead(i);
    std::tie(squares[i], peaks[i]) = Centre(sources[i], features, frame, &buffers.x[i * padded]);
  }
  const Floats length = Sqrt(SumLanes(squares)),
               peak = JoinLanes(peaks, [](Floats a, Floats b) { return Max(a, b); });
  const Integers is_quantised = (length >= kShortest) & (length < kLongest);
  const Floats factor = is_quantised ? (in_8_bits ? 127 / peak : kQuantisedLength / length) : Floats{};
  for (int64_t i = 0; i < rows.count; ++i) {
    look_ahead(kPanelRows + i);
    float *const x = &buffers.x[i * padded], *const words = &buffers.words[i * stride];
    errors[i] = in_8_bits ? Quantise<4>(x, words_per_row, factor[i], words)
                          : Quantise<2>(x, words_per_row, factor[i], words);
  }
  // The words are typed as floats, which is safe because packing only moves them.
  int32_t* const panel = Words(row);
  PackPanels({{buffers.words.data(), DType::kFloat32}, stride, 0, kPanelRows}, {0, words_per_row},
             reinterpret_cast<float*>(panel));
  const Integers offsets = Splat<int32_t>(kByteOffset * 0x01010101u);
  Integers square = {}, excess = {};
  for (int64_t i = 0, end = words_per_row * kPanelRows; i < end; i += kPanelRows) {
    const Integers word = Load(panel + i) & is_quantised;
    square = in_8_bits ? AddByteProducts(square, word, word ^ offsets)
                       : AddShortProducts<false>(square, word, word);
    if (in_8_bits) excess = AddByteProducts(excess, word, offsets);
    Store(panel + i, in_8_bits && !are_queries ? word ^ offsets : word);
  }
  const Floats step = is_quantised ? 1 / factor : Floats{};
  Store(Corrections(row), -excess), Store(Steps(row), step);
  Store(Squares(row), length < kLongest ? step * step * __builtin_convertvector(square - excess, Floats)
                                        : Splat(kInfinity<float>));
  std::fill(Squares(row + rows.count), Squares(row + kPanelRows), kInfinity<float>);
  // The constants cover the roundings of x itself, of the step, and of this sum.
  Store(Errors(row), is_quantised ? Sqrt(SumLanes(errors)) * step * 1.001f + length * 0x1p-21f : Floats{});
}

template struct Frame<float>;
template struct Frame<double>;
template void QuantisedRows::Fill(int64_t, const Rows&, const Rows&, const Frame<float>&, bool);
template void QuantisedRows::Fill(int64_t, const Rows&, const Rows&, const Frame<double>&, bool);

}  // namespace cdist::CDIST_TARGET
