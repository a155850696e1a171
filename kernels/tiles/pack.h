// Packing: converts a slab of some rows to the type and the layout that a microkernel reads.
#pragma once

#include "kernels/pairs/pairs.h"
#include "kernels/simd/convert.h"

namespace cdist::CDIST_TARGET {

// A range of features.
struct Slab {
  int64_t first, count;
};

template <typename T>
struct Matrix {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  Matrix From(int64_t row) const { return {data + row * stride, stride}; }
};

// Multiplies whole vectors of values by 2^shift. Overflow saturates, and denormal results become 0.
template <typename T>
void Scale(T* values, int64_t count, int shift);

// The slab as a row-major matrix: in place if possible, or else in `buffer`, which holds kMaxSlab a row.
template <typename T>
Matrix<const T> Stage(const Rows& rows, Slab slab, T* buffer);

// Copies one row's slab, and pads its last vector with zeros. Ignores rows.shift.
template <typename T>
CDIST_INLINE void ReadPadded(const Rows& rows, int64_t row, Slab slab, T* to) {
  const int64_t offset = rows.Offset(row) + slab.first;
  if (rows.x.dtype == kDTypeOf<T>) {
    const T* from = rows.x.As<T>() + offset;
    for (int64_t i = 0; i < slab.count; i += kLanes<T>) Store(to + i, LoadFirst(from + i, slab.count - i));
  } else {
    Store(to + (slab.count - 1) / kLanes<T> * kLanes<T>, Vector<T>{});
    ReadFloats(rows.x, offset, slab.count, to);
  }
}

// Points sources[lane] at the slab of each of at most kLanes rows. Spare lanes repeat the last row.
template <typename T>
CDIST_INLINE void StageLanes(const Rows& rows, Slab slab, T* buffer, const T* (&sources)[kLanes<T>]) {
  const bool is_picked_in_place = rows.picks != nullptr && rows.x.dtype == kDTypeOf<T> && rows.shift == 0;
  const int64_t last = rows.count - 1, *picks = rows.picks;
  if (is_picked_in_place) {
    const Matrix<const T> all{rows.x.As<T>() + rows.first * rows.features + slab.first, rows.features};
    CDIST_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) sources[lane] = all[picks[std::min<int64_t>(lane, last)]];
  } else {
    const Matrix<const T> staged = Stage(rows, slab, buffer);
    CDIST_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) sources[lane] = staged[std::min<int64_t>(lane, last)];
  }
}

// The address is formed as an integer, because it may lie past the end of the array.
CDIST_INLINE void PrefetchAhead(const void* place, int64_t bytes = 2048) {
  __builtin_prefetch(reinterpret_cast<const char*>(uintptr_t(place) + bytes));
}

// Prefetches the first kilobyte of some elements that are about to be written.
CDIST_INLINE void PrefetchToWrite(Array to, int64_t offset, int64_t count) {
  const int64_t size = Info(to.dtype).size, bytes = std::min<int64_t>(count * size, 1024);
  for (int64_t byte = 0; count > 0 && byte < bytes + 63; byte += 64)
    PrefetchAhead(to.data, offset * size + std::min(byte, bytes - 1));
}

// Prefetches these rows into the L2 cache.
inline void Prefetch(const Rows& rows) {
  const int64_t size = Info(rows.x.dtype).size;
  for (int64_t row = 0; row < rows.count; ++row) {
    const char* start = rows.x.As<char>() + rows.Offset(row) * size;
    for (int64_t byte = 0; byte < rows.features * size; byte += 64) __builtin_prefetch(start + byte, 0, 2);
  }
}

// Whether these consecutive rows hold neither inf nor NaN.
template <typename T>
bool AreFinite(const Rows& rows);

// Packs the slab as panels: kLanes rows, with one vector for each feature. Spare lanes repeat the last row.
template <typename T>
void PackPanels(const Rows& rows, Slab slab, T* panels);

}  // namespace cdist::CDIST_TARGET
