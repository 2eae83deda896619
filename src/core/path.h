#pragma once

#include "core/target.h"

namespace kernlet {

// Notes the path of a kernel call for last_path(). The strings must be static.
void record_path(const char* kernel, const char* type, Target target, const char* variant = nullptr);
// The same for a device that is not the CPU.
void record_path(const char* kernel, const char* type, const char* device, const char* variant);

// Makes last_path() empty.
void forget_path();

}  // namespace kernlet
