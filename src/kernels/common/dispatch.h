#pragma once

#include "core/target.h"

namespace kernlet {

// A family's inner loops as one target compiled them. Each *.simd.cc file defines its own with
// KERNLET_EXPORT_LOOPS; `Loops` is a plain struct of function pointers that starts with the Target.
template <class Loops, Target>
const Loops& compiled_loops();

// The variants above this one compile only the files that cmake/targets.cmake names for them.
inline constexpr Target kTopFullTarget =
    Target::KERNLET_TOP_TARGET < Target::avx512_vnni ? Target::KERNLET_TOP_TARGET : Target::avx512_vnni;

template <class Loops, Target kHighest = kTopFullTarget>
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
