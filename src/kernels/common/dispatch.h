#pragma once

#include "core/path.h"

namespace kernlet {

// A family's inner loops as one target compiled them. Each *.simd.cc file defines its own with
// KERNLET_EXPORT_LOOPS; `Loops` is a plain struct of function pointers that starts with the Target.
template <class Loops, Target>
const Loops& compiled_loops();

// The variants above the base of a target compile only the files that cmake/targets.cmake names for them.
// A family that has the byte dot product among them says so, with a member type `HasByteDotVariants`.
template <class Loops>
consteval bool is_compiled(Target target) {
  if (target < (kIsArm ? Target::neon_base : Target::avx2_base) || target == Target::avx512_bf16)
    return false;
  constexpr bool kHasByteDotVariants = requires { typename Loops::HasByteDotVariants; };
  return kHasByteDotVariants || target == Target::neon_base || target == Target::avx2_base ||
         target == Target::avx512_base;
}

template <class Loops, Target kHighest = Target::KERNLET_TOP_TARGET>
const Loops& loops_for(Target target) {
  if constexpr (kHighest == Target::portable) {
    return compiled_loops<Loops, kHighest>();
  } else {
    if constexpr (is_compiled<Loops>(kHighest)) {
      if (target >= kHighest) return compiled_loops<Loops, kHighest>();
    }
    return loops_for<Loops, static_cast<Target>(static_cast<int>(kHighest) - 1)>(target);
  }
}

// Loops that only `avx512_bf16` has, or null where the CPU lacks its dot instruction or is faster without.
template <class Loops, Target kHighest = Target::KERNLET_TOP_TARGET>
const Loops* bf16_dot_loops() {
  if constexpr (kHighest >= Target::avx512_bf16) {
    if (active_target() >= Target::avx512_bf16 && bf16_dot_pays())
      return &compiled_loops<Loops, Target::avx512_bf16>();
  }
  return nullptr;
}

template <class Loops>
const Loops& active_loops() {
  return loops_for<Loops>(active_target());
}

}  // namespace kernlet

// For use in namespace kernlet, with the initializers of all the members after the target.
#define KERNLET_EXPORT_LOOPS(Loops, ...)                                \
  template <>                                                           \
  const Loops& compiled_loops<Loops, Target::KERNLET_TARGET>() {        \
    using namespace KERNLET_TARGET;                                     \
    static constexpr Loops kLoops{Target::KERNLET_TARGET, __VA_ARGS__}; \
    return kLoops;                                                      \
  }
