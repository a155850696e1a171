#include "kernels/metrics/block.h"

namespace cdist::CDIST_TARGET {
namespace {

// Copies whole cache lines with non-temporal stores, and the two ends with ordinary ones.
template <typename T>
void Stream(const T* from, int64_t count, T* to) {
  constexpr int64_t kLine = 64 / sizeof(T);
  const int64_t head = std::min<int64_t>(-reinterpret_cast<uintptr_t>(to) / sizeof(T) % kLine, count);
  const int64_t tail = count - (count - head) % kLine;
  std::copy(from, from + head, to);
  for (int64_t i = head; i < tail; i += kLanes<T>) StoreNonTemporal(to + i, Load(from + i));
  std::copy(from + tail, from + count, to + tail);
}

template <typename T>
void MeasureAsGiven(Metric metric, const Rows& first, const Rows& second, Matrix<T> out,
                    const KnownLengths<T>& known) {
  WithNorm(metric, [&](auto norm) { norm.Measure(first, second, known, out); });
}

}  // namespace

template <typename T>
void MeasureBlock(Metric metric, const Rows& first, const Rows& second, Matrix<T> out,
                  const KnownLengths<T>& known) {
  if (2 * second.count >= kLanes<T> || first.count <= second.count) {
    return MeasureAsGiven(metric, first, second, out, known);
  }
  // Few columns would leave most lanes idle. Every norm is symmetric, so measure the transpose.
  struct Swapped : BlockBuffer<T> {};
  const Matrix<T> swapped = Scratch<Swapped>().matrix();
  MeasureAsGiven(metric, second, first, swapped, {});
  for (int64_t column = 0; column < second.count; ++column) {
    for (int64_t row = 0; row < first.count; ++row) out[row][column] = swapped[column][row];
  }
}

template <typename T>
void WriteBlock(const Pairs& pairs, const Block& block, Matrix<T> values, Array y) {
  if (pairs.layout == Layout::kAll && block.list == nullptr && pairs.columns < kLanes<T>) {
    // Short rows follow each other in y, and are quicker to write all at once.
    T joined[(kMaxBlock + 1) * kLanes<T>];
    for (int64_t row = 0; row < block.rows; ++row) Store(joined + row * block.columns, Load(values[row]));
    return WriteFloats(joined, block.rows * block.columns, y, pairs.RunOf(block, 0).offset);
  }
  const bool is_streamed = IsStreamed<T>(pairs, y);
  for (int64_t row = 0; row < block.rows; ++row) {
    const Run run = pairs.RunOf(block, row);
    PrefetchAhead(pairs, block, row, y, is_streamed);
    if (is_streamed) {
      Stream(values[row] + run.column, run.count, y.As<T>() + run.offset);
    } else if (run.count > 0) {
      WriteFloats(values[row] + run.column, run.count, y, run.offset);
    }
  }
  if (is_streamed) EndStreams();
}

template void WriteBlock(const Pairs&, const Block&, Matrix<float>, Array);
template void WriteBlock(const Pairs&, const Block&, Matrix<double>, Array);
template void MeasureBlock(Metric, const Rows&, const Rows&, Matrix<float>, const KnownLengths<float>&);
template void MeasureBlock(Metric, const Rows&, const Rows&, Matrix<double>, const KnownLengths<double>&);

}  // namespace cdist::CDIST_TARGET
