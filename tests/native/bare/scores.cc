// The integer microkernel against plain sums. Runs with no operating system under Bochs, which has VNNI.
#include "kernels/nearest/integer_microkernel.h"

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

template <typename Integer>
Integer& At(const QuantisedRows& rows, int64_t row, int64_t feature) {
  constexpr int kInWord = 4 / sizeof(Integer);
  return reinterpret_cast<Integer*>(rows.Words(row) + feature / kInWord * kPanelRows)[feature % kInWord];
}

template <typename Integer>
void Fill(const QuantisedRows& rows, int64_t count, int64_t features, int largest, int offset) {
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t i = 0; i < features; ++i) At<Integer>(rows, row, i) = Between(-largest, largest) + offset;
    // Steps are powers of two and squares are 0, so that only the conversion to float rounds.
    *rows.Steps(row) = 1 << Between(0, 3), *rows.Squares(row) = 0;
  }
}

// `features` must fill whole 32-bit words.
template <typename OfQuery, typename OfRow>
bool ScoresAreRight(int64_t features, int largest) {
  constexpr Precision kPrecision{sizeof(OfQuery)};
  constexpr int kOffset = kPrecision == Precision::kInt8 ? kByteOffset : 0;
  heap = 1 << 20;
  const QuantisedRows x1(kScoredQueries, features, kPrecision), x2(3 * kTileColumns, features, kPrecision);
  Fill<OfQuery>(x1, kScoredQueries, features, largest, 0),
      Fill<OfRow>(x2, 3 * kTileColumns, features, largest, kOffset);
  TileRow tile_row;
  for (int row = 0; row < kScoredQueries; ++row) {
    tile_row.words[row] = x1.Words(row), tile_row.factors[row] = -2, tile_row.corrections[row] = 0;
    for (int64_t i = 0; i < features; ++i) tile_row.corrections[row] -= kOffset * At<OfQuery>(x1, row, i);
  }
  Score(x2, kTileColumns, 2 * kTileColumns, tile_row);
  for (int row = 0; row < kScoredQueries; ++row) {
    float lowest = kInfinity<float>;
    for (int64_t column = kTileColumns; column < 3 * kTileColumns; ++column) {
      int64_t sum = 0;
      for (int64_t i = 0; i < features; ++i)
        sum += At<OfQuery>(x1, row, i) * (At<OfRow>(x2, column, i) - kOffset);
      const float score = -2 * float(sum) * *x2.Steps(column);
      if (tile_row.scores[row][column - kTileColumns] != score) return false;
      lowest = std::min(lowest, score);
    }
    if (Lowest(Load(tile_row.lowest[row])) != lowest) return false;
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
  constexpr auto in_shorts = ScoresAreRight<int16_t, int16_t>, in_8_bits = ScoresAreRight<int8_t, uint8_t>;
  const bool are_right = in_shorts(2, 32000) && in_shorts(64, 4000) && in_shorts(386, 1600) &&
                         in_8_bits(4, 127) && in_8_bits(388, 127);
  Send(kConsole, are_right ? "scores are right" : "scores are wrong");
  Send(kConsole, __builtin_cpu_supports("avx512vnni") ? " with VNNI\n" : " without VNNI\n");
  Send(kPowerSwitch, "Shutdown");
}
