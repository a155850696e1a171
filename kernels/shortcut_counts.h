// Counts what each way of searching has achieved in this process. No result depends on the way, so nothing
// else could show a test that one was really taken.
#pragma once

#include <atomic>
#include <cstdint>

namespace cdist {

struct ShortcutCounts {
  std::atomic<int64_t> by_tree, by_screen;  // Queries that they answered.
  std::atomic<int64_t> by_glance;           // Rows of x2 that it ruled out.
};

extern "C" [[gnu::visibility("default")]] ShortcutCounts shortcut_counts;

}  // namespace cdist
