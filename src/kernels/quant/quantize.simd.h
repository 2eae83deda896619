#pragma once

// Quantizers that give GGML's bytes, down to its rounding and its choice among equal magnitudes.

#include "kernels/common/row_access.simd.h"
#include "kernels/quant/blocks.h"

namespace kernlet::KERNLET_TARGET {

// NaN if any value is.
template <int kCount>
KERNLET_INLINE float largest_magnitude(const F32 (&values)[kCount]) {
  I32 bits = magnitude_bits(values[0]);
  KERNLET_UNROLL
  for (int i = 1; i < kCount; ++i) bits = max(bits, magnitude_bits(values[i]));
  return __builtin_bit_cast(float, reduce_max(bits));
}

// The first value of the largest magnitude, with its sign.
template <int kCount>
KERNLET_INLINE float first_extreme(const F32 (&values)[kCount], float magnitude) {
  // Earlier values rank higher, and the lowest bit of a rank carries the sign.
  I32 ranks = splat(0);
  KERNLET_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const I32 rank = ((splat((kCount - i) * kLanes) - lane_indices()) << 1) | (bits_of(values[i]) >> 31);
    ranks = max(ranks, if_less(abs(values[i]), splat(magnitude), splat(0), rank));
  }
  return (reduce_max(ranks) & 1) != 0 ? -magnitude : magnitude;
}

// Below this a scale's reciprocal could overflow. Such a block is stored as zeros.
inline constexpr float kSmallestScale = 0x1p-126F;

KERNLET_INLINE float reciprocal_or_zero(float scale) {
  return __builtin_fabsf(scale) < kSmallestScale ? 0.0F : 1.0F / scale;
}

// The f32 scale of activations or of a cache entry. A NaN carries a NaN or an infinity to the outputs.
KERNLET_INLINE float int8_scale(float magnitude) { return magnitude < kInfinity ? magnitude / 127 : kNaN; }

// Stores a block's scale, and says whether it is finite as an f16.
template <class Block>
KERNLET_INLINE bool set_scale(Block& block, float scale) {
  Float16 halves[kLanes];
  store(halves, splat(scale));
  block.scale = halves[0].bits;
  return (block.scale & 0x7c00) != 0x7c00;
}

KERNLET_INLINE I32 round_half_away(F32 x) {
  // Adding a whole half would round 0.49999997 up.
  return truncate_to_int(x + if_less(x, splat(0.0F), splat(-0.49999997F), splat(0.49999997F)));
}

KERNLET_INLINE bool quantize_block(const F32 (&values)[2], float magnitude, BlockQ8_0& block) {
  const float scale = magnitude / 127;
  if (!set_scale(block, scale)) return false;
  KERNLET_UNROLL
  for (int i = 0; i < 2; ++i) {
    store_i8(block.codes + i * kLanes, round_half_away(values[i] * reciprocal_or_zero(scale)));
  }
  return true;
}

KERNLET_INLINE bool quantize_block(const F32 (&values)[2], float magnitude, BlockQ4_0& block) {
  const float scale = first_extreme(values, magnitude) / -8;
  if (!set_scale(block, scale)) return false;
  const auto code = [&](F32 x) KERNLET_LAMBDA_INLINE {
    return min(splat(15), truncate_to_int(x * reciprocal_or_zero(scale) + 8.5F));
  };
  store_i8(block.nibbles, code(values[0]) | shift_right_signed(code(values[1]) << 28, 24));
  return true;
}

KERNLET_INLINE bool quantize_block(const F32 (&values)[16], float magnitude, BlockQ8K& block) {
  if (!(magnitude < kInfinity)) return false;
  const float inverse = magnitude < 127 * kSmallestScale ? 0.0F : -127 / first_extreme(values, magnitude);
  block.scale = inverse == 0 ? 0.0F : 1 / inverse;
  for (int i = 0; i < 16; ++i) {
    const I32 codes = round_to_int(values[i] * inverse);
    store_i8(block.codes + i * kLanes, codes);
    block.sums[i] = static_cast<int16_t>(reduce_sum(codes));
  }
  return true;
}

template <class Block>
bool quantize_blocks(Row x, void* stored, int64_t length) {
  for (int64_t first = 0; first < length; first += Block::kValues) {
    F32 values[Block::kValues / kLanes];
    for (int i = 0; i < Block::kValues / kLanes; ++i)
      values[i] = AnyAccess::read(x, first + i * kLanes, kLanes);
    if (!quantize_block(values, largest_magnitude(values),
                        static_cast<Block*>(stored)[first / Block::kValues]))
      return false;
  }
  return true;
}

}  // namespace kernlet::KERNLET_TARGET
