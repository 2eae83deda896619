#pragma once

#include "kernels/registry/inputs.h"

namespace kernlet::reference {

// x as a block format's product sees it: each `block` values rounded to int8 with one f32 scale.
Numbers round_to_int8(const Numbers& x, size_t block);

Numbers linear(const Numbers& x, std::span<const std::byte> weights, Format format, const Numbers& bias,
               size_t columns);

}  // namespace kernlet::reference
