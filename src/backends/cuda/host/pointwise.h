#pragma once

#include <cstdint>

namespace kernlet::cuda {

// NOLINTNEXTLINE(performance-enum-size): as wide as the other fields of a kernel's arguments
enum class Pointwise : int32_t { same, relu, silu, mish, gelu, gelu_tanh, softplus, round_to_bf16 };

}  // namespace kernlet::cuda
