// What the mock tells its caller: the event log and the most recent error.
#pragma once

#include <string>

namespace mock {

// Appends a line to the file named by MOCK_CANN_LOG, if there is one.
void LogEvent(const std::string& json);

// Sets what aclGetRecentErrMsg returns.
void SetRecentError(const std::string& message);

}  // namespace mock
