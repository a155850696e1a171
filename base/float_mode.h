// Scoped control of how the processor treats denormal numbers.
#pragma once

#include <cstdint>

namespace cdist {

enum class Denormals {
  kKeep,
  // x86 takes about a hundred times longer to multiply one. Arm has no such penalty, and keeps them.
  kMayFlush,
};

// Also rounds to nearest and masks traps: the calling thread's own settings must not reach a result.
// The compiler keeps only memory accesses inside the scope, so work in it must load and store its values.
class FloatMode {
 public:
  explicit FloatMode(Denormals denormals) : saved_(Read()) {
    Write(denormals == Denormals::kKeep ? kDefault : kFlushing);
  }
  ~FloatMode() { Write(saved_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#ifdef __x86_64__
  using Register = uint32_t;
  static constexpr Register kDefault = 0x1f80, kFlushing = kDefault | 0x8040;

  static Register Read() {
    Register value;
    asm volatile("stmxcsr %0" : "=m"(value));
    return value;
  }
  static void Write(Register value) { asm volatile("ldmxcsr %0" : : "m"(value) : "memory"); }
#else
  using Register = uint64_t;
  static constexpr Register kDefault = 0, kFlushing = 0;

  static Register Read() {
    Register value;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void Write(Register value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
#endif

  Register saved_;
};

}  // namespace cdist
