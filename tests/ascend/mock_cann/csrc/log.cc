#include "log.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

namespace mock {
namespace {

std::mutex mutex;
std::string recent_error;

}  // namespace

void LogEvent(const std::string& json) {
  const char* path = std::getenv("MOCK_CANN_LOG");
  if (path == nullptr || *path == '\0') return;
  const std::lock_guard lock(mutex);
  // Opened each time, so that a test may truncate the file or name another.
  std::FILE* file = std::fopen(path, "a");
  if (file == nullptr) {
    // Carrying on would let a test conclude that nothing was launched or copied.
    std::perror(path);
    std::abort();
  }
  std::fprintf(file, "%s\n", json.c_str());
  std::fclose(file);
}

void SetRecentError(const std::string& message) {
  const std::lock_guard lock(mutex);
  recent_error = "mock CANN: " + message;
}

extern "C" const char* aclGetRecentErrMsg() {
  thread_local std::string copy;
  const std::lock_guard lock(mutex);
  // Reading clears it, or MindSpore would append it to later, unrelated errors.
  copy = std::exchange(recent_error, "");
  return copy.empty() ? nullptr : copy.c_str();
}

}  // namespace mock
