#pragma once

#include "kernels/linear/loops.h"
#include "kernels/quant/panel_readers.simd.h"

namespace kernlet::KERNLET_TARGET {

template <class Reader>
using ActivationsFor = std::conditional_t<Reader::kIsPaired, PairedActivations<Reader::kValues>,
                                          BlockActivations<Reader::kValues, Reader::Dot::kPhases>>;

// A format's reader after decode(), when every accessor is a load.
template <class Packed>
struct Decoded : Packed {
  static constexpr bool kIsDecoded = true;
  static constexpr int kMultipliers = Packed::kSubBlocks > 1 ? Packed::kSubBlocks : 0;
  using Packed::kMinWords;
  using Packed::kSteps;
  // Where the dot takes signed codes, their offset is taken off here, once.
  static constexpr int kOffset = native::kByteDotIsSigned ? 0 : Packed::kOffset;

  struct Block {
    F32 factors[Packed::kHasMin ? 2 : 1];
    I32 vectors[kMultipliers + kSteps + kMinWords];
  };

  KERNLET_INLINE static F32 scale(const Block& block) { return block.factors[0]; }
  KERNLET_INLINE static F32 min(const Block& block) { return block.factors[Packed::kHasMin ? 1 : 0]; }
  KERNLET_INLINE static I32 multiplier(const Block& block, int sub) { return block.vectors[sub]; }
  KERNLET_INLINE static I32 codes(const Block& block, int step) { return block.vectors[kMultipliers + step]; }
  KERNLET_INLINE static I32 min_word(const Block& block, int index) {
    return block.vectors[kMultipliers + kSteps + index];
  }

  KERNLET_INLINE static I32 decoded_codes(const typename Packed::Block& from, int step) {
    return by_parts(Packed::codes(from, step), [](native::Ints codes) KERNLET_LAMBDA_INLINE {
      return native::Ints(native::Bytes(codes) - uint8_t{Packed::kOffset - kOffset});
    });
  }

  KERNLET_INLINE static void decode(const typename Packed::Block& from, Block& to) {
    store(reinterpret_cast<float*>(&to.factors[0]), Packed::scale(from));
    if constexpr (Packed::kHasMin) store(reinterpret_cast<float*>(&to.factors[1]), Packed::min(from));
    KERNLET_UNROLL
    for (int sub = 0; sub < Packed::kSubBlocks; ++sub) {
      if constexpr (kMultipliers > 0) store_words(&to.vectors[sub], Packed::multiplier(from, sub));
      KERNLET_UNROLL
      for (int i = 0; i < Packed::kSubBlockSteps; ++i) {
        const int step = sub * Packed::kSubBlockSteps + i;
        Packed::prefetch_for_step(from, step, kPrefetchBytes);
        store_words(&to.vectors[kMultipliers + step], decoded_codes(from, step));
      }
    }
    if constexpr (kMinWords > 0) {
      KERNLET_UNROLL
      for (int index = 0; index < kMinWords; ++index)
        store_words(&to.vectors[kMultipliers + kSteps + index], Packed::min_word(from, index));
    }
  }
};

}  // namespace kernlet::KERNLET_TARGET
