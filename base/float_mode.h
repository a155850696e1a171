// Scoped control of how the processor treats denormal numbers.
#pragma once

#include <cstdint>

namespace cdist {

enum class Denormals {
  kKeep,
  // Flush to zero on x86, where multiplying a denormal is about 100 times slower. Arm has no such penalty.
  kMayFlush,
};

// Also rounds to nearest and masks traps, so that the calling thread's own settings cannot change a result.
// The compiler pins only memory accesses inside the scope, so guarded work must load and store its values.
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
