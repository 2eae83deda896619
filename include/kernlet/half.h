#pragma once

#include <cstdint>

#include "kernlet/export.h"

namespace kernlet {

/// IEEE 754 binary16, for storage.
struct Float16 {
  uint16_t bits;
};

/// The upper half of an f32, for storage.
struct BFloat16 {
  uint16_t bits;
};

KERNLET_API float to_float(Float16 value);
KERNLET_API float to_float(BFloat16 value);

/// Both round to nearest, ties to even, whatever the rounding mode. A NaN stays a NaN.
KERNLET_API Float16 to_float16(float value);
KERNLET_API BFloat16 to_bfloat16(float value);

}  // namespace kernlet
