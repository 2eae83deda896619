#pragma once

#include "backends/backend.h"
#include "core/arena.h"

namespace kernlet {

// `packed` holds the matrices as they were made on the host. Only the CPU goes on reading them.
inline void finish_loading(Backend& backend, Device device, Arena& packed) {
  backend.finish();
  if (device != Device::cpu) packed = {};
}

}  // namespace kernlet
