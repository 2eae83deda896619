#pragma once

#include "core/target.h"

namespace kernlet {

// A family's inner loops as one target compiled them. Each *.simd.cc file defines its own with
// KERNLET_EXPORT_LOOPS; `Loops` is a plain struct of function pointers that starts with the Target.
template <class Loops, Target>
const Loops& compiled_loops();

// The variants above the base of a target compile only the files that cmake/targets.cmake names for them.
// A family that has the byte dot product among them says so, with a member type `UsesByteDot`.
template <class Loops>
consteval Target highest_compiled() {
  const Target wanted = requires { typename Loops::UsesByteDot; }
  ? Target::avx512_vnni : Target::avx512_base;
  return Target::KERNLET_TOP_TARGET < wanted ? Target::KERNLET_TOP_TARGET : wanted;
}

template <class Loops, Target kHighest = highest_compiled<Loops>()>
const Loops& loops_for(Target target) {
  if constexpr (kHighest != Target::portable) {
    if (target < kHighest)
      return loops_for<Loops, static_cast<Target>(static_cast<int>(kHighest) - 1)>(target);
  }
  return compiled_loops<Loops, kHighest>();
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
