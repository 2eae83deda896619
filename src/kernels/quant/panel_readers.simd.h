#pragma once

// How each block format is read from its packed form. A step is four consecutive columns: codes()
// gives them for all 16 rows of a panel.

#include <type_traits>

#include "kernels/quant/panels.h"
#include "kernels/quant/unpack.simd.h"
#include "simd/dot.h"

namespace kernlet::KERNLET_TARGET {

KERNLET_INLINE I32 moved_bits(I32 bytes, int from, int width, int to = 4) {
  KERNLET_BY_PARTS(I32, native::moved_bits(bytes.part[p], from, width, to));
}

KERNLET_INLINE I32 nibbles(I32 bytes, bool high) { return moved_bits(bytes, high ? 4 : 0, 4, 0); }

// On plain AVX2, FullDot's vpsignb takes a turn on the two multiplying ports, as a third instruction in four.
using FullCodeDot = std::conditional_t<kParts == 2 && !native::kHasByteDot, WideDot, FullDot>;

// kCodeOffset is taken from each code, which leaves it within kCodeMagnitude of zero.
template <class Stored, int kSubBlockValues, int kCodeMagnitude>
struct ReaderBase {
  static constexpr bool kHasMin = kBlockHasMin<Stored>;
  static constexpr int kValues = Stored::kValues;
  static constexpr int kSubBlocks = kValues / kSubBlockValues;
  static constexpr int kSubBlockSteps = kSubBlockValues / 4;
  static constexpr int kSteps = kValues / 4;
  // A block may be several laps, whose codes differ only in where they lie. codes() then also takes a lap,
  // from whose start the step counts.
  static constexpr int kLaps = 1;
  // A word holds two sub-blocks' mins as int16, or where those have no dot instruction four as bytes.
  static constexpr int kMinWords = kHasMin ? kSubBlocks / (native::kHasShortDot ? 2 : 4) : 0;
  static constexpr bool kIsFull = kHasFullCodes<Stored>;
  static constexpr int kOffset = kIsFull ? kFullDotOffset : kCodeOffset<Stored>;
  static constexpr int kMagnitude = kCodeMagnitude;
  static constexpr bool kIsDecoded = false;
  static constexpr bool kIsPaired = false;
  static constexpr bool kWorthDecoding = true;
  static constexpr bool kIsDearToUnpack = kSubBlockValues == 16 || kIsFull || __is_same(Stored, BlockQ5K);

  using Dot = std::conditional_t<kIsFull, FullCodeDot, SmallDot>;
  using PackedBlock = PanelBlock<sizeof(Stored)>;
  using Block = PackedBlock;
  static_assert(sizeof(Block) == kLanes * sizeof(Stored));

  // A step's share of a block's cache lines. They go out evenly: a burst of a K format's 36 or more
  // overflows the CPU's miss queue, and halves the bandwidth.
  KERNLET_INLINE static void prefetch_for_step(const Block& block, int step, int ahead) {
    constexpr int kLines = ceil_div(sizeof(Block), 64);
    KERNLET_UNROLL
    for (int line = step * kLines / kSteps; line < (step + 1) * kLines / kSteps; ++line) {
      prefetch(&block, ahead + 64 * line);
    }
  }

  // `index` counts as in the GGML block.
  KERNLET_INLINE static I32 word(const Block& block, int index) {
    static constexpr WordOrder kOrder = kWordOrder<Stored>;
    if constexpr (kOrder != stored_order()) index = kOrder.place[index];
    return load_words(block.words[index]);
  }
  KERNLET_INLINE static const Float16* half(const Block& block, int index) {
    return reinterpret_cast<const Float16*>(block.header) + index * kLanes;
  }
  KERNLET_INLINE static F32 scale(const Block& block) {
    if constexpr (__is_same(Stored, BlockMXFP4)) return power_of_two_scale(load_i8(block.header) & 0xff);
    return load(half(block, 0));
  }
  KERNLET_INLINE static F32 min(const Block& block) { return load(half(block, 1)); }
};

struct ReadQ8_0 : ReaderBase<BlockQ8_0, 32, 128> {
  static constexpr bool kWorthDecoding = false;
  KERNLET_INLINE static I32 codes(const Block& block, int step) { return word(block, step); }
};

template <class Stored, int kCodeMagnitude>
struct ReadNibbles : ReaderBase<Stored, 32, kCodeMagnitude> {
  using Base = ReaderBase<Stored, 32, kCodeMagnitude>;
  KERNLET_INLINE static I32 codes(const typename Base::Block& block, int step) {
    return levels_of<Stored>(nibbles(Base::word(block, step % 4), step >= 4));
  }
};
using ReadQ4_0 = ReadNibbles<BlockQ4_0, 8>;
using ReadQ4_1 = ReadNibbles<BlockQ4_1, 15>;
using ReadIQ4NL = ReadNibbles<BlockIQ4NL, 127>;
using ReadMXFP4 = ReadNibbles<BlockMXFP4, 12>;

template <class Stored, int kCodeMagnitude>
struct ReadFiveBits : ReaderBase<Stored, 32, kCodeMagnitude> {
  using Base = ReaderBase<Stored, 32, kCodeMagnitude>;
  KERNLET_INLINE static I32 codes(const typename Base::Block& block, int step) {
    return nibbles(Base::word(block, 1 + step % 4), step >= 4) | moved_bits(Base::word(block, 0), step, 1);
  }
};
using ReadQ5_0 = ReadFiveBits<BlockQ5_0, 16>;
using ReadQ5_1 = ReadFiveBits<BlockQ5_1, 31>;

struct ReadQ2K : ReaderBase<BlockQ2K, 16, 3> {
  KERNLET_INLINE static I32 codes(const Block& block, int step) {
    return moved_bits(word(block, 4 + step / 32 * 8 + step % 8), step % 32 / 8 * 2, 2, 0);
  }
  KERNLET_INLINE static I32 multiplier(const Block& block, int sub) {
    return SmallDot::byte_multiplier(word(block, sub / 4) & kLowNibbles, sub % 4);
  }
  KERNLET_INLINE static I32 min_word(const Block& block, int index) {
    if constexpr (!native::kHasShortDot) return nibbles(word(block, index), true);
    return (word(block, index / 2) >> (8 * (index % 2) + 4)) & 0x000f000f;
  }
};

struct ReadQ3K : ReaderBase<BlockQ3K, 16, 4> {
  KERNLET_INLINE static I32 codes(const Block& block, int step) {
    return moved_bits(word(block, 8 + step / 32 * 8 + step % 8), step % 32 / 8 * 2, 2, 0) |
           moved_bits(word(block, step % 8), step / 8, 1, 2);
  }
  KERNLET_INLINE static I32 multiplier(const Block& block, int sub) {
    const I32 scales = q3_k_scales(word(block, 24 + sub / 4 % 2), word(block, 26), sub / 4);
    return SmallDot::multiplier(((scales >> (8 * (sub % 4))) & 63) - 32);
  }
};

template <class Stored, int kCodeMagnitude>
struct ReadWithMins : ReaderBase<Stored, 32, kCodeMagnitude> {
  using Base = ReaderBase<Stored, 32, kCodeMagnitude>;
  using Block = typename Base::Block;

  // Q5_K's high bits take another shift in each.
  static constexpr int kLaps = kCodeMagnitude > 15 ? 1 : 4;

  KERNLET_INLINE static I32 codes(const Block& block, int step, int lap = 0) {
    constexpr int kFirstNibbleWord = __builtin_offsetof(Stored, nibbles) / 4 - 1;
    const I32 low =
        nibbles(Base::word(block, kFirstNibbleWord + (lap + step / 16) * 8 + step % 8), step % 16 >= 8);
    if constexpr (kCodeMagnitude > 15) return low | moved_bits(Base::word(block, 3 + step % 8), step / 8, 1);
    return low;
  }
  KERNLET_INLINE static SubBlockFactors<I32> factors(const Block& block) {
    return {Base::word(block, 0), Base::word(block, 1), Base::word(block, 2)};
  }
  KERNLET_INLINE static I32 multiplier(const Block& block, int sub) {
    return SmallDot::byte_multiplier(factors(block).scales[sub / 4], sub % 4);
  }
  // As int16, they are the mins of sub-blocks (0, 2), (1, 3), (4, 6) or (5, 7).
  KERNLET_INLINE static I32 min_word(const Block& block, int index) {
    if constexpr (!native::kHasShortDot) return factors(block).mins[index];
    return (factors(block).mins[index / 2] >> (8 * (index % 2))) & 0x00ff00ff;
  }
};
using ReadQ4K = ReadWithMins<BlockQ4K, 15>;
using ReadQ5K = ReadWithMins<BlockQ5K, 31>;

struct ReadQ6K : ReaderBase<BlockQ6K, 16, 32> {
  KERNLET_INLINE static I32 codes(const Block& block, int step) {
    const int half = step / 32, quarter = step % 32 / 8;
    return nibbles(word(block, 16 * half + step % 16), quarter >= 2) |
           moved_bits(word(block, 32 + 8 * half + step % 8), 2 * quarter, 2);
  }
  KERNLET_INLINE static I32 multiplier(const Block& block, int sub) {
    return SmallDot::byte_multiplier(word(block, 48 + sub / 4), sub % 4);
  }
};

struct ReadIQ4XS : ReaderBase<BlockIQ4XS, 32, 127> {
  KERNLET_INLINE static I32 codes(const Block& block, int step) {
    return levels_of<BlockIQ4XS>(nibbles(word(block, 1 + step / 8 * 4 + step % 4), step % 8 >= 4));
  }
  KERNLET_INLINE static I32 multiplier(const Block& block, int sub) {
    const I32 high = (load_u16(half(block, 1)) >> (2 * sub)) & 3;
    return Dot::multiplier((((word(block, 0) >> (4 * sub)) & 15) | (high << 4)) - 32);
  }
};

}  // namespace kernlet::KERNLET_TARGET
