// MindSpore's calling convention for ops.Custom(func_type="aot"). No other file knows it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "infer/dtype.h"
#include "infer/shape.h"
#include "kernels/launch.h"
#include "kernels/tensor.h"

namespace cdist {

// A primitive's attributes. This is the start of the virtual table of MindSpore's AotExtra, whose own header
// pulls in the whole framework: keep the order.
class Attributes {
 public:
  virtual ~Attributes() = default;
  virtual bool Has(std::string name) = 0;
  virtual bool Bool(std::string name) = 0;
  virtual int64_t Int(std::string name) = 0;
  virtual float Float(std::string name) = 0;
  virtual std::string String(std::string name) = 0;
};

using Shapes = std::vector<Shape>;
using DTypes = std::vector<DType>;
using Tensors = std::vector<Tensor>;

inline Shapes ReadShapes(int count, const int* ranks, int64_t* const* sizes) {
  Shapes shapes(count);
  for (int i = 0; i < count; ++i) shapes[i].assign(sizes[i], sizes[i] + ranks[i]);
  return shapes;
}

inline Tensors ReadTensors(int count, void* const* data, const int* ranks, int64_t* const* sizes,
                           const char* const* dtypes) {
  Tensors tensors(count);
  for (int i = 0; i < count; ++i) {
    tensors[i] = {{data[i], ParseDType(dtypes[i])}, Shape(sizes[i], sizes[i] + ranks[i])};
  }
  return tensors;
}

}  // namespace cdist

#define CDIST_EXPORT extern "C" [[gnu::visibility("default")]]

// The rules take (const Shapes& or const DTypes&, Attributes&). They return a Shape and a DType, or for
// several outputs Shapes and DTypes. MindSpore reports what they throw.
#define CDIST_EXPORT_INFERENCE(Name, input_count, shape_rule, type_rule)                         \
  CDIST_EXPORT auto Name##InferShape(int* ranks, int64_t** sizes, cdist::Attributes* attributes) \
      -> decltype(shape_rule({}, *attributes)) {                                                 \
    return shape_rule(cdist::ReadShapes(input_count, ranks, sizes), *attributes);                \
  }                                                                                              \
  CDIST_EXPORT auto Name##InferType(cdist::DTypes dtypes, cdist::Attributes* attributes)         \
      -> decltype(type_rule({}, *attributes)) {                                                  \
    return type_rule(dtypes, *attributes);                                                       \
  }

// `launch` takes (const Tensors&, Attributes&): the contiguous inputs, then the outputs.
#define CDIST_EXPORT_KERNEL(Name, launch)                                                                \
  CDIST_EXPORT int Name(int count, void** data, int* ranks, int64_t** sizes, const char** dtypes, void*, \
                        cdist::Attributes* attributes) {                                                 \
    const cdist::RunningKernel running;                                                                  \
    launch(cdist::ReadTensors(count, data, ranks, sizes, dtypes), *attributes);                          \
    return 0;                                                                                            \
  }

#ifdef __clang__
#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"  // The convention returns std::vector.
#endif
