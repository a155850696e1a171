#include "kernels/target.h"

#include <cstdlib>
#include <string>

#include "kernels/boundary.h"

namespace cdist {
namespace {

#ifdef __x86_64__
constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};

Target WidestTarget() {
  // Every processor with AVX2 and FMA also has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Target::baseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? Target::avx512 : Target::avx2;
}
#else
constexpr const char* kNames[] = {"neon"};

Target WidestTarget() { return Target::neon; }
#endif

Target ChooseTarget() {
  const char* cap = std::getenv("MINDSPORE_CDIST_ISA");
  for (int target = 0; cap != nullptr && target < int(WidestTarget()); ++target) {
    if (std::string(cap) == kNames[target]) return Target(target);
  }
  return WidestTarget();
}

std::string AvailableNames() {
  std::string names = kNames[0];
  for (int target = 1; target <= int(WidestTarget()); ++target) names += std::string(" ") + kNames[target];
  return names;
}

}  // namespace

Target ActiveTarget() {
  static const Target target = ChooseTarget();
  return target;
}

CDIST_EXPORT const char* InstructionSet() { return kNames[int(ActiveTarget())]; }

CDIST_EXPORT const char* InstructionSets() {
  static const std::string names = AvailableNames();
  return names.c_str();
}

}  // namespace cdist
