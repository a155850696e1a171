// The ACL runtime calls that need more than a return value of 0. Device memory is host memory, and every
// stream has finished by the time a call returns.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <string>

#include "log.h"
#include "platform.h"

namespace {

constexpr size_t kDeviceBytes = size_t{8} << 30;
constexpr int kDeviceToHost = 2;
constexpr int kEventComplete = 1;
constexpr int kBadAllocation = 200000;
constexpr int kUnsupported = 200006;

// Pages cost nothing until they are touched, so large pools and workspaces are free.
int Reserve(void** address, size_t bytes) {
  *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *address == MAP_FAILED ? kBadAllocation : 0;
}

int NewHandle(void** handle) {
  *handle = new char;
  return 0;
}

// Succeeding would leave the output unwritten, and a test comparing whatever was there before.
int Unsupported(const std::string& what) {
  mock::SetRecentError(what + " is not mocked");
  return kUnsupported;
}

}  // namespace

extern "C" {

const char* aclrtGetSocName() { return mock::ChipName(); }

int aclrtCtxSetSysParamOpt(int option, int64_t value) {
  constexpr int kDeterministic = 0;
  if (option == kDeterministic) mock::is_deterministic = value != 0;
  return 0;
}

int aclrtSetSysParamOpt(int option, int64_t value) { return aclrtCtxSetSysParamOpt(option, value); }

int aclrtSetDeviceSatMode(int mode) {
  constexpr int kSaturation = 0;
  mock::is_told_to_saturate = mode == kSaturation;
  return 0;
}

int aclrtGetDeviceCount(uint32_t* count) {
  *count = 1;
  return 0;
}

int aclrtGetDevice(int32_t* device) {
  *device = 0;
  return 0;
}

int aclrtGetMemInfo(int, size_t* free_bytes, size_t* total_bytes) {
  *free_bytes = *total_bytes = kDeviceBytes;
  return 0;
}

int aclrtMalloc(void** address, size_t bytes, int) { return Reserve(address, bytes); }
int aclrtMallocAlign32(void** address, size_t bytes, int) { return Reserve(address, bytes); }
int aclrtMallocHost(void** address, size_t bytes) { return Reserve(address, bytes); }

int aclrtMemcpy(void* to, size_t, const void* from, size_t bytes, int kind) {
  if (kind == kDeviceToHost) {
    mock::LogEvent(R"({"event": "copy_to_host", "bytes": )" + std::to_string(bytes) + "}");
  }
  if (bytes != 0) std::memmove(to, from, bytes);
  return 0;
}

int aclrtMemcpyAsync(void* to, size_t capacity, const void* from, size_t bytes, int kind, void*) {
  return aclrtMemcpy(to, capacity, from, bytes, kind);
}

int aclrtMemset(void* to, size_t, int value, size_t bytes) {
  if (bytes != 0) std::memset(to, value, bytes);
  return 0;
}

int aclrtMemsetAsync(void* to, size_t capacity, int value, size_t bytes, void*) {
  return aclrtMemset(to, capacity, value, bytes);
}

int aclrtMemcpy2d() { return Unsupported("aclrtMemcpy2d"); }
int aclrtMemcpy2dAsync() { return Unsupported("aclrtMemcpy2dAsync"); }
int aclrtMemcpyBatch() { return Unsupported("aclrtMemcpyBatch"); }
int aclrtMemcpyBatchAsync() { return Unsupported("aclrtMemcpyBatchAsync"); }

int aclrtGetCurrentContext(void** context) {
  static char only_context;
  *context = &only_context;
  return 0;
}

int aclrtCreateContext(void** context, int) { return aclrtGetCurrentContext(context); }
int aclrtCreateStream(void** stream) { return NewHandle(stream); }
int aclrtCreateStreamWithConfig(void** stream, uint32_t, uint32_t) { return NewHandle(stream); }
int aclrtCreateEvent(void** event) { return NewHandle(event); }
int aclrtCreateEventWithFlag(void** event, uint32_t) { return NewHandle(event); }
int aclrtCreateEventExWithFlag(void** event, uint32_t) { return NewHandle(event); }

void* aclrtAllocatorCreateDesc() { return new char; }

int aclrtQueryEventStatus(void*, int* status) {
  *status = kEventComplete;
  return 0;
}

int aclrtLaunchCallback(void (*callback)(void*), void* argument, int, void*) {
  callback(argument);
  return 0;
}

// MindSpore's callback thread calls this in a loop, and would otherwise spin.
int aclrtProcessReport(int32_t) { return usleep(10'000); }

int HcclSetConfig(int, int) { return 0; }

}  // extern "C"
