// floor_divide: converts a chunk of each operand to one of five types, divides, and converts the floors.
#include "kernels/floor_divide/floor_divide.h"

#include <algorithm>

#include "kernels/floor_divide/cast.h"
#include "kernels/floor_divide/complex.h"
#include "kernels/runtime/pool.h"

namespace cdist {
namespace {

template <typename T>
struct Buffers {
  alignas(kVectorBytes) T operands[2][kMaxChunk], floors[kMaxChunk], stored[kMaxChunk];
};

template <typename T>
bool HasZero(const T* values, int64_t count) {
  int64_t i = 0;
  if constexpr (!kIsComplex<T>) {
    Mask<Vector<T>> zeros{};
    for (; i + kLanes<T> <= count; i += kLanes<T>) zeros |= Load(values + i) == 0;
    if (LaneBits(Mask<Vector<float>>(zeros) != 0) != 0) return true;
  }
  return std::count(values + i, values + count, T()) != 0;
}

// The memory just after a chunk's, which the next chunk usually reads or writes.
struct Ahead {
  uintptr_t address, item_size;

  Ahead From(int64_t offset) const { return {address + offset * item_size, item_size}; }
  void Prefetch(int64_t index) const {
    __builtin_prefetch(reinterpret_cast<void*>(address + index * item_size));
  }
};

// Division is slow and touches little memory, so this loop also prefetches the next chunk.
template <typename T, Vector<T> kFloor(Vector<T>, Vector<T>)>
void DivideVectors(const T* a, const T* b, int64_t count, T* floors, std::array<Ahead, 3> ahead) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    Store(floors + i, kFloor(Load(a + i), Load(b + i)));
    CDIST_UNROLL
    for (const Ahead& array : ahead) array.Prefetch(i);
  }
  for (; i < count; ++i) floors[i] = kFloor(Splat(a[i]), Splat(b[i]))[0];
}

template <typename T>
void Divide(bool is_integral, const T* a, const T* b, int64_t count, T* floors, std::array<Ahead, 3> ahead) {
  if constexpr (!std::is_floating_point_v<T>) {
    for (int64_t i = 0; i < count; ++i) floors[i] = FloorOfQuotient(a[i], b[i]);
  } else if (is_integral) {
    DivideVectors<T, FloorOfIntegerQuotients>(a, b, count, floors, ahead);
  } else {
    DivideVectors<T, FloorOfQuotients>(a, b, count, floors, ahead);
  }
}

// `dtype` is the dtype of T. Arrays of that dtype are used in place.
template <typename T>
void DivideIn(DType dtype, const Division& job, double cycles) {
  const Chunks chunks(job.a.shape, job.b.shape, job.y.shape, job.mapped);
  const bool is_integral = job.result_dtype <= DType::kUInt64;
  const bool converts_twice = job.result_dtype != job.y.dtype && job.result_dtype != dtype;
  const bool writes_directly = job.y.dtype == dtype && !converts_twice;

  const auto start_of = [](Array array) {
    return Ahead{uintptr_t(array.data), uintptr_t(Info(array.dtype).size)};
  };
  const Ahead a_start = start_of(job.a), b_start = start_of(job.b), y_start = start_of(job.y);
  const auto read = [&](int operand, const Chunk& chunk, Buffers<T>& buffers) -> const T* {
    const Array from = operand == 0 ? Array(job.a) : Array(job.b);
    const uint16_t* pattern = chunks.Pattern(operand);
    const int64_t start = chunk.starts[operand], length = pattern[chunk.count - 1] + 1;
    T* const values = buffers.operands[operand];
    T* const converted = length == chunk.count ? values : buffers.stored;
    if (from.dtype != dtype) ReadChunk(from, start, length, converted);
    const T* const source = from.dtype == dtype ? from.As<T>() + start : converted;
    if (length == chunk.count) return source;
    if (length == 1) {
      std::fill_n(values, kMaxChunk, T(source[0]));
    } else {
      for (int64_t i = 0; i < chunk.count; ++i) values[i] = source[pattern[i]];
    }
    return values;
  };

  ParallelFor(chunks.Count(), cycles * kMaxChunk, [&](int64_t begin, int64_t end) {
    Buffers<T>& buffers = Scratch<Buffers<T>>();
    for (int64_t index = begin; index < end; ++index) {
      const Chunk chunk = chunks.At(index);
      const T *a = read(0, chunk, buffers), *b = read(1, chunk, buffers);
      if (is_integral && HasZero(b, chunk.count)) {
        Refuse("FloorDiv", "'other' must not hold an integer zero: division by zero.");
      }
      Divide(is_integral, a, b, chunk.count, writes_directly ? job.y.As<T>() + chunk.offset : buffers.floors,
             {a_start.From(chunk.starts[0] + chunk.count), b_start.From(chunk.starts[1] + chunk.count),
              y_start.From(chunk.offset + chunk.count)});
      if (converts_twice) {
        WriteChunk(buffers.floors, chunk.count, {buffers.stored, job.result_dtype}, 0);
        ReadChunk({buffers.stored, job.result_dtype}, 0, chunk.count, buffers.floors);
      }
      if (!writes_directly) WriteChunk(buffers.floors, chunk.count, job.y, chunk.offset);
    }
  });
}

}  // namespace

// Integers divide as floats wherever a float holds them: processors have no vector division of integers.
template <>
void FloorDivide<kTarget>(const Division& job) {
  if (ElementCount(job.y.shape) == 0) return;
  switch (job.compute_dtype) {
    case DType::kInt32:
    case DType::kUInt32:
    case DType::kFloat64:
      return DivideIn<double>(DType::kFloat64, job, 4);
    case DType::kInt64:
      return DivideIn<int64_t>(DType::kInt64, job, 15);
    case DType::kUInt64:
      return DivideIn<uint64_t>(DType::kUInt64, job, 15);
    case DType::kComplex64:
    case DType::kComplex128:
      return DivideIn<std::complex<double>>(DType::kComplex128, job, 100);
    default:
      return DivideIn<float>(DType::kFloat32, job, 2);
  }
}

template <>
bool FindsZero<kTarget>(const void* integers, int64_t count, int64_t item_size) {
  switch (item_size) {
    case 1:
      return HasZero(static_cast<const uint8_t*>(integers), count);
    case 2:
      return HasZero(static_cast<const uint16_t*>(integers), count);
    case 4:
      return HasZero(static_cast<const uint32_t*>(integers), count);
    default:
      return HasZero(static_cast<const uint64_t*>(integers), count);
  }
}

}  // namespace cdist
