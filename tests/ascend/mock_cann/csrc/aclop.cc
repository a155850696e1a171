// CANN's older interface, which takes an operator by name. MindSpore has no aclnn route for a few primitives
// that a network cannot avoid: a graph sums gradients with AddN, and an optimizer needs Assign.
#include <map>
#include <numeric>

#include "operator.h"
#include "platform.h"

namespace mock {
namespace {

using Attributes = std::map<std::string, int64_t>;

struct Call {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  Tensor out;  // The first output.
  Attributes attributes;

  int64_t Attribute(const char* name) const { return attributes.count(name) ? attributes.at(name) : 0; }
  bool HasBit(const char* mask, int64_t bit) const { return Attribute(mask) >> bit & 1; }
};

void Map(const Call& call, Number (*function)(const Numbers& operands)) {
  std::vector<Numbers> inputs;
  for (const Tensor& input : call.inputs) inputs.push_back(input.BroadcastTo(call.out.shape).Read());
  Numbers values(call.out.Count());
  for (size_t i = 0; i < values.size(); ++i) {
    Numbers operands;
    for (const Numbers& input : inputs) operands.push_back(input[i]);
    values[i] = function(operands);
  }
  call.out.Write(values);
}

Number Sum(const Numbers& addends) {
  Number sum = 0;
  for (Number addend : addends) sum += addend;
  return sum;
}

template <bool kIsMean>
void Reduce(const Call& call) {
  const Tensor& x = call.inputs.at(0);
  const Numbers axes = call.inputs.at(1).Read();
  // Without axes, the output's size tells whether the caller meant all or none.
  Shape kept = axes.empty() && call.out.Count() == 1 ? Shape(x.Rank(), 1) : x.shape;
  for (Number axis : axes) kept[x.Axis(axis)] = 1;
  // Broadcast back over x, a view of the sums gives each element the address of its own.
  Numbers sums(Product(kept), 0);
  const Tensor targets{kept, ContiguousStrides(kept), 0, Dtype::kUint8, call.out.storage};
  const std::vector<char*> addresses = targets.BroadcastTo(x.shape).Addresses();
  const Numbers values = x.Read();
  for (size_t i = 0; i < values.size(); ++i) sums[addresses[i] - targets.storage] += values[i];
  for (Number& sum : sums) sum /= kIsMean ? values.size() / sums.size() : 1;
  call.out.Write(sums);
}

void BiasAddGrad(const Call& call) {
  const Numbers values = call.inputs.at(0).Read();
  Numbers sums(call.out.Count(), 0);
  for (size_t i = 0; i < values.size(); ++i) sums[i % sums.size()] += values[i];
  call.out.Write(sums);
}

void CumulativeSum(const Call& call) {
  Require(call.out.Rank() == 1, "only a vector's Cumsum is mocked");
  Numbers sums = call.inputs.at(0).Read();
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  call.out.Write(sums);
}

// The elements of `x` that inputs 1 to 3 (starts, stops and steps) and the masks select.
Tensor StridedView(Tensor x, const Call& call) {
  const Numbers starts = call.inputs.at(1).Read(), stops = call.inputs.at(2).Read();
  const Numbers steps = call.inputs.at(3).Read();
  const int64_t count = starts.size();
  int64_t axis = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (call.HasBit("ellipsis_mask", i)) {
      axis = x.Rank();
      for (int64_t later = i + 1; later < count; ++later) axis -= !call.HasBit("new_axis_mask", later);
    } else if (!call.HasBit("new_axis_mask", i)) {
      const Number size = x.Size(axis), step = steps[i];
      const Number first = step > 0 ? 0 : size - 1, past_last = step > 0 ? size : -1;
      const auto place = [&](Number index) {
        return std::clamp(index < 0 ? index + size : index, std::min(first, past_last),
                          std::max(first, past_last));
      };
      const Number start = call.HasBit("begin_mask", i) ? first : place(starts[i]);
      const Number stop = call.HasBit("end_mask", i) ? past_last : place(stops[i]);
      const Number length = call.HasBit("shrink_axis_mask", i) ? 1 : std::ceil((stop - start) / step);
      x = x.Slice(axis++, start, std::max<Number>(length, 0), step);
    }
  }
  return x;
}

void StridedSliceGrad(const Call& call) {
  call.out.Fill(0);
  StridedView(call.out, call).CopyFrom(call.inputs.at(4));
}

void Pack(const Call& call) {
  int64_t next = 0;
  for (const Tensor& part : call.inputs) call.out.Slice(call.Attribute("axis"), next++, 1).CopyFrom(part);
}

void Unpack(const Call& call) {
  int64_t next = 0;
  for (const Tensor& part : call.outputs) {
    part.CopyFrom(call.inputs.at(0).Slice(call.Attribute("axis"), next++, 1));
  }
}

void Range(const Call& call) {
  Numbers values(call.out.Count());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = call.inputs.at(0).Item() + i * call.inputs.at(2).Item();
  }
  call.out.Write(values);
}

// The same contiguous elements in another shape.
Tensor Reshape(Tensor x, const Shape& shape) {
  x.shape = shape;
  x.strides = ContiguousStrides(shape);
  return x;
}

void Gather(const Call& call) {
  Require(call.Attribute("batch_dims") == 0, "batch_dims is not mocked");
  const Tensor &x = call.inputs.at(0), &index = call.inputs.at(1);
  const int64_t axis = x.Axis(call.inputs.at(2).Item());
  Shape shape = x.shape;
  shape[axis] = index.Count();
  const Tensor out = Reshape(call.out, shape);
  int64_t next = 0;
  for (Number position : index.Read()) out.Slice(axis, next++, 1).CopyFrom(x.Slice(axis, position, 1));
}

void UnsortedSegmentSum(const Call& call) {
  const Numbers addends = call.inputs.at(0).Read(), segments = call.inputs.at(1).Read();
  Numbers sums(call.out.Count(), 0);
  for (size_t i = 0; i < addends.size(); ++i) {
    const size_t width = addends.size() / segments.size();
    sums.at(segments[i / width] * width + i % width) += addends[i];
  }
  call.out.Write(sums);
}

void ArgMin(const Call& call) {
  const Tensor x = call.inputs.at(0).MoveToEnd(call.inputs.at(1).Item());
  const Numbers values = x.Read();
  Numbers positions;
  for (auto row = values.begin(); row != values.end(); row += x.Size(-1)) {
    positions.push_back(std::min_element(row, row + x.Size(-1)) - row);
  }
  call.out.Write(positions);
}

void OneHot(const Call& call) {
  const Tensor out = call.out.MoveToEnd(call.Attribute("axis"));
  const Numbers classes = call.inputs.at(0).Read();
  Numbers values(out.Count(), call.inputs.at(3).Item());
  for (size_t i = 0; i < classes.size(); ++i) {
    values.at(i * out.Size(-1) + classes[i]) = call.inputs.at(2).Item();
  }
  out.Write(values);
}

void Assign(const Call& call) {
  call.inputs.at(0).CopyFrom(call.inputs.at(1));
  call.out.CopyFrom(call.inputs.at(1));
}

const std::map<std::string, void (*)(const Call&)> kOperators = {
    {"AddN", [](const Call& call) { Map(call, Sum); }},
    {"ArgMin", ArgMin},
    {"Assign", Assign},
    {"BiasAdd", [](const Call& call) { Map(call, Sum); }},  // Of a matrix, as in nn.Dense.
    {"BiasAddGrad", BiasAddGrad},
    {"Cumsum", CumulativeSum},
    {"GatherV2", Gather},
    {"IsNan",
     [](const Call& call) { Map(call, [](const Numbers& x) -> Number { return std::isnan(x[0]); }); }},
    {"OneHot", OneHot},
    {"OnesLike", [](const Call& call) { call.out.Fill(1); }},
    {"Pack", Pack},
    {"Range", Range},
    {"RealDiv", [](const Call& call) { Map(call, [](const Numbers& x) { return x[0] / x[1]; }); }},
    {"ReduceMean", Reduce</*kIsMean=*/true>},
    {"ReduceSum", Reduce</*kIsMean=*/false>},
    {"Size", [](const Call& call) { call.out.Fill(call.inputs.at(0).Count()); }},
    {"SqrtGrad", [](const Call& call) { Map(call, [](const Numbers& x) { return x[1] / (2 * x[0]); }); }},
    {"StridedSlice", [](const Call& call) { call.out.CopyFrom(StridedView(call.inputs.at(0), call)); }},
    {"StridedSliceGrad", StridedSliceGrad},
    {"TensorMove", [](const Call& call) { call.out.CopyFrom(call.inputs.at(0)); }},
    {"Unpack", Unpack},
    {"UnsortedSegmentSum", UnsortedSegmentSum},
    {"ZerosLike", [](const Call& call) { call.out.Fill(0); }},
};

Tensor WithStorage(Tensor description, char* const* buffer) {
  description.storage = *buffer;
  return description;
}

}  // namespace

extern "C" {

Tensor* aclCreateTensorDesc(Dtype dtype, int rank, const int64_t* sizes, int /*format*/) {
  const Shape shape(sizes, sizes + rank);
  return new Tensor{shape, ContiguousStrides(shape), 0, dtype, nullptr};
}

char** aclCreateDataBuffer(char* storage, size_t) { return new char*(storage); }
Attributes* aclopCreateAttr() { return new Attributes; }
void aclDestroyTensorDesc(Tensor* description) { delete description; }
void aclopDestroyAttr(Attributes* attributes) { delete attributes; }

int aclDestroyDataBuffer(char** buffer) {
  delete buffer;
  return 0;
}

int aclopSetAttrInt(Attributes* attributes, const char* name, int64_t value) {
  (*attributes)[name] = value;
  return 0;
}

int aclopCompileAndExecute(const char* name, int input_count, Tensor** inputs, char*** input_buffers,
                           int output_count, Tensor** outputs, char*** output_buffers,
                           const Attributes* attributes) {
  const auto fill = [&](Executor& prepared) {
    // As this function's page in the manual of CANN's `ge` says, although GE's graphs have their kernels.
    Require(!Is950(), "the 950 has no legacy operators");
    const auto found = kOperators.find(name);
    Require(found != kOperators.end(), "this aclop operator is not mocked; its mint spelling may be");
    Call call{{}, {}, WithStorage(*outputs[0], output_buffers[0]), attributes ? *attributes : Attributes{}};
    for (int i = 0; i < input_count; ++i) {
      call.inputs.push_back(WithStorage(*inputs[i], input_buffers[i]));
      prepared.arguments.Add(inputs[i]);
    }
    for (int i = 0; i < output_count; ++i) {
      call.outputs.push_back(WithStorage(*outputs[i], output_buffers[i]));
      prepared.arguments.Add(outputs[i]);
    }
    prepared.plan.run = [call, function = found->second] { function(call); };
  };
  uint64_t workspace_bytes;
  Executor* executor;
  const int status = Prepare(name, fill, &workspace_bytes, &executor);
  return status != 0 ? status : Launch(nullptr, 0, executor);
}

[[gnu::alias("aclopCompileAndExecute")]] decltype(aclopCompileAndExecute) aclopCompileAndExecuteV2;

}  // extern "C"
}  // namespace mock
