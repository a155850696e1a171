// MindSpore's calling convention for ops.Custom(func_type="aot"). No other file knows it.
#pragma once

#include <algorithm>
#include <clocale>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "base/float_mode.h"
#include "base/launch.h"
#include "base/shape.h"
#include "base/tensor.h"

namespace cdist {

// A primitive's attributes. This mirrors the start of the virtual table of MindSpore's AotExtra, whose own
// header pulls in the whole framework, so the order of the methods must not change.
class Attributes {
 public:
  virtual ~Attributes() = default;
  virtual bool Has(std::string name) = 0;
  virtual bool Bool(std::string name) = 0;
  virtual int64_t Int(std::string name) = 0;
  virtual float Float(std::string name) = 0;
  virtual std::string String(std::string name) = 0;
};

// A call's settings. Each is an attribute, unless the attribute "carried" names it. Such a setting arrives as
// the width of a *carrier*, an empty tensor ahead of the inputs, so that one compiled launch serves every
// value: inference sees a tensor's shape but not its data. See ops/cpu/dynamic_settings.py.
class Settings {
 public:
  Settings(Attributes& attributes, int64_t* const* sizes) : attributes_(attributes), sizes_(sizes) {
    if (!attributes.Has("carried")) return;
    std::istringstream names(attributes.String("carried"));
    for (std::string name; names >> name;) carried_.push_back(name);
  }

  int CarrierCount() const { return carried_.size(); }

  bool Bool(const char* name) const { return attributes_.Bool(name); }
  // A bool that defaults to false, because older exported files lack the attribute.
  bool Flag(const char* name) const { return attributes_.Has(name) && Bool(name); }
  std::string String(const char* name) const { return attributes_.String(name); }

  int64_t Int(const char* name) const {
    const int64_t* width = Width(name);
    if (width == nullptr) return attributes_.Int(name);
    return *width % 2 == 0 ? *width / 2 : -(*width / 2);
  }

  // A double's attribute is text, since a float attribute is only float32. A carrier's width holds its bits.
  double Double(const char* name) const {
    static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);  // The user's may expect "1,5".
    const int64_t* width = Width(name);
    if (width == nullptr) return strtod_l(String(name).c_str(), nullptr, c_locale);
    double value;
    std::memcpy(&value, width, sizeof value);
    return value;
  }

 private:
  const int64_t* Width(const char* name) const {
    const auto found = std::find(carried_.begin(), carried_.end(), name);
    return found == carried_.end() ? nullptr : &sizes_[found - carried_.begin()][1];
  }

  Attributes& attributes_;
  int64_t* const* sizes_;
  std::vector<std::string> carried_;
};

using Shapes = std::vector<Shape>;
using DTypes = std::vector<DType>;
using Tensors = std::vector<Tensor>;

// Fills a struct that holds nothing but tensors, so that a kernel can use them by name.
template <typename Named, size_t... kPlace>
Named Name(const Tensor* first, std::index_sequence<kPlace...>) {
  return {first[kPlace]...};
}

template <typename Named>
Named First(const Tensors& tensors) {
  return Name<Named>(tensors.data(), std::make_index_sequence<sizeof(Named) / sizeof(Tensor)>());
}

template <typename Named>
Named Last(const Tensors& tensors) {
  constexpr size_t kCount = sizeof(Named) / sizeof(Tensor);
  return Name<Named>(&tensors[tensors.size() - kCount], std::make_index_sequence<kCount>());
}

inline Shape FirstShape(const Shapes& inputs, const Settings&) { return inputs[0]; }
inline DType FirstType(const DTypes& inputs, const Settings&) { return inputs[0]; }

template <typename Rule>
auto InferShapes(Rule rule, int input_count, const int* ranks, int64_t* const* sizes,
                 Attributes& attributes) {
  const Settings settings(attributes, sizes);
  Shapes shapes;
  for (int i = settings.CarrierCount(); int(shapes.size()) < input_count; ++i) {
    shapes.emplace_back(sizes[i], sizes[i] + ranks[i]);
  }
  return rule(shapes, settings);
}

// Carriers are skipped unread, because no output's dtype depends on a carried setting.
template <typename Rule>
auto InferTypes(Rule rule, const DTypes& dtypes, Attributes& attributes) {
  const Settings settings(attributes, nullptr);
  return rule(DTypes(dtypes.begin() + settings.CarrierCount(), dtypes.end()), settings);
}

template <typename Kernel>
void RunKernel(Kernel kernel, int count, void* const* data, const int* ranks, int64_t* const* sizes,
               const char* const* dtypes, Attributes& attributes) {
  const FloatMode mode(Denormals::kKeep);  // A graph's threads would read a denormal temperature as 0.
  const Settings settings(attributes, sizes);
  Tensors tensors;
  for (int i = settings.CarrierCount(); i < count; ++i) {
    tensors.push_back({{data[i], ParseDType(dtypes[i])}, Shape(sizes[i], sizes[i] + ranks[i])});
  }
  kernel(tensors, settings);
}

}  // namespace cdist

#define CDIST_EXPORT extern "C" [[gnu::visibility("default")]]

// The rules take (const Shapes& or const DTypes&, const Settings&). They return a Shape and a DType, or for
// several outputs Shapes and DTypes. MindSpore reports what they throw.
#define CDIST_EXPORT_INFERENCE(Name, input_count, shape_rule, type_rule)                         \
  CDIST_EXPORT auto Name##InferShape(int* ranks, int64_t** sizes, cdist::Attributes* attributes) \
      -> decltype(shape_rule({}, {*attributes, sizes})) {                                        \
    return cdist::InferShapes(shape_rule, input_count, ranks, sizes, *attributes);               \
  }                                                                                              \
  CDIST_EXPORT auto Name##InferType(cdist::DTypes dtypes, cdist::Attributes* attributes)         \
      -> decltype(type_rule({}, {*attributes, nullptr})) {                                       \
    return cdist::InferTypes(type_rule, dtypes, *attributes);                                    \
  }

// `kernel` takes (const Tensors&, const Settings&). The tensors are the contiguous inputs, then the outputs.
#define CDIST_EXPORT_KERNEL(Name, kernel)                                                                \
  CDIST_EXPORT int Name(int count, void** data, int* ranks, int64_t** sizes, const char** dtypes, void*, \
                        cdist::Attributes* attributes) {                                                 \
    const cdist::RunningKernel running;                                                                  \
    cdist::RunKernel(kernel, count, data, ranks, sizes, dtypes, *attributes);                            \
    return 0;                                                                                            \
  }

#ifdef __clang__
#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"  // The convention returns std::vector.
#endif
