#pragma once

#include <cstdint>
#include <string>

#include "kernlet/export.h"

namespace kernlet::cuda {

struct DeviceInfo {
  std::string name;
  /// 87 for 8.7.
  int compute_capability = 0;
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
  /// The CUDA versions of the driver and of the build: 12060 for 12.6.
  int driver_version = 0;
  int runtime_version = 0;
};

/// The device that `Device::cuda` would use. Throws, with the reason, if there is no driver, no device, or no
/// CUDA in the build.
KERNLET_API DeviceInfo device_info();

}  // namespace kernlet::cuda
