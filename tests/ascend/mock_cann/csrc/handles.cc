// The calls through which MindSpore makes, updates and frees an operator's arguments.
#include <cstring>

#include "operator.h"

namespace mock {
namespace {

template <typename T>
int Destroy(T* handle) {
  delete handle;
  return 0;
}

}  // namespace

extern "C" {

Tensor* aclCreateTensor(const int64_t* sizes, uint64_t rank, Dtype dtype, const int64_t* strides,
                        int64_t offset, int /*format*/, const int64_t* /*storage_sizes*/,
                        uint64_t /*storage_rank*/, char* storage) {
  const Shape shape(sizes, sizes + rank);
  return new Tensor{shape, strides ? Shape(strides, strides + rank) : ContiguousStrides(shape), offset, dtype,
                    storage};
}

Tensor* aclCreateScalar(const void* value, Dtype dtype) {
  char* storage = new char[Info(dtype).bytes];
  std::memcpy(storage, value, Info(dtype).bytes);
  return new Tensor{{}, {}, 0, dtype, storage, /*is_scalar=*/true};
}

Shape* aclCreateIntArray(const int64_t* values, uint64_t count) { return new Shape(values, values + count); }

TensorList* aclCreateTensorList(Tensor* const* tensors, uint64_t count) {
  return new TensorList(tensors, tensors + count);
}

// The caller frees the sizes with delete[].
int aclGetViewShape(const Tensor* tensor, int64_t** sizes, uint64_t* rank) {
  *rank = tensor->Rank();
  *sizes = new int64_t[*rank];
  std::copy(tensor->shape.begin(), tensor->shape.end(), *sizes);
  return 0;
}

int aclDestroyTensor(Tensor* tensor) { return Destroy(tensor); }
int aclDestroyIntArray(Shape* array) { return Destroy(array); }
int aclDestroyAclOpExecutor(Executor* executor) { return Destroy(executor); }

int aclDestroyScalar(Tensor* scalar) {
  if (scalar != nullptr) delete[] scalar->storage;
  return Destroy(scalar);
}

int aclDestroyTensorList(TensorList* tensors) {
  if (tensors == nullptr) return 0;
  for (Tensor* tensor : *tensors) delete tensor;
  return Destroy(tensors);
}

// With these three, MindSpore caches executors and launches them again on new addresses, as it does over
// CANN.
int aclSetAclOpExecutorRepeatable(Executor* executor) {
  executor->is_repeatable = true;
  return 0;
}

int aclSetTensorAddr(Executor*, size_t, Tensor* tensor, char* storage) {
  tensor->storage = storage;
  return 0;
}

int aclSetDynamicTensorAddr(Executor*, size_t, size_t position, TensorList* tensors, char* storage) {
  (*tensors)[position]->storage = storage;
  return 0;
}

int aclnnInit(const char*) { return 0; }
int aclnnFinalize() { return 0; }
int InitHugeMemThreadLocal(void*, bool) { return 0; }
void UnInitHugeMemThreadLocal(void*, bool) {}
void ReleaseHugeMem(void*, bool) {}

}  // extern "C"
}  // namespace mock
