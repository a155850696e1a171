// Brings a slab of some rows' features into the type and the order that a tile reads.
#pragma once

#include "kernels/pairs.h"
#include "kernels/vector/convert.h"

namespace cdist {
inline namespace CDIST_TARGET {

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

// Multiplies whole vectors of values by 2^shift. Those that would overflow saturate, and denormal results are
// 0.
template <typename T>
void Scale(T* values, int64_t count, int shift);

// The slab, row by row: in place if that needs no conversion, or else in `buffer`, of kMaxSlab a row.
template <typename T>
Matrix<const T> Stage(const Rows& rows, Slab slab, T* buffer);

// The slab as panels of kLanes rows, each panel holding one vector a feature. The last row fills spare lanes.
template <typename T>
void PackPanels(const Rows& rows, Slab slab, T* panels);

}  // namespace CDIST_TARGET
}  // namespace cdist
