#include "tensor.h"

#include <algorithm>
#include <cstring>

#include "operator.h"
#include "platform.h"

namespace mock {
namespace {

void RequireCount(const Tensor& tensor, size_t count) {
  Require(tensor.Count() == static_cast<int64_t>(count),
          std::to_string(count) + " values do not fit shape " + ToString(tensor.shape));
}

Tensor ImaginaryPart(Tensor tensor) {
  tensor.storage += Info(tensor.dtype).bytes / 2;
  tensor.dtype = tensor.dtype == Dtype::kComplex64 ? Dtype::kFloat32 : Dtype::kFloat64;
  tensor.offset *= 2;
  for (int64_t& stride : tensor.strides) stride *= 2;
  return tensor;
}

// NaN becomes 0, and what would be infinite becomes the largest float.
Number Saturate(Dtype dtype, Number value) {
  const Number largest = dtype == Dtype::kFloat32   ? 0x1.fffffep127
                         : dtype == Dtype::kFloat16 ? 65504
                                                    : 0x1.fep127;
  return std::isnan(value) ? 0 : std::clamp(value, -largest, largest);
}

}  // namespace

int64_t Product(const Shape& shape) {
  int64_t product = 1;
  for (int64_t size : shape) product *= size;
  return product;
}

Shape ContiguousStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Shape Broadcast(const Shape& left, const Shape& right) {
  if (left.size() < right.size()) return Broadcast(right, left);
  Shape result = left;
  for (size_t axis = 0; axis < right.size(); ++axis) {
    int64_t& size = result[left.size() - right.size() + axis];
    if (size == 1) size = right[axis];
    Require(right[axis] == size || right[axis] == 1,
            ToString(left) + " and " + ToString(right) + " do not broadcast");
  }
  return result;
}

std::string ToString(const Shape& shape) {
  std::string text;
  for (int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

int64_t Tensor::Rank() const { return shape.size(); }
int64_t Tensor::Count() const { return Product(shape); }
int64_t Tensor::Size(int64_t axis) const { return shape[Axis(axis)]; }

int64_t Tensor::Axis(int64_t axis) const {
  Require(-Rank() <= axis && axis < Rank(), ToString(shape) + " has no axis " + std::to_string(axis));
  return axis < 0 ? axis + Rank() : axis;
}

bool Tensor::IsContiguous() const {
  const Shape expected = ContiguousStrides(shape);
  for (int64_t axis = 0; axis < Rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != expected[axis]) return false;
  }
  return true;
}

Tensor Tensor::BroadcastTo(const Shape& target) const {
  Require(Broadcast(shape, target) == target, ToString(shape) + " does not broadcast to " + ToString(target));
  Tensor view = *this;
  view.shape = target;
  view.strides.assign(target.size(), 0);
  for (int64_t axis = 0; axis < Rank(); ++axis) {
    if (shape[axis] != 1) view.strides[view.Rank() - Rank() + axis] = strides[axis];
  }
  return view;
}

Tensor Tensor::Slice(int64_t axis, int64_t start, int64_t length, int64_t step) const {
  axis = Axis(axis);
  Require(length == 0 || (start >= 0 && start + (length - 1) * step < shape[axis]),
          "an index is out of range for axis " + std::to_string(axis) + " of " + ToString(shape));
  Tensor view = *this;
  view.offset += start * strides[axis];
  view.shape[axis] = length;
  view.strides[axis] *= step;
  return view;
}

Tensor Tensor::Permute(const Shape& axes) const {
  Require(axes.size() == shape.size(), ToString(axes) + " does not permute " + ToString(shape));
  Tensor view = *this;
  for (int64_t axis = 0; axis < Rank(); ++axis) {
    view.shape[axis] = shape[Axis(axes[axis])];
    view.strides[axis] = strides[Axis(axes[axis])];
  }
  return view;
}

Tensor Tensor::MoveToEnd(int64_t axis) const {
  if (Rank() == 0) return Unsqueeze(0);
  Shape axes;
  for (int64_t other = 0; other < Rank(); ++other) {
    if (other != Axis(axis)) axes.push_back(other);
  }
  axes.push_back(axis);
  return Permute(axes);
}

Tensor Tensor::Unsqueeze(int64_t axis) const {
  if (axis < 0) axis += Rank() + 1;
  Tensor view = *this;
  view.shape.insert(view.shape.begin() + axis, 1);
  view.strides.insert(view.strides.begin() + axis, 0);
  return view;
}

std::vector<char*> Tensor::Addresses() const {
  const int64_t bytes = Info(dtype).bytes, rank = Rank();
  std::vector<char*> addresses(Count());
  Shape index(rank, 0);
  int64_t position = offset;
  for (char*& address : addresses) {
    address = storage + position * bytes;
    for (int64_t axis = rank - 1; axis >= 0; --axis) {
      position += strides[axis];
      if (++index[axis] < shape[axis]) break;
      position -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return addresses;
}

Numbers Tensor::Read() const {
  const std::vector<char*> addresses = Addresses();
  Numbers values(addresses.size());
  std::transform(addresses.begin(), addresses.end(), values.begin(), Info(dtype).load);
  return values;
}

Number Tensor::Item() const {
  RequireCount(*this, 1);
  return Read()[0];
}

void Tensor::Write(const Numbers& values) const {
  RequireCount(*this, values.size());
  const auto store = Info(dtype).store;
  const Number* value = values.data();
  // The AI CPU computes in float64, and does not saturate.
  const bool saturates = Info(dtype).kind == Kind::kFloat && dtype != Dtype::kFloat64 && Saturates();
  for (char* address : Addresses()) store(address, saturates ? Saturate(dtype, *value++) : *value++);
}

void Tensor::Fill(Number value) const { Write(Numbers(Count(), value)); }

void Tensor::Poison() const {
  for (char* address : Addresses()) std::memset(address, 0xFF, Info(dtype).bytes);
}

void Tensor::CopyFrom(const Tensor& source) const {
  RequireCount(*this, source.Count());
  if (dtype != source.dtype) {
    Write(source.Read());
    if (Info(dtype).kind == Kind::kComplex && Info(source.dtype).kind == Kind::kComplex) {
      ImaginaryPart(*this).CopyFrom(ImaginaryPart(source));
    }
    return;
  }
  // Staged, because the two may overlap.
  const size_t bytes = Info(dtype).bytes;
  std::string staged;
  for (const char* address : source.Addresses()) staged.append(address, bytes);
  size_t next = 0;
  for (char* address : Addresses()) next += staged.copy(address, bytes, next);
}

}  // namespace mock
