#include "kernels/runtime/target.h"

#include <cstdlib>
#include <string>

#include "base/boundary.h"
#include "kernels/runtime/cost_model.h"

namespace cdist {

// Declared in cost_model.h. Like the rest of this file, it reports what the library has chosen.
std::atomic<int64_t> shortcut_counts[kBruteForce];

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

std::string RequestedName() {
  const char* name = std::getenv("MINDSPORE_CDIST_ISA");
  return name == nullptr ? "" : name;
}

// Another architecture's name is accepted and ignored, so that one setting can serve a mixed cluster.
std::string ProblemWith(const std::string& name) {
  for (const char* known : {"", "baseline", "avx2", "avx512", "neon"}) {
    if (name == known) return "";
  }
  return "MINDSPORE_CDIST_ISA must be baseline, avx2, avx512 or neon, but got '" + name + "'.";
}

Target ChooseTarget() {
  const std::string cap = RequestedName(), problem = ProblemWith(cap);
  if (!problem.empty()) throw std::invalid_argument(problem);
  for (int target = 0; target < int(WidestTarget()); ++target) {
    if (cap == kNames[target]) return Target(target);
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

// An error message, or "". Python asks this first, because it cannot catch what ActiveTarget throws.
CDIST_EXPORT const char* InstructionSetProblem() {
  thread_local std::string problem;
  problem = ProblemWith(RequestedName());
  return problem.c_str();
}

CDIST_EXPORT const char* InstructionSet() { return kNames[int(ActiveTarget())]; }

CDIST_EXPORT const char* InstructionSets() {
  static const std::string names = AvailableNames();
  return names.c_str();
}

}  // namespace cdist
