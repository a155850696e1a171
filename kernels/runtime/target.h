// Chooses an instruction set at run time.
//
// A .simd.cc file is compiled once for each target, and defines that target's specialisation of a function
// that is declared `template <Target>`. OnTarget calls the one that suits this processor.
#pragma once

#include <type_traits>

namespace cdist {

// Narrowest first, and named as in cpp_build.py.
#ifdef __x86_64__
enum class Target { baseline, avx2, avx512 };
#else
enum class Target { neon };
#endif

// The widest target that the processor has, or a narrower one named by MINDSPORE_CDIST_ISA.
Target ActiveTarget();

template <Target kTarget>
using TargetTag = std::integral_constant<Target, kTarget>;

// Use as OnTarget([&](auto target) { Kernel<target>(...); }).
template <typename Function>
void OnTarget(Function function) {
  switch (ActiveTarget()) {
#ifdef __x86_64__
    case Target::baseline:
      return function(TargetTag<Target::baseline>());
    case Target::avx2:
      return function(TargetTag<Target::avx2>());
    case Target::avx512:
      return function(TargetTag<Target::avx512>());
#else
    case Target::neon:
      return function(TargetTag<Target::neon>());
#endif
  }
}

}  // namespace cdist
