#include "operator.h"

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "log.h"
#include "platform.h"

namespace mock {
namespace {

struct Refusal {
  int status;
  std::string reason;
};

int ReportFailure(const char* name, const std::function<void()>& work) {
  try {
    work();
    return 0;
  } catch (const Refusal& refusal) {
    SetRecentError(std::string(name) + ": " + refusal.reason);
    return refusal.status;
  } catch (const std::exception& error) {
    SetRecentError(std::string(name) + ": " + error.what());
    return kInnerError;
  }
}

void Append(std::string& list, const std::string& item) { list += (list.empty() ? "" : ", ") + item; }

std::string Quoted(const char* text) { return '"' + std::string(text) + '"'; }

// NaN and Infinity are not JSON, but Python's json module reads them.
std::string ToJson(Number number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  char text[40];
  std::snprintf(text, sizeof text, "%.21Lg", number);
  return text;
}

}  // namespace

void Require(bool condition, const std::string& reason, int status) {
  if (!condition) throw Refusal{status, reason};
}

void RequireRank(const Tensor& tensor, int64_t lowest, int64_t highest) {
  Require(lowest <= tensor.Rank() && tensor.Rank() <= highest,
          "the rank of " + ToString(tensor.shape) + " is outside " + ToString({lowest, highest}));
}

void RequireDtype(const Tensor& tensor, std::initializer_list<Dtype> supported) {
  const bool is_listed = std::find(supported.begin(), supported.end(), tensor.dtype) != supported.end();
  Require(is_listed && (tensor.dtype != Dtype::kBfloat16 || HasBfloat16()),
          std::string(Info(tensor.dtype).name) + " is not supported on " + ChipName());
}

void RequireSameDtype(const Tensor& left, const Tensor& right) {
  Require(left.dtype == right.dtype,
          std::string("dtypes ") + Info(left.dtype).name + " and " + Info(right.dtype).name + " differ");
}

void RequireShape(const Tensor& tensor, const Shape& expected) {
  Require(tensor.shape == expected, "shape " + ToString(tensor.shape) + " should be " + ToString(expected));
}

void RequireResultFits(const Shape& result, const Tensor& out) {
  Require(out.shape == result || (out.Count() == 1 && Product(result) == 1),
          "a result of shape " + ToString(result) + " does not fit " + ToString(out.shape), kInnerError);
}

Plan LeaveUnwritten(const Tensor& out) {
  return {[&out] { out.Poison(); }};
}

void Arguments::Add(const Tensor* tensor) {
  if (tensor == nullptr) return Append(scalars, "null");
  if (tensor->is_scalar) return Add(tensor->Item());
  highest_rank = std::max(highest_rank, tensor->Rank());
  Append(tensors, R"({"shape": )" + ToString(tensor->shape) + R"(, "strides": )" + ToString(tensor->strides) +
                      R"(, "offset": )" + std::to_string(tensor->offset) + R"(, "dtype": )" +
                      Quoted(Info(tensor->dtype).name) + "}");
}

void Arguments::Add(const TensorList* list) {
  if (list == nullptr) return Append(scalars, "null");
  for (const Tensor* tensor : *list) Add(tensor);
}

void Arguments::Add(const Shape* array) { Append(scalars, array ? ToString(*array) : "null"); }
void Arguments::Add(Dtype dtype) { Append(scalars, Quoted(Info(dtype).name)); }
void Arguments::Add(Number number) { Append(scalars, ToJson(number)); }

int Prepare(const char* name, const std::function<void(Executor&)>& fill, uint64_t* workspace_bytes,
            Executor** executor) {
  return ReportFailure(name, [&] {
    Executor prepared{name, {}, {}};
    fill(prepared);
    *workspace_bytes = prepared.plan.workspace_bytes;
    *executor = new Executor(prepared);
  });
}

int Launch(const void* workspace, uint64_t workspace_bytes, Executor* executor) {
  if (executor == nullptr) return kNullParameter;
  const int status = ReportFailure(executor->name, [&] {
    const uint64_t needed = executor->plan.workspace_bytes;
    Require(needed == 0 || (workspace != nullptr && workspace_bytes >= needed), "the workspace is too small");
    LogEvent(R"({"event": "launch", "name": )" + Quoted(executor->name) + R"(, "tensors": [)" +
             executor->arguments.tensors + R"(], "scalars": [)" + executor->arguments.scalars +
             R"(], "workspace_bytes": )" + std::to_string(needed) + "}");
    // A dry run is for sizes that these loops would take minutes over.
    if (std::getenv("MOCK_CANN_DRY_RUN") == nullptr) executor->plan.run();
  });
  if (!executor->is_repeatable) delete executor;
  return status;
}

}  // namespace mock
