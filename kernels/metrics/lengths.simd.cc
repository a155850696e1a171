#include "kernels/metrics/lengths.h"

#include "base/float_mode.h"
#include "kernels/metrics/norms.h"
#include "kernels/runtime/pool.h"

namespace cdist::CDIST_TARGET {
namespace {

// A partial sum of products is at most half the sum of both rows' squares so far. So each rounding on the way
// to |a|^2 + |b|^2 - 2 a.b costs at most one unit for each square that it covers. This table counts the
// roundings that cover a feature, by the feature's place in a slab. The average is 21.
template <typename T>
constexpr auto kRoundings = [] {
  constexpr int kChunks = kMaxSlab / kProductChunk, kUnfused = kVectorBytes == 16;
  constexpr int kOfLengths = 1, kAddingLengths = 1;
  std::array<T, kMaxSlab> roundings{};
  for (int i = 0; i < kMaxSlab; ++i) {
    const int in_chunk = kProductChunk - i % kProductChunk,
              adding_chunks = kChunks - std::max<int>(i / kProductChunk, 1);
    roundings[i] = in_chunk + kUnfused + adding_chunks + kOfLengths + kAddingLengths;
  }
  return roundings;
}();

// Converts the low or high half of `x` to doubles. If x holds doubles already, `half` must be 0.
template <typename V>
CDIST_INLINE Vector<double> Widen(V x, int half) {
  Vector<Lane<V>, kLanes<double>> lanes;
  std::memcpy(&lanes, reinterpret_cast<const char*>(&x) + half * sizeof lanes, sizeof lanes);
#ifdef __AVX512F__
  if constexpr (std::is_same_v<Lane<V>, float>)
    return _mm512_cvtps_pd(lanes);  // GCC would convert in two halves.
#elif defined(__AVX2__)
  if constexpr (std::is_same_v<Lane<V>, float>) return _mm256_cvtps_pd(lanes);
#endif
  return __builtin_convertvector(lanes, Vector<double>);
}

// The squares are summed in double, so that a float result is rounded only once.
template <typename T>
void MeasureLengths(const Rows& rows, Lengths<T> lengths) {
  using V = Vector<T>;
  using Wide = Vector<double>;
  constexpr int kWidth = kLanes<T>, kHalves = kWidth / kLanes<double>;
  alignas(kVectorBytes) T buffer[kWidth * kMaxSlab];
  const int64_t ahead = kWidth * rows.features * sizeof(T);
  for (int64_t row = 0; row < rows.count; row += kWidth) {
    const Rows group = rows.Slice(row, kWidth);
    Wide squares[kWidth], totals[kHalves] = {}, excess[kHalves] = {};
    V errors[kWidth];
    Store(lengths.errors + row, V{});
    for (int64_t feature = 0; feature < rows.features; feature += kMaxSlab) {
      const int64_t count = std::min(kMaxSlab, rows.features - feature);
      const T* sources[kWidth];
      StageLanes(group, {feature, count}, buffer, sources);
      const FloatMode mode(Denormals::kMayFlush);
      for (int lane = 0; lane < group.count; ++lane) {
        Wide square[kHalves] = {};
        V error = {};
        const auto add = [&](V x, int64_t i) {
          error = MulAdd(x * x, Load(&kRoundings<T>[i]), error);
          CDIST_UNROLL
          for (int j = 0; j < kHalves; ++j) square[j] = MulAdd(Widen(x, j), Widen(x, j), square[j]);
        };
        int64_t i = 0;
        for (; i + kWidth <= count; i += kWidth) {
          // This is the first pass over the rows, so it is bound by memory.
          PrefetchAhead(sources[lane] + i, ahead);
          add(Load(sources[lane] + i), i);
        }
        if (i < count) add(LoadFirst(sources[lane] + i, count - i), i);
        squares[lane] = SumPairwise(square), errors[lane] = error;
      }
      for (int lane = group.count; lane < kWidth; ++lane)
        squares[lane] = squares[lane - 1], errors[lane] = errors[lane - 1];
      Store(lengths.errors + row, Load(lengths.errors + row) + SumLanes(errors));
      for (int j = 0; j < kHalves; ++j) {
        AddCompensated(SumLanes(squares + j * kLanes<double>), totals[j], excess[j]);
        Store(lengths.squares + row + j * kLanes<double>,
              __builtin_convertvector(totals[j], Vector<T, kLanes<double>>));
      }
    }
    const V total = Load(lengths.squares + row);
    // Adding the slabs takes one rounding each, or two in all if it is compensated.
    const int64_t slabs = CeilDiv(rows.features, kMaxSlab),
                  adding_slabs = slabs > kPlainProductSlabs ? 2 : slabs - 1;
    const FloatMode mode(Denormals::kMayFlush);
    Store(lengths.errors + row,
          MulAdd(Load(lengths.squares + row), Splat<T>(adding_slabs), Load(lengths.errors + row)));
    Store(lengths.squares + row, total < std::numeric_limits<T>::max() / 8 ? total : Splat(kInfinity<T>));
  }
}

template <typename T>
Lengths<T> MeasureAllLengths(const Rows& rows, std::unique_ptr<T[]>& storage) {
  constexpr int kWidth = kLanes<T>;
  const int64_t padded = RoundUp(rows.count, kWidth);
  storage.reset(new T[2 * padded]);
  const Lengths<T> lengths{storage.get(), storage.get() + padded, rows.first};
  ParallelFor(padded / kWidth, 0.5 * kWidth * rows.features, [&](int64_t begin, int64_t end) {
    MeasureLengths(rows.Slice(begin * kWidth, (end - begin) * kWidth), lengths.From(begin * kWidth));
  });
  return lengths;
}

}  // namespace

template <typename T>
KnownLengths<T>::KnownLengths(const DistanceJob& job) {
  const Pairs& pairs = job.pairs;
  if (!IsEuclidean(job.metric) || pairs.features < kMinProductFeatures) return;
  const int64_t shared = pairs.batch.Varying(true, true).Count();
  const int64_t first_rows = pairs.batch.Varying(true, false).Count() * pairs.rows;
  const int64_t second_rows = pairs.batch.Varying(false, true).Count() * pairs.x2_rows;
  if (second_rows > kMaxBlock)
    first = MeasureAllLengths({job.x1, pairs.features, 0, shared * first_rows}, storage_[0]);
  if (first_rows > kMaxBlock && !job.normalises_x2)
    second = MeasureAllLengths({job.x2, pairs.features, 0, shared * second_rows}, storage_[1]);
}

template <typename T>
KnownLengths<T>::KnownLengths(const Rows& x2) {
  if (x2.features >= kMinProductFeatures) second = MeasureAllLengths(x2, storage_[1]);
}

template <typename T>
T GetLengths(const Rows& rows, Lengths<T> known, Lengths<T> lengths) {
  if (known.squares == nullptr) {
    MeasureLengths(rows, lengths);
  } else {
    const int64_t padded = RoundUp(rows.count, kLanes<T>);
    for (int64_t row = 0; row < padded; ++row) {
      const int64_t index = rows.Index(std::min(row, rows.count - 1)) - known.first_row;
      lengths.squares[row] = known.squares[index], lengths.errors[row] = known.errors[index];
    }
  }
  return *std::max_element(lengths.squares, lengths.squares + rows.count);
}

template class KnownLengths<float>;
template class KnownLengths<double>;
template float GetLengths(const Rows&, Lengths<float>, Lengths<float>);
template double GetLengths(const Rows&, Lengths<double>, Lengths<double>);

}  // namespace cdist::CDIST_TARGET
