#pragma once

#include "kernels/matmul/loops.h"

namespace kernlet::KERNLET_TARGET {

// The float micro-kernel, for `linear` too. A is f32, and B is f32, f16 or bf16.
void multiply_float_tiles(DType b_type, const Tiles& tiles);

// Converts `count` f16 or bf16, a multiple of 32.
void widen(DType type, const std::byte* from, int64_t count, float* to);

}  // namespace kernlet::KERNLET_TARGET
