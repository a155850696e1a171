// The chip and the CANN release that the mock plays.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace mock {

inline const char* ChipName() {
  const char* name = std::getenv("MOCK_CANN_CHIP");
  return name != nullptr ? name : "Ascend910B1";
}

inline bool ChipNameStartsWith(std::string_view prefix) {
  return std::string_view(ChipName()).substr(0, prefix.size()) == prefix;
}

inline bool IsA2OrA3() {
  // Without a digit after it, Ascend910B is a first-generation 910.
  const bool is_a2 = ChipNameStartsWith("Ascend910B") && std::string_view(ChipName()) != "Ascend910B";
  return is_a2 || ChipNameStartsWith("Ascend910_93");
}

inline bool IsFirst910() { return ChipNameStartsWith("Ascend910") && !IsA2OrA3(); }

inline bool Is950() { return ChipNameStartsWith("Ascend950"); }

inline bool HasBfloat16() { return IsA2OrA3() || Is950(); }

// Whether ACL_OPT_DETERMINISTIC is set.
inline bool is_deterministic = false;

// Whether MOCK_CANN_FAULT names this way to break an assumption that `mindspore-cdist check` must notice.
inline bool HasFault(std::string_view name) {
  const char* fault = std::getenv("MOCK_CANN_FAULT");
  return fault != nullptr && fault == name;
}

// Whether aclrtSetDeviceSatMode has chosen saturation, which is optional on A2 and A3.
inline bool is_told_to_saturate = false;

inline bool Saturates() {
  return IsFirst910() || ChipNameStartsWith("Ascend310P") || is_told_to_saturate || HasFault("saturates");
}

inline bool VersionIsAtLeast(int major, int minor) {
  int actual_major = 9, actual_minor = 0;
  if (const char* version = std::getenv("MOCK_CANN_VERSION")) {
    std::sscanf(version, "%d.%d", &actual_major, &actual_minor);
  }
  return actual_major != major ? actual_major > major : actual_minor >= minor;
}

}  // namespace mock
