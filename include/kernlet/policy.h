#pragma once

#include <optional>

#include "kernlet/device.h"
#include "kernlet/error.h"
#include "kernlet/view.h"

namespace kernlet {

/// For FlowHead and DiffusionPolicy.
struct PolicyOptions {
  /// f32, bf16 or i8, for the weights that every step reads. By default bf16 stays so, and all else is f32.
  /// CUDA has no i8.
  std::optional<DType> weights;
  Device device = Device::cpu;
};

}  // namespace kernlet
