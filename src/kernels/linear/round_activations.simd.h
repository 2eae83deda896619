#pragma once

#include "kernels/common/row_access.simd.h"
#include "kernels/linear/decoded_blocks.simd.h"
#include "kernels/quant/quantize.simd.h"
#include "simd/dot.h"

namespace kernlet::KERNLET_TARGET {

// Rounds one block to int8, and works out what the Reader's loop needs beside the codes.
template <class Reader>
KERNLET_INLINE void round_block(const F32 (&values)[Reader::kValues / kLanes],
                                ActivationsFor<Reader>& block) {
  block.scale = int8_scale(largest_magnitude(values));
  const float inverse = reciprocal_or_zero(block.scale);

  [[maybe_unused]] int32_t sums[Reader::kSubBlocks];
  constexpr int kSubBlockVectors = Reader::kSubBlockSteps / 4;
  for (int sub = 0; sub < Reader::kSubBlocks; ++sub) {
    I32 lane_sums = splat(0);
    KERNLET_UNROLL
    for (int i = sub * kSubBlockVectors; i < (sub + 1) * kSubBlockVectors; ++i) {
      const I32 codes = round_to_int(values[i] * inverse);
      store_i8(block.codes[0] + i * kLanes, codes);
      lane_sums = lane_sums + codes;
    }
    if constexpr (Reader::kHasMin) {
      sums[sub] = reduce_sum(lane_sums);
    } else if constexpr (Reader::kOffset != 0) {
      block.extras[sub] = Reader::Dot::seed(lane_sums, Reader::kOffset);
    }
  }

  if constexpr (Reader::Dot::kPhases == 2) {
    for (int first = 0; first < Reader::kValues; first += native::kBytes) {
      const auto quads = load_as<native::Ints>(block.codes[0] + first);
      for (int phase = 0; phase < 2; ++phase)
        store_as(block.codes[phase] + first, WideDot::widen(quads, phase));
    }
  }

  if constexpr (Reader::kHasMin && Reader::kSubBlocks == 1) {
    block.extras[0] = __builtin_bit_cast(int32_t, block.scale * static_cast<float>(sums[0]));
  } else if constexpr (Reader::kHasMin && !native::kHasShortDot) {
    auto* bytes = reinterpret_cast<unsigned char*>(block.extras);
    for (int sub = 0; sub < Reader::kSubBlocks; ++sub) {
      bytes[sub] = static_cast<unsigned char>(sums[sub] >> 7);
      bytes[Reader::kSubBlocks + sub] = sums[sub] & 127;
    }
  } else if constexpr (Reader::kHasMin) {
    for (int pair = 0; pair < Reader::kMinWords; ++pair) {
      const int first = pair / 2 * 4 + pair % 2;
      block.extras[pair] = (sums[first] & 0xffff) | sums[first + 2] << 16;
    }
  }
}

template <class Reader>
void round_activations(Row x, int64_t columns, void* blocks, int64_t group_width) {
  const auto loop = [&](auto access) {
    auto* block = static_cast<ActivationsFor<Reader>*>(blocks);
    for (int64_t first = 0; first < columns; first += Reader::kValues) {
      F32 values[Reader::kValues / kLanes];
      for (int i = 0; i < Reader::kValues / kLanes; ++i)
        values[i] = access.read(x, first + i * kLanes, kLanes);
      round_block<Reader>(values, block[first / Reader::kValues * group_width]);
    }
  };
  with_access(loop, x);
}

}  // namespace kernlet::KERNLET_TARGET
