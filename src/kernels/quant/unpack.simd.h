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

// MXFP4's scale, halved to match its doubled levels. The two lowest are denormal.
KERNLET_INLINE F32 power_of_two_scale(I32 exponents) {
  return from_bits(if_less(exponents, splat(2), (exponents + 1) << 21, (exponents - 1) << 23));
}

template <class Block>
KERNLET_INLINE F32 scales_of(const Block& a, const Block& b, const Block& c, const Block& d) {
  if constexpr (__is_same(Block, BlockMXFP4))
    return power_of_two_scale(splat_quarters(a.scale, b.scale, c.scale, d.scale));
  return splat_f16_quarters(a.scale, b.scale, c.scale, d.scale);
}

// Whether its codes are any signed bytes, rather than small and unsigned.
template <class Block>
inline constexpr bool kHasFullCodes = __is_same(Block, BlockQ8_0) || __is_same(Block, BlockIQ4NL) ||
                                      __is_same(Block, BlockIQ4XS);

inline constexpr int8_t kUnevenLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                           1,    13,   25,  38,  53,  69,  89,  113};
// Doubled to be whole, and raised by 12 to be unsigned.
inline constexpr int8_t kFloat4Levels[] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

// The codes that nibbles stand for.
template <class Block>
KERNLET_INLINE I32 levels_of(I32 nibbles) {
  if constexpr (!kHasFullCodes<Block> && !__is_same(Block, BlockMXFP4)) return nibbles;
  return by_parts(nibbles, [](native::Ints part) KERNLET_LAMBDA_INLINE {
    return native::look_up(kHasFullCodes<Block> ? kUnevenLevels : kFloat4Levels, part);
  });
}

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
    FourBlocks codes{levels_of<Block>(nibbles & kLowNibbles), levels_of<Block>((nibbles >> 4) & kLowNibbles)};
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

// Four of Q3_K's sixteen 6-bit scales, one to a byte, from words `quarter` % 2 and 2 of its three.
template <class Word>
KERNLET_INLINE Word q3_k_scales(Word low, Word high, int quarter) {
  return ((low >> (quarter / 2 * 4)) & kLowNibbles) | (((high >> (2 * quarter)) & (3 * kLowBits)) << 4);
}

// Lane i holds byte i / 2 of the words.
KERNLET_INLINE I32 each_byte_twice(const uint32_t (&words)[2]) {
  const auto first = static_cast<int32_t>(words[0]), second = static_cast<int32_t>(words[1]);
  return (splat_quarters(first, first, second, second) >> ((lane_indices() & 6) << 2)) & 0xff;
}

// A lane for each run of 16 values in a block of 256. `mins` is for the formats that have them.
struct RunFactors {
  I32 scales;
  I32 mins;
};

template <class Block>
KERNLET_INLINE RunFactors factors_of(const Block& block) {
  if constexpr (__is_same(Block, BlockIQ4XS)) {
    const I32 twice_sub = lane_indices() & 14;
    const I32 low = (splat(static_cast<int32_t>(block.low_factors)) >> (twice_sub << 1)) & 15;
    return {(low | (((splat(int32_t{block.high_factors}) >> twice_sub) & 3) << 4)) - 32, {}};
  } else if constexpr (__is_same(Block, BlockQ6K)) {
    return {load_i8(block.factors), {}};
  } else if constexpr (__is_same(Block, BlockQ2K)) {
    return {load_i8(block.factors) & 15, (load_i8(block.factors) >> 4) & 15};
  } else {
    const uint32_t words[] = {load_as<uint32_t>(block.factors), load_as<uint32_t>(block.factors + 4),
                              load_as<uint32_t>(block.factors + 8)};
    if constexpr (__is_same(Block, BlockQ3K)) {
      uint32_t scales[4];
      for (int quarter = 0; quarter < 4; ++quarter)
        scales[quarter] = q3_k_scales(words[quarter % 2], words[2], quarter);
      return {load_i8(scales) - 32, {}};
    }
    const SubBlockFactors<uint32_t> both(words[0], words[1], words[2]);
    return {each_byte_twice(both.scales), each_byte_twice(both.mins)};
  }
}

KERNLET_INLINE I32 load_32_bytes_twice(const uint8_t* from) {
  return load_quarters(from, from + 16, from, from + 16);
}

// Each 32 bytes shifted right by their own amount.
KERNLET_INLINE I32 shifted_halves(I32 bytes, int first, int second) {
  return bytes >> splat_quarters(first, first, second, second);
}

template <class Block>
KERNLET_INLINE I32 high_bits_of(const Block& block, int group) {
  return shifted_halves(load_32_bytes_twice(block.high_bits), 2 * group, 2 * group + 1) & kLowBits;
}

// The codes of values 64 * group to 64 * group + 63 of a block of 256.
template <class Block>
KERNLET_INLINE I32 codes_of(const Block& block, int group) {
  if constexpr (__is_same(Block, BlockIQ4XS)) {
    const uint8_t* first = block.nibbles + 32 * group;
    return levels_of<Block>(
        (load_quarters(first, first, first + 16, first + 16) >> splat_quarters(0, 4, 0, 4)) & kLowNibbles);
  } else if constexpr (requires { block.bit_pairs; }) {
    const int shift = 4 * (group % 2);
    const I32 low =
        shifted_halves(load_32_bytes_twice(block.bit_pairs + 32 * (group / 2)), shift, shift + 2) &
        (3 * kLowBits);
    if constexpr (requires { block.high_bits; }) return low | (high_bits_of(block, group) << 2);
    return low;
  } else if constexpr (requires { block.min; }) {
    const I32 low = shifted_halves(load_32_bytes_twice(block.nibbles + 32 * group), 0, 4) & kLowNibbles;
    if constexpr (requires { block.high_bits; }) return low | (high_bits_of(block, group) << 4);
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
inline constexpr int kCodeOffset<BlockMXFP4> = 12;
template <>
inline constexpr int kCodeOffset<BlockQ3K> = 4;
template <>
inline constexpr int kCodeOffset<BlockQ6K> = 32;

}  // namespace kernlet::KERNLET_TARGET
