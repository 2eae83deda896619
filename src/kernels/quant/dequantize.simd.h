#pragma once

#include "kernels/common/row_access.simd.h"
#include "kernels/quant/unpack.simd.h"

namespace kernlet::KERNLET_TARGET {

// The 16 codes from byte `first` of a stored vector, less their offset.
template <class Block>
KERNLET_INLINE F32 centred_codes(const int8_t* codes, int first) {
  return to_f32(load_i8(codes + first) - kCodeOffset<Block>);
}

template <class Block>
void dequantize_small_blocks(const void* stored, Row out, int64_t length) {
  const auto* blocks = static_cast<const Block*>(stored);
  const int64_t count = length / Block::kValues;
  for (int64_t first = 0; first < count; first += 4) {
    const auto block = [&](int i) KERNLET_LAMBDA_INLINE -> const Block& {
      return blocks[smaller(first + i, count - 1)];
    };
    const FourBlocks four = codes_of(block(0), block(1), block(2), block(3));
    int8_t codes[2][4 * kLanes];
    store_words(codes[0], four.first);
    store_words(codes[1], four.second);
    for (int i = 0; i < smaller(4, count - first); ++i) {
      for (int half = 0; half < 2; ++half) {
        F32 values =
            centred_codes<Block>(codes[half], i * kLanes) * scales_of(block(i), block(i), block(i), block(i));
        if constexpr (requires { blocks->min; }) values = values + splat_f16(block(i).min);
        AnyAccess::write(out, (2 * (first + i) + half) * kLanes, kLanes, values);
      }
    }
  }
}

template <class Block>
void dequantize_super_blocks(const void* stored, Row out, int64_t length) {
  for (int64_t first = 0; first < length; first += Block::kValues) {
    const Block& block = static_cast<const Block*>(stored)[first / Block::kValues];
    int8_t codes[Block::kValues];
    KERNLET_UNROLL
    for (int group = 0; group < 4; ++group) store_words(codes + 64 * group, codes_of(block, group));
    const RunFactors factors = factors_of(block);
    float scales[kLanes];
    [[maybe_unused]] float mins[kLanes];
    store(scales, splat_f16(block.scale) * to_f32(factors.scales));
    if constexpr (requires { block.min; }) store(mins, splat_f16(block.min) * to_f32(factors.mins));
    for (int run = 0; run < Block::kValues / kLanes; ++run) {
      F32 values = centred_codes<Block>(codes, run * kLanes) * scales[run];
      if constexpr (requires { block.min; }) values = values - splat(mins[run]);
      AnyAccess::write(out, first + run * kLanes, kLanes, values);
    }
  }
}

inline void dequantize_q8_k(const void* stored, Row out, int64_t length) {
  for (int64_t first = 0; first < length; first += kLanes) {
    const BlockQ8K& block = static_cast<const BlockQ8K*>(stored)[first / BlockQ8K::kValues];
    AnyAccess::write(out, first, kLanes, load(block.codes + first % BlockQ8K::kValues) * block.scale);
  }
}

}  // namespace kernlet::KERNLET_TARGET
