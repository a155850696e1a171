// The screen's tile against plain sums. It runs with no operating system under Bochs, which has VNNI.
#include "kernels/vector/search/integer_product.h"

namespace {

using namespace cdist;

constexpr uint16_t kConsole = 0xe9, kPowerSwitch = 0x8900;

void Send(uint16_t port, const char* text) {
  for (; *text != 0; ++text) asm volatile("outb %0, %1" : : "a"(*text), "d"(port));
}

uintptr_t heap;
uint32_t state = 1;

int Between(int low, int high) {
  return low + ((state = state * 1664525 + 1013904223) >> 8) % (high - low + 1);
}

int16_t& At(const RoundedRows& rows, int64_t row, int64_t feature) {
  return reinterpret_cast<int16_t*>(rows.Words(row) + feature / 2 * kPanelRows)[feature % 2];
}

void Fill(const RoundedRows& rows, int64_t count, int largest) {
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t feature = 0; feature < 2 * rows.words_per_row; ++feature)
      At(rows, row, feature) = Between(-largest, largest);
    // Powers of two, and no squares, so that only the conversion to float rounds.
    *rows.Steps(row) = 1 << Between(0, 3), *rows.Squares(row) = 0;
  }
}

bool ScoresAreRight(int64_t features, int largest) {
  heap = 1 << 20;
  const RoundedRows x1(kStripRows, features), x2(3 * kTileColumns, features);
  Fill(x1, kStripRows, largest), Fill(x2, 3 * kTileColumns, largest);
  Strip strip;
  for (int row = 0; row < kStripRows; ++row) strip.words[row] = x1.Words(row), strip.factors[row] = -2;
  Score(x2, kTileColumns, 2 * kTileColumns, strip);
  for (int row = 0; row < kStripRows; ++row) {
    float lowest = kInfinity<float>;
    for (int64_t column = kTileColumns; column < 3 * kTileColumns; ++column) {
      int64_t sum = 0;
      for (int64_t i = 0; i < features; ++i) sum += At(x1, row, i) * At(x2, column, i);
      const float score = -2 * float(sum) * *x2.Steps(column);
      if (strip.scores[row][column - kTileColumns] != score) return false;
      lowest = std::min(lowest, score);
    }
    if (Lowest(Load(strip.lowest[row])) != lowest) return false;
  }
  return true;
}

}  // namespace

void* operator new[](size_t size, std::align_val_t) {
  return reinterpret_cast<void*>(std::exchange(heap, heap + size));
}
void operator delete[](void*, std::align_val_t) noexcept {}

extern "C" void Main() {
  __builtin_cpu_init();
  const bool are_right = ScoresAreRight(2, 32000) && ScoresAreRight(64, 4000) && ScoresAreRight(386, 1600);
  Send(kConsole, are_right ? "scores are right" : "scores are wrong");
  Send(kConsole, __builtin_cpu_supports("avx512vnni") ? " with VNNI\n" : " without VNNI\n");
  Send(kPowerSwitch, "Shutdown");
}
