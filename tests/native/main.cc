// Checks the kernels without MindSpore, so that they can run under sanitizers and emulators.
// Usage: driver SEEDS INSTRUCTION_SET
#include <atomic>
#include <thread>

#include "kernels/runtime/pool.h"
#include "tests/native/harness.h"

namespace cdist {
namespace {

void CheckPool(int seed) {
  Random random(seed);
  std::vector<int> visits(random.Below(5000));
  ParallelFor(visits.size(), 1000, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  for (size_t i = 0; i < visits.size(); ++i) random.Expect("visits", i, visits[i], 1);

  int caught = 0;
  try {
    ParallelFor(100, 1e6, [](int64_t begin, int64_t) {
      if (begin >= 50) throw begin;
    });
  } catch (int64_t) {
    ++caught;
  }
  random.Expect("exceptions", 0, caught, 1);
}

// An output large enough for non-temporal stores, in rows that start anywhere in a cache line.
void CheckStreamedOutput() {
  Random random(0);
  Buffer x1 = random.Filled(DType::kFloat32, {1031, 1}), x2 = random.Filled(DType::kFloat32, {1029, 1});
  Buffer y(DType::kFloat32, {1031, 1029});
  Launch(Cdist, {&x1, &x2, &y}, {{{"p", "1"}, {"squared", "0"}}});
  for (int64_t i = 0; i < y.size(); ++i) {
    random.Expect("streamed", i, y[i], float(std::abs(x1[i / 1029] - x2[i % 1029])));
  }
}

}  // namespace
}  // namespace cdist

int main(int, char** arguments) {
  using namespace cdist;
  const int seeds = std::atoi(arguments[1]);
  if (std::strcmp(arguments[2], InstructionSet()) != 0) {
    std::printf("expected %s, but the kernels chose %s\n", arguments[2], InstructionSet());
    return 1;
  }
  CheckStreamedOutput();
  CheckSkipping();
  // Two callers at once, which the pool must allow.
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int seed; (seed = next++) < seeds;) {
      for (auto check : {CheckDistances, CheckSearch, CheckSampling, CheckRadiusGraph, CheckGather,
                         CheckSoftmin, CheckFloorDivide, CheckDiagFlat, CheckPool}) {
        check(seed);
      }
    }
  };
  std::thread other(work);
  work();
  other.join();
  std::printf("%d seeds passed on %s\n", seeds, InstructionSet());
}
