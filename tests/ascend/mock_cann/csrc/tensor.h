// The strided tensor that every operator works on. Operators rearrange views, then read and write them in
// row-major order.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dtype.h"

namespace mock {

using Shape = std::vector<int64_t>;  // Also stands for aclIntArray.
using Numbers = std::vector<Number>;

// Stands for aclTensor and for aclScalar, so that one function serves both forms of an operator.
struct Tensor {
  Shape shape;
  Shape strides;  // In elements, as is the offset.
  int64_t offset;
  Dtype dtype;
  char* storage;
  bool is_scalar = false;

  int64_t Rank() const;
  int64_t Count() const;
  int64_t Axis(int64_t axis) const;  // Negative axes count from the end.
  int64_t Size(int64_t axis) const;
  bool IsContiguous() const;

  Tensor BroadcastTo(const Shape& target) const;
  Tensor Slice(int64_t axis, int64_t start, int64_t length, int64_t step = 1) const;
  Tensor Permute(const Shape& axes) const;
  Tensor MoveToEnd(int64_t axis) const;
  Tensor Unsqueeze(int64_t axis) const;

  std::vector<char*> Addresses() const;
  Numbers Read() const;
  Number Item() const;
  void Write(const Numbers& values) const;
  void Fill(Number value) const;
  // Sets every byte to 0xFF, which is NaN in each float type.
  void Poison() const;
  // Pairs elements in row-major order. Equal dtypes keep their bits.
  void CopyFrom(const Tensor& source) const;
};

using TensorList = std::vector<Tensor*>;

int64_t Product(const Shape& shape);
Shape ContiguousStrides(const Shape& shape);
Shape Broadcast(const Shape& left, const Shape& right);
std::string ToString(const Shape& shape);

}  // namespace mock
