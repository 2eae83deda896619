#pragma once

#include <cstdint>

namespace kernlet {

/// Where Mamba and the policy heads run. `cuda` is the calling thread's current device at load.
enum class Device : uint8_t { cpu, cuda };

}  // namespace kernlet
