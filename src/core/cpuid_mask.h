#pragma once

#include <array>
#include <cstdint>

#include "core/target.h"

namespace kernlet {

// CPUID's eax, ebx, ecx and edx for a leaf, less the vector extensions that `target` does not use.
std::array<uint32_t, 4> masked_cpuid(Target target, uint32_t leaf, uint32_t subleaf,
                                     std::array<uint32_t, 4> answer);

// Makes CPUID give those answers from now on, in this thread and the ones that it starts. For holding a
// benchmark's peer to a target; it takes over SIGSEGV. False where the system cannot trap CPUID.
bool hide_cpu_features_above(Target target);

}  // namespace kernlet
