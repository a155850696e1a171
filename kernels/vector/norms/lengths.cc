#include "kernels/vector/norms/lengths.h"

#include "kernels/float_mode.h"
#include "kernels/pool.h"
#include "kernels/vector/norms/all.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

template <typename T>
void MeasureLengths(const Rows& rows, T* lengths) {
  using V = Vector<T>;
  constexpr int kWidth = kLanes<T>, kParts = 16 / kWidth;  // 16 sums of 8 squares, then a tree 4 deep.
  alignas(kVectorBytes) T buffer[kWidth * kMaxSlab];
  for (int64_t row = 0; row < rows.count; row += kWidth) {
    const Rows part = rows.Part(row, kWidth);
    V total = {}, excess = {};
    for (int64_t feature = 0; feature < rows.features; feature += kMaxSlab) {
      const int64_t count = std::min(kMaxSlab, rows.features - feature);
      const T* sources[kWidth];
      StageLanes(part, {feature, count}, buffer, sources);
      const FloatMode mode(Denormals::kMayFlush);
      V square[kWidth];
      for (int lane = 0; lane < kWidth; ++lane) {
        const T* values = sources[lane];
        V sums[kParts] = {};
        const auto add = [&](int part, V x) { sums[part] = MulAdd(x, x, sums[part]); };
        int64_t i = 0;
        for (; i + 16 <= count; i += 16) {
          CDIST_UNROLL
          for (int j = 0; j < kParts; ++j) add(j, Load(values + i + j * kWidth));
        }
        CDIST_UNROLL
        for (int j = 0; j < kParts; ++j, i += kWidth) {
          if (i < count) add(j, LoadFirst(values + i, count - i));
        }
        square[lane] = SumPairwise(sums);
      }
      Transpose(square);
      AddCompensated(SumPairwise(square), total, excess);
      Store(lengths + row, total);  // Inside the float mode.
    }
    Store(lengths + row, total < std::numeric_limits<T>::max() / 8 ? total : Splat(kInfinity<T>));
  }
}

template <typename T>
std::unique_ptr<T[]> MeasureAllLengths(const Rows& rows) {
  constexpr int kWidth = kLanes<T>;
  std::unique_ptr<T[]> lengths(new T[RoundUp(rows.count, kWidth)]);
  ParallelFor(CeilDiv(rows.count, kWidth), 0.3 * kWidth * rows.features, [&](int64_t begin, int64_t end) {
    MeasureLengths(rows.Part(begin * kWidth, (end - begin) * kWidth), &lengths[begin * kWidth]);
  });
  return lengths;
}

}  // namespace

template <typename T>
KnownLengths<T>::KnownLengths(const Distances& job) {
  const Pairs& pairs = job.pairs;
  if (!IsEuclidean(job.metric) || pairs.features < kFewestForProduct) return;
  const int64_t shared = pairs.batch.Varying(true, true).Count();
  const int64_t first_rows = pairs.batch.Varying(true, false).Count() * pairs.rows;
  const int64_t second_rows = pairs.batch.Varying(false, true).Count() * pairs.x2_rows;
  if (second_rows > kMaxBlock) first = MeasureAllLengths<T>({job.x1, pairs.features, 0, shared * first_rows});
  if (first_rows > kMaxBlock) {
    second = MeasureAllLengths<T>({job.x2, pairs.features, 0, shared * second_rows});
  }
}

template <typename T>
T GetLengths(const Rows& rows, const T* known, T* lengths) {
  if (known == nullptr) {
    MeasureLengths(rows, lengths);
  } else {
    const int64_t padded = RoundUp(rows.count, kLanes<T>);
    for (int64_t row = 0; row < padded; ++row) {
      lengths[row] = known[rows.Index(std::min(row, rows.count - 1))];
    }
  }
  return *std::max_element(lengths, lengths + rows.count);
}

template struct KnownLengths<float>;
template struct KnownLengths<double>;
template float GetLengths(const Rows&, const float*, float*);
template double GetLengths(const Rows&, const double*, double*);

}  // namespace CDIST_TARGET
}  // namespace cdist
