// Operators that MindSpore's own primitives launch to create, copy, join and index tensors.
#include <random>

#include "log.h"
#include "operator.h"
#include "platform.h"

namespace mock {
namespace {

using In = const Tensor&;  // An aclTensor or an aclScalar.
using Out = const Tensor&;

void Copy(Out out, In source) { out.CopyFrom(source.BroadcastTo(out.shape)); }

void Concatenate(const TensorList& parts, int64_t axis, Out out) {
  int64_t start = 0;
  for (const Tensor* part : parts) {
    if (part->Count() == 0) continue;
    out.Slice(axis, start, part->Size(axis)).CopyFrom(*part);
    start += part->Size(axis);
  }
}

void Stack(const TensorList& parts, int64_t axis, Out out) {
  for (size_t i = 0; i < parts.size(); ++i) out.Slice(axis, i, 1).CopyFrom(*parts[i]);
}

void Split(In x, int64_t axis, const TensorList& parts) {
  int64_t start = 0;
  for (const Tensor* part : parts) {
    part->CopyFrom(x.Slice(axis, start, part->Size(axis)));
    start += part->Size(axis);
  }
}

void Slice(In x, int64_t axis, int64_t start, int64_t /*end*/, int64_t step, Out out) {
  if (start < 0) start = std::max<int64_t>(start + x.Size(axis), 0);
  out.CopyFrom(x.Slice(axis, start, out.Size(axis), step));
}

void Repeat(In x, const Shape& repeats, Out out) {
  Tensor view = x;
  while (view.shape.size() < repeats.size()) view = view.Unsqueeze(0);
  for (int64_t axis = view.Rank() - 1; axis >= 0; --axis) {
    view = view.Unsqueeze(axis);
    view.shape[axis] = repeats[axis];
  }
  out.CopyFrom(view);
}

void Flip(In x, const Shape& axes, Out out) {
  Tensor view = x;
  for (int64_t axis : axes) view = view.Slice(axis, x.Size(axis) - 1, x.Size(axis), -1);
  out.CopyFrom(view);
}

// `widths` holds a pair for each axis, starting from the last. A negative width crops.
void Pad(In x, const Shape& widths, In value, Out out) {
  Copy(out, value);
  Tensor from = x, to = out;
  for (size_t pair = 0; pair < widths.size() / 2; ++pair) {
    const int64_t axis = x.Rank() - 1 - pair, before = widths[2 * pair], after = widths[2 * pair + 1];
    const int64_t kept = x.Size(axis) + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
    from = from.Slice(axis, std::max<int64_t>(-before, 0), kept);
    to = to.Slice(axis, std::max<int64_t>(before, 0), kept);
  }
  to.CopyFrom(from);
}

void Arange(In start, In /*end*/, In step, Out out) {
  const Number first = start.Item(), increment = step.Item();
  Numbers values(out.Count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = first + i * increment;
  out.Write(values);
}

template <typename Relation>
void KeepTriangle(In x, int64_t diagonal, Out out) {
  const int64_t rows = x.Size(-2), columns = x.Size(-1);
  Numbers values = x.Read();
  for (int64_t i = 0; i < x.Count(); ++i) {
    if (!Relation()(i % columns - i / columns % rows, diagonal)) values[i] = 0;
  }
  out.Write(values);
}

void OneHot(In classes, int /*count*/, In on, In off, int64_t axis, Out out) {
  const int64_t count = out.Size(axis);
  const Numbers hot = classes.Read();
  Numbers values(out.Count(), off.Item());
  for (size_t i = 0; i < hot.size(); ++i) {
    if (0 <= hot[i] && hot[i] < count) values[i * count + static_cast<int64_t>(hot[i])] = on.Item();
  }
  out.MoveToEnd(axis).Write(values);
}

// The corner of `x` that has the given shape.
Tensor Crop(Tensor x, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) x = x.Slice(axis, 0, shape[axis]);
  return x;
}

// For each element of `index`, the address in `x` of the same position, with that value as its `axis`.
std::vector<char*> IndexedAddresses(In x, int64_t axis, In index) {
  axis = x.Axis(axis);
  Require(index.Rank() == x.Rank(), "the ranks of the index and the input differ");
  Tensor first = x;
  first.shape[axis] = index.shape[axis];
  first.strides[axis] = 0;
  std::vector<char*> addresses = Crop(first, index.shape).Addresses();
  const Numbers positions = index.Read();
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (positions[i] < 0 || positions[i] >= x.shape[axis]) Require(false, "an index is out of range");
    addresses[i] += static_cast<int64_t>(positions[i]) * x.strides[axis] * Info(x.dtype).bytes;
  }
  return addresses;
}

void Gather(In x, int64_t axis, In index, Out out) {
  const std::vector<char*> from = IndexedAddresses(x, axis, index), to = out.Addresses();
  for (size_t i = 0; i < to.size(); ++i) std::copy_n(from[i], Info(x.dtype).bytes, to[i]);
}

enum Reduction : int64_t { kReplace, kAdd, kMultiply };

void Scatter(In x, int64_t axis, In index, In source, int64_t reduction, Out out) {
  out.CopyFrom(x);
  if (index.Count() == 0) return;
  if (reduction == kReplace && !source.is_scalar && source.dtype == out.dtype) {  // Bits are kept.
    const std::vector<char*> from = Crop(source, index.shape).Addresses(),
                             to = IndexedAddresses(out, axis, index);
    for (size_t i = 0; i < to.size(); ++i) std::copy_n(from[i], Info(out.dtype).bytes, to[i]);
    return;
  }
  const Numbers values =
      (source.is_scalar ? source.BroadcastTo(index.shape) : Crop(source, index.shape)).Read();
  const DtypeInfo& info = Info(out.dtype);
  const Number* value = values.data();
  for (char* address : IndexedAddresses(out, axis, index)) {
    const Number old = info.load(address), update = *value++;
    info.store(address, reduction == kReplace ? update : reduction == kAdd ? old + update : old * update);
  }
}

void ScatterInPlace(Out x, int64_t axis, In index, In source, int64_t reduction) {
  Scatter(x, axis, index, source, reduction, x);
}

void IndexSelect(In x, int64_t axis, In index, Out out) {
  // A scalar or multi-dimensional index changes the output's rank, but not the order of its elements.
  Require(out.IsContiguous(), "a strided output is not mocked");
  Tensor selected = out;
  selected.shape = x.shape;
  selected.shape[x.Axis(axis)] = index.Count();
  selected.strides = ContiguousStrides(selected.shape);
  int64_t next = 0;
  for (Number position : index.Read()) selected.Slice(axis, next++, 1).CopyFrom(x.Slice(axis, position, 1));
}

// Unless it is asked to be deterministic, its cores add in whatever order they arrive.
void IndexAdd(In x, int64_t axis, In index, In source, In alpha, Out out) {
  out.CopyFrom(x);
  const Number scale = alpha.Item();
  const Numbers positions = index.Read();
  static std::minstd_rand random;
  const size_t first = is_deterministic ? 0 : random();
  for (size_t step = 0; step < positions.size(); ++step) {
    const size_t next = (first + step) % positions.size();
    const Tensor target = out.Slice(axis, positions[next], 1);
    Numbers sums = target.Read();
    const Numbers addends = source.Slice(axis, next, 1).BroadcastTo(target.shape).Read();
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += scale * addends[i];
    target.Write(sums);
  }
}

// The output comes with room for every element. The host waits for its true length, which counts as a read.
void Nonzero(In x, Tensor& out) {
  const Numbers values = x.Read();
  const Shape strides = ContiguousStrides(x.shape);
  Numbers coordinates;
  for (size_t i = 0; i < values.size(); ++i) {
    for (int64_t axis = 0; values[i] != 0 && axis < x.Rank(); ++axis)
      coordinates.push_back(i / strides[axis] % x.shape[axis]);
  }
  out.shape[0] = coordinates.size() / x.Rank();
  out.Write(coordinates);
  LogEvent(R"({"event": "copy_to_host", "bytes": 8})");
}

}  // namespace

ACLNN(Arange, Arange);
ACLNN(InplaceFillScalar, Copy);
ACLNN(InplaceFillTensor, Copy);
ACLNN(InplaceOne, [](Out out) { out.Fill(1); });
ACLNN(InplaceZero, [](Out out) { out.Fill(0); });
ACLNN(OneHot, OneHot);

ACLNN(Cast, [](In x, Dtype, Out out) { out.CopyFrom(x); });
ACLNN(InplaceCopy, Copy);
ACLNN(Expand, [](In x, const Shape&, Out out) { Copy(out, x); });
ACLNN(Permute, [](In x, const Shape& axes, Out out) { out.CopyFrom(x.Permute(axes)); });
ACLNN(Repeat, Repeat);
ACLNN(Flip, Flip);
ACLNN(ConstantPadNd, Pad);
ACLNN(Tril, KeepTriangle<std::less_equal<>>);
ACLNN(Triu, KeepTriangle<std::greater_equal<>>);

ACLNN(Cat, Concatenate);
ACLNN(Stack, Stack);
ACLNN(Slice, Slice);
ACLNN(SplitTensor, [](In x, uint64_t, int64_t axis, const TensorList& parts) { Split(x, axis, parts); });
ACLNN(SplitWithSize,
      [](In x, const Shape&, int64_t axis, const TensorList& parts) { Split(x, axis, parts); });

ACLNN(Nonzero, Nonzero);
ACLNN(Gather, Gather);
ACLNN(IndexSelect, IndexSelect);
ACLNN(IndexAdd, IndexAdd);
ACLNN(Scatter, Scatter);
ACLNN(ScatterValue, Scatter);
ACLNN(InplaceScatter, ScatterInPlace);
ACLNN(InplaceScatterValue, ScatterInPlace);
ACLNN(ScatterAdd,
      [](In x, int64_t axis, In index, In source, Out out) { Scatter(x, axis, index, source, kAdd, out); });

}  // namespace mock
