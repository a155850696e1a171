// Turns a C++ function into CANN's pair of entry points, aclnnXGetWorkspaceSize and aclnnX.
//
// The function takes the operator's arguments, with references in place of pointers that may not be null.
// One that returns a Plan is called in the first phase, where it checks the arguments and sizes the
// workspace. One that returns nothing is called at launch.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <initializer_list>
#include <string>
#include <type_traits>

#include "tensor.h"

namespace mock {

constexpr int kNullParameter = 161001;
constexpr int kInvalidParameter = 161002;
constexpr int kInnerError = 561103;  // A step inside the operator failed, after its own checks had passed.
constexpr int64_t kMaxRank = 8;

// Unless `condition` holds, the entry point returns `status` and aclGetRecentErrMsg gives `reason`.
void Require(bool condition, const std::string& reason, int status = kInvalidParameter);
void RequireRank(const Tensor& tensor, int64_t lowest, int64_t highest);
void RequireDtype(const Tensor& tensor, std::initializer_list<Dtype> supported);
void RequireSameDtype(const Tensor& left, const Tensor& right);
void RequireShape(const Tensor& tensor, const Shape& expected);
// For operators that leave the output's shape unchecked until they copy their result into it.
void RequireResultFits(const Shape& result, const Tensor& out);

struct Plan {
  std::function<void()> run;  // Must read addresses when it runs: MindSpore changes them between launches.
  uint64_t workspace_bytes = 0;
};

// For the cases in which CANN reports success and writes nothing.
Plan LeaveUnwritten(const Tensor& out);

// A launch's arguments, as the insides of two JSON lists.
struct Arguments {
  std::string tensors, scalars;
  int64_t highest_rank = 0;

  void Add(const Tensor* tensor);
  void Add(const TensorList* list);
  void Add(const Shape* array);
  void Add(Dtype dtype);
  void Add(Number number);
};

struct Executor {
  const char* name;
  Arguments arguments;
  Plan plan;
  bool is_repeatable = false;
};

int Prepare(const char* name, const std::function<void(Executor&)>& fill, uint64_t* workspace_bytes,
            Executor** executor);
int Launch(const void* workspace, uint64_t workspace_bytes, Executor* executor);

// How a parameter crosses the C interface.
template <typename T>
struct Passed {
  using Type = T;
  static T Unwrap(T value) { return value; }
};

template <typename T>
struct Passed<T&> {
  using Type = T*;
  static T& Unwrap(T* pointer) {
    Require(pointer != nullptr, "a required argument is null", kNullParameter);
    return *pointer;
  }
};

template <typename Operator, typename Result, typename... Parameters>
int GetWorkspaceSize(typename Passed<Parameters>::Type... arguments, uint64_t* workspace_bytes,
                     Executor** executor) {
  const auto call = [=] { return Operator::kFunction(Passed<Parameters>::Unwrap(arguments)...); };
  const auto fill = [&](Executor& prepared) {
    (prepared.arguments.Add(arguments), ...);
    Require(prepared.arguments.highest_rank <= kMaxRank, "a tensor has more than 8 dimensions");
    if constexpr (std::is_void_v<Result>) {
      prepared.plan.run = call;
    } else {
      prepared.plan = call();
    }
  };
  return Prepare(Operator::kName, fill, workspace_bytes, executor);
}

template <typename Operator, typename Result, typename... Parameters>
auto FirstPhase(Result (*)(Parameters...)) {
  return reinterpret_cast<void (*)()>(&GetWorkspaceSize<Operator, Result, Parameters...>);
}

}  // namespace mock

// An ifunc is the one way to give a template instance a C name without spelling its parameters again.
#define ACLNN(name, ...)                                                                              \
  struct name##Operator {                                                                             \
    static constexpr const char* kName = "aclnn" #name;                                               \
    static constexpr auto kFunction = +(__VA_ARGS__);                                                 \
  };                                                                                                  \
  extern "C" auto Resolve##name() { return FirstPhase<name##Operator>(name##Operator::kFunction); }   \
  extern "C" [[gnu::ifunc("Resolve" #name)]] void aclnn##name##GetWorkspaceSize();                    \
  extern "C" int aclnn##name(void* workspace, uint64_t bytes, Executor* executor, void* /*stream*/) { \
    return Launch(workspace, bytes, executor);                                                        \
  }                                                                                                   \
  static_assert(true)
