#pragma once

// How each block format is read from its packed form. A step is four consecutive columns: codes()
// gives them for all 16 rows of a panel.

#include "kernels/linear/layout.h"
#include "kernels/quant/unpack.simd.h"
#include "simd/dot.h"

namespace kernlet::KERNLET_TARGET {

// How far ahead of its reads a stream of packed weights is requested: about 130 ns of one core's 30 GB/s,
// which covers a trip to DRAM.
inline constexpr int kPrefetchBytes = 4096;

// The `width` bits from bit `from` of each byte, moved to bit 4.
KERNLET_INLINE I32 bits_above_nibble(I32 bytes, int from, int width) {
  return (from < 4 ? bytes << (4 - from) : bytes >> (from - 4)) & (((1 << width) - 1) * kLowBits << 4);
}

KERNLET_INLINE I32 nibbles(I32 bytes, bool high) { return (high ? bytes >> 4 : bytes) & kLowNibbles; }

// kCodeOffset is taken from each code, which leaves it within kCodeMagnitude of zero.
template <class Stored, int kSubBlockValues, int kCodeMagnitude>
struct ReaderBase {
  static constexpr bool kHasMin = requires(Stored block) { block.min; };
  static constexpr int kValues = Stored::kValues;
  static constexpr int kSubBlocks = kValues / kSubBlockValues;
  static constexpr int kSubBlockSteps = kSubBlockValues / 4;
  static constexpr int kOffset = kCodeOffset<Stored>;
  static constexpr int kMagnitude = kCodeMagnitude;
  static constexpr bool kIsDecoded = false;
  static constexpr bool kWorthDecoding = true;

  using Dot = SmallDot;
  using Block = PanelBlock<kHasMin ? 2 : 1, sizeof(Stored) / 4 - (kHasMin ? 1 : 0)>;
  static_assert(sizeof(Block) == kLanes * sizeof(Stored));

  // A step's share of a block's cache lines. They go out evenly: a burst of a K format's 36 or more
  // overflows the CPU's miss queue, and halves the bandwidth.
  KERNLET_INLINE static void prefetch_for_step(const Block& block, int step) {
    constexpr int kLines = ceil_div(sizeof(Block), 64), kSteps = kValues / 4;
    KERNLET_UNROLL
    for (int line = step * kLines / kSteps; line < (step + 1) * kLines / kSteps; ++line) {
      prefetch(&block, kPrefetchBytes + 64 * line);
    }
  }

  // `index` counts as in the GGML block.
  KERNLET_INLINE static I32 word(const Block& block, int index) {
    if constexpr (__is_same(Stored, BlockQ5K)) index = kQ5KOrder.place[index];
    if constexpr (__is_same(Stored, BlockQ6K)) index = kQ6KOrder.place[index];
    return load_words(block.words[index]);
  }
  KERNLET_INLINE static F32 scale(const Block& block) { return load(block.halves[0]); }
  KERNLET_INLINE static F32 min(const Block& block) { return load(block.halves[kHasMin ? 1 : 0]); }
};

template <class Stored, int kCodeMagnitude>
struct SmallReader : ReaderBase<Stored, 32, kCodeMagnitude> {
  using Activations = SmallActivations;
};

template <class Stored, int kSubBlockValues, int kCodeMagnitude>
struct SuperReader : ReaderBase<Stored, kSubBlockValues, kCodeMagnitude> {
  using Activations = SuperActivations;
};

struct ReadQ8_0 : SmallReader<BlockQ8_0, 128> {
  using Dot = FullDot;
  static constexpr int kOffset = kFullDotOffset;
  static constexpr bool kWorthDecoding = false;
  KERNLET_INLINE static I32 codes(const Block& block, int step) { return word(block, step); }
};

struct ReadQ4_0 : SmallReader<BlockQ4_0, 8> {
  KERNLET_INLINE static I32 codes(const Block& block, int step) {
    return nibbles(word(block, step % 4), step >= 4);
  }
};

template <class Stored, int kCodeMagnitude>
struct ReadFiveBits : SmallReader<Stored, kCodeMagnitude> {
  using Base = SmallReader<Stored, kCodeMagnitude>;
  KERNLET_INLINE static I32 codes(const typename Base::Block& block, int step) {
    return nibbles(Base::word(block, 1 + step % 4), step >= 4) |
           bits_above_nibble(Base::word(block, 0), step, 1);
  }
};
using ReadQ5_0 = ReadFiveBits<BlockQ5_0, 16>;
using ReadQ5_1 = ReadFiveBits<BlockQ5_1, 31>;

template <class Stored, int kCodeMagnitude>
struct ReadWithMins : SuperReader<Stored, 32, kCodeMagnitude> {
  using Base = SuperReader<Stored, 32, kCodeMagnitude>;
  using Block = typename Base::Block;

  KERNLET_INLINE static I32 codes(const Block& block, int step) {
    constexpr int kFirstNibbleWord = __builtin_offsetof(Stored, nibbles) / 4 - 1;
    const I32 low = nibbles(Base::word(block, kFirstNibbleWord + step / 16 * 8 + step % 8), step % 16 >= 8);
    if constexpr (kCodeMagnitude > 15)
      return low | bits_above_nibble(Base::word(block, 3 + step % 8), step / 8, 1);
    return low;
  }
  KERNLET_INLINE static SubBlockFactors<I32> factors(const Block& block) {
    return {Base::word(block, 0), Base::word(block, 1), Base::word(block, 2)};
  }
  KERNLET_INLINE static I32 multiplier(const Block& block, int sub) {
    return SmallDot::byte_multiplier(factors(block).scales[sub / 4], sub % 4);
  }
  // The mins of sub-blocks (0, 2), (1, 3), (4, 6) or (5, 7), as two int16.
  KERNLET_INLINE static I32 min_pair(const Block& block, int pair) {
    return (factors(block).mins[pair / 2] >> (8 * (pair % 2))) & 0x00ff00ff;
  }
};
using ReadQ4K = ReadWithMins<BlockQ4K, 15>;
using ReadQ5K = ReadWithMins<BlockQ5K, 31>;

struct ReadQ6K : SuperReader<BlockQ6K, 16, 32> {
  KERNLET_INLINE static I32 codes(const Block& block, int step) {
    const int half = step / 32, quarter = step % 32 / 8;
    return nibbles(word(block, 16 * half + step % 16), quarter >= 2) |
           bits_above_nibble(word(block, 32 + 8 * half + step % 8), 2 * quarter, 2);
  }
  KERNLET_INLINE static I32 multiplier(const Block& block, int sub) {
    return SmallDot::byte_multiplier(word(block, 48 + sub / 4), sub % 4);
  }
};

// The same format after decode(), when every accessor is a load.
template <class Packed>
struct Decoded : Packed {
  static constexpr bool kIsDecoded = true;
  static constexpr int kMultipliers = Packed::kSubBlocks > 1 ? Packed::kSubBlocks : 0;
  static constexpr int kMinPairs = Packed::kHasMin ? kMultipliers / 2 : 0;
  static constexpr int kSteps = Packed::kValues / 4;

  struct Block {
    F32 factors[Packed::kHasMin ? 2 : 1];
    I32 vectors[kMultipliers + kSteps + kMinPairs];
  };

  KERNLET_INLINE static F32 scale(const Block& block) { return block.factors[0]; }
  KERNLET_INLINE static F32 min(const Block& block) { return block.factors[Packed::kHasMin ? 1 : 0]; }
  KERNLET_INLINE static I32 multiplier(const Block& block, int sub) { return block.vectors[sub]; }
  KERNLET_INLINE static I32 codes(const Block& block, int step) { return block.vectors[kMultipliers + step]; }
  KERNLET_INLINE static I32 min_pair(const Block& block, int pair) {
    return block.vectors[kMultipliers + kSteps + pair];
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
        Packed::prefetch_for_step(from, step);
        store_words(&to.vectors[kMultipliers + step], Packed::codes(from, step));
      }
    }
    if constexpr (kMinPairs > 0) {
      KERNLET_UNROLL
      for (int pair = 0; pair < kMinPairs; ++pair) {
        store_words(&to.vectors[kMultipliers + kSteps + pair], Packed::min_pair(from, pair));
      }
    }
  }
};

}  // namespace kernlet::KERNLET_TARGET
