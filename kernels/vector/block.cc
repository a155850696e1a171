#include "kernels/vector/block.h"

#include "kernels/vector/norms.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

template <typename T>
struct Spare {
  BlockBuffer<T> widened, swapped;
};

template <int kHalves, typename T>
void MeasureLp(double p, const Rows& first, const Rows& second, Matrix<T> out) {
  Sweep(LInf(), first, second, out);
  Sweep(Lp<T, kHalves>(p), first, second, out);
}

// The root multiplies the sum's rounding error by 1 / p, so small p needs the digits of a double.
void MeasureSmallP(double p, const Rows& first, const Rows& second, Matrix<double> out) {
  MeasureLp<0>(p, first, second, out);
}

void MeasureSmallP(double p, const Rows& first, const Rows& second, Matrix<float> out) {
  const Matrix<double> wide = Scratch<Spare<double>>().widened.matrix();
  MeasureSmallP(p, first, second, wide);
  for (int64_t row = 0; row < first.count; ++row) {
    WriteFloats(wide[row], second.count, {out[row], DType::kFloat32}, 0);
  }
}

// Copies whole cache lines past the cache, and the ends in the usual way.
template <typename T>
void Stream(const T* from, int64_t count, T* to) {
  constexpr int64_t kLine = 64 / sizeof(T);
  const int64_t head = std::min<int64_t>(-reinterpret_cast<uintptr_t>(to) / sizeof(T) % kLine, count);
  const int64_t tail = count - (count - head) % kLine;
  std::copy(from, from + head, to);
  for (int64_t i = head; i < tail; i += kLanes<T>) StorePastCache(to + i, Load(from + i));
  std::copy(from + tail, from + count, to + tail);
}

template <typename T>
void MeasureAsGiven(Metric metric, const Rows& first, const Rows& second, Matrix<T> out,
                    const KnownLengths<T>& known) {
  const double p = metric.p;
  if (p == 2) return MeasureEuclidean(metric.squared, first, second, known, out);
  if (p == 1) return void(Sweep(L1(), first, second, out));
  if (p == 0) return void(Sweep(L0(), first, second, out));
  if (std::isinf(p)) return void(Sweep(LInf(), first, second, out));
  if (p == 1.5) return MeasureLp<3>(p, first, second, out);
  if (p == 3) return MeasureLp<6>(p, first, second, out);
  if (p == 4) return MeasureLp<8>(p, first, second, out);
  if (p < 1) return MeasureSmallP(p, first, second, out);
  MeasureLp<0>(p, first, second, out);
}

}  // namespace

template <typename T>
void MeasureBlock(Metric metric, const Rows& first, const Rows& second, Matrix<T> out,
                  const KnownLengths<T>& known) {
  if (2 * second.count >= kLanes<T> || first.count <= second.count) {
    return MeasureAsGiven(metric, first, second, out, known);
  }
  // Few columns would leave most lanes idle, and the norms are symmetric.
  const Matrix<T> swapped = Scratch<Spare<T>>().swapped.matrix();
  MeasureAsGiven(metric, second, first, swapped, {});
  for (int64_t column = 0; column < second.count; ++column) {
    for (int64_t row = 0; row < first.count; ++row) out[row][column] = swapped[column][row];
  }
}

template <typename T>
void WriteBlock(const Pairs& pairs, const Block& block, Matrix<T> values, Array y) {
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

}  // namespace CDIST_TARGET
}  // namespace cdist
