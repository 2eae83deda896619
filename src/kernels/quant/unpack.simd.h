#pragma once

// Reads GGML's blocks where they lie, for dequantize and vec_dot.

#include "kernels/quant/blocks.h"
#include "simd/memory.h"

namespace kernlet::KERNLET_TARGET {

inline constexpr int32_t kLowNibbles = 0x0f0f0f0f;
inline constexpr int32_t kLowBits = 0x01010101;

// Up to four f16 numbers, each four times over.
KERNLET_INLINE F32 splat_f16_quarters(uint16_t a, uint16_t b, uint16_t c, uint16_t d) {
  constexpr uint64_t kFourTimes = 0x0001000100010001;
  using Pair = uint64_t __attribute__((vector_size(16)));
  const Pair halves[] = {{a * kFourTimes, b * kFourTimes}, {c * kFourTimes, d * kFourTimes}};
  return load(reinterpret_cast<const Float16*>(halves));
}

KERNLET_INLINE F32 splat_f16(uint16_t bits) { return splat_f16_quarters(bits, bits, bits, bits); }

// The codes of four blocks of 32: values 0 to 15 of each block in `first`, and the rest in `second`.
struct FourBlocks {
  I32 first;
  I32 second;
};

template <class Block>
KERNLET_INLINE FourBlocks codes_of(const Block& a, const Block& b, const Block& c, const Block& d) {
  if constexpr (requires { a.codes; }) {
    return {load_quarters(a.codes, b.codes, c.codes, d.codes),
            load_quarters(a.codes + 16, b.codes + 16, c.codes + 16, d.codes + 16)};
  } else {
    const I32 nibbles = load_quarters(a.nibbles, b.nibbles, c.nibbles, d.nibbles);
    FourBlocks codes{nibbles & kLowNibbles, (nibbles >> 4) & kLowNibbles};
    if constexpr (requires { a.high_bits; }) {
      const auto word = [](const Block& block)
                            KERNLET_LAMBDA_INLINE { return static_cast<int32_t>(block.high_bits); };
      const I32 bits = splat_quarters(word(a), word(b), word(c), word(d)) >> ((lane_indices() & 3) << 2);
      // The product moves bit i of a nibble to bit 4 of byte i.
      const I32 spread = splat(0x02040810);
      codes.first = codes.first | (((bits & 15) * spread) & (kLowBits << 4));
      codes.second = codes.second | ((((bits >> 16) & 15) * spread) & (kLowBits << 4));
    }
    return codes;
  }
}

// The eight 6-bit scales and mins of a Q4_K or Q5_K block, one to a byte, from its three words.
// `Word` is one block's uint32_t, or an I32 with a block in each lane.
template <class Word>
struct SubBlockFactors {
  Word scales[2];
  Word mins[2];

  KERNLET_INLINE SubBlockFactors(Word first, Word second, Word third)
      : scales{first & 0x3f3f3f3f, (third & kLowNibbles) | ((first >> 2) & 0x30303030)},
        mins{second & 0x3f3f3f3f, ((third >> 4) & kLowNibbles) | ((second >> 2) & 0x30303030)} {}
};

template <class Block>
KERNLET_INLINE SubBlockFactors<uint32_t> factors_of(const Block& block) {
  return {load_as<uint32_t>(block.factors), load_as<uint32_t>(block.factors + 4),
          load_as<uint32_t>(block.factors + 8)};
}

KERNLET_INLINE int32_t byte_at(const uint32_t (&words)[2], int index) {
  return static_cast<int32_t>((words[index / 4] >> (8 * (index % 4))) & 0xff);
}

KERNLET_INLINE I32 load_32_bytes_twice(const uint8_t* from) {
  return load_quarters(from, from + 16, from, from + 16);
}

// Each 32 bytes shifted right by their own amount.
KERNLET_INLINE I32 shifted_halves(I32 bytes, int first, int second) {
  return bytes >> splat_quarters(first, first, second, second);
}

// The codes of values 64 * group to 64 * group + 63 of a block of 256.
template <class Block>
KERNLET_INLINE I32 codes_of(const Block& block, int group) {
  if constexpr (requires { block.min; }) {
    const I32 low = shifted_halves(load_32_bytes_twice(block.nibbles + 32 * group), 0, 4) & kLowNibbles;
    if constexpr (requires { block.high_bits; }) {
      return low |
             ((shifted_halves(load_32_bytes_twice(block.high_bits), 2 * group, 2 * group + 1) & kLowBits)
              << 4);
    }
    return low;
  } else {
    const int half = group / 2, shift = 4 * (group % 2);
    const I32 high = shifted_halves(load_32_bytes_twice(block.high_bits + 32 * half), shift, shift + 2);
    return ((load_words(block.nibbles + 64 * half) >> shift) & kLowNibbles) | ((high & (3 * kLowBits)) << 4);
  }
}

// What is taken from each code before it is scaled.
template <class Block>
inline constexpr int kCodeOffset = 0;
template <>
inline constexpr int kCodeOffset<BlockQ4_0> = 8;
template <>
inline constexpr int kCodeOffset<BlockQ5_0> = 16;
template <>
inline constexpr int kCodeOffset<BlockQ6K> = 32;

}  // namespace kernlet::KERNLET_TARGET
